//! Checking and repairing the log's files before `raft-log` opens them. That crate truncates an
//! unreadable end of the log, even if the end had been synced.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use raft_log::chunked_wal::{ChunkedWal, Config, WalLock};
use raft_log::codeq::Decode;
use raft_log::{ChunkId, RaftLogRecord, RaftWalTypes};

use super::log::Schema;

type Wal = ChunkedWal<RaftWalTypes<Schema>>;

/// The files of a log, oldest first. Each is named after the offset in the log at which it starts.
pub(super) struct LogFiles<'a> {
    config: &'a Config,
    starts: Vec<ChunkId>,
    _lock: WalLock,
}

impl<'a> LogFiles<'a> {
    pub(super) fn lock(config: &'a Config) -> io::Result<Self> {
        let lock = Wal::acquire_lock(config)?;
        Ok(Self {
            config,
            starts: Wal::load_chunk_ids(config, &lock)?,
            _lock: lock,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Returns the offset at which the undamaged records end, in the newest file that has any.
    /// `raft-log` checks the older files when it opens them.
    pub(super) fn sound_end(&self) -> io::Result<u64> {
        for start in self.starts.iter().rev() {
            match first_bad_record(&File::open(self.config.chunk_path(*start))?)?.start {
                0 => {}
                length => return Ok(start.offset().saturating_add(length)),
            }
        }
        Ok(0)
    }

    /// Truncates a last record that runs into sectors of zeros, which is how a power cut tears a
    /// write. Any other damage is left in place, so that opening refuses the log.
    pub(super) fn cut_torn_end(&self) -> io::Result<()> {
        const SECTOR: u64 = 512;
        let Some(newest) = self.starts.last() else {
            return Ok(());
        };
        let path = self.config.chunk_path(*newest);
        let file = File::options().read(true).write(true).open(&path)?;
        let (bad, bytes) = (first_bad_record(&file)?, fs::read(&path)?);
        let written = bytes
            .iter()
            .rposition(|byte| *byte != 0)
            .map_or(0, |last| last as u64 + 1);
        if bad.start > 0 && written.next_multiple_of(SECTOR) < bad.end {
            file.set_len(bad.start)?;
            file.sync_all()?;
        }
        Ok(())
    }

    /// Rewrites and syncs the bytes after the offset `noted`.
    ///
    /// After a failed sync, Linux may serve data from its cache that is not on the disk, and never
    /// try to write that data again.
    pub(super) fn rewrite_from(&self, noted: u64) -> io::Result<()> {
        const BLOCK: u64 = 1 << 20;
        for start in &self.starts {
            let path = self.config.chunk_path(*start);
            let file = File::options().read(true).write(true).open(path)?;
            let (trusted, length) = (noted.saturating_sub(start.offset()), file.metadata()?.len());
            for offset in (trusted..length).step_by(BLOCK as usize) {
                let mut block = vec![0; BLOCK.min(length - offset) as usize];
                file.read_exact_at(&mut block, offset)?;
                file.write_all_at(&block, offset)?;
            }
            if trusted < length {
                file.sync_data()?;
            }
        }
        Ok(())
    }
}

/// Returns the byte range that was read of the file's first truncated or damaged record. If the
/// file is undamaged, the range is empty and starts at the file's end.
fn first_bad_record(file: &File) -> io::Result<Range<u64>> {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    let mut reader = BufReader::with_capacity(1 << 20, file).take(u64::MAX);
    loop {
        let length = u64::MAX - reader.limit();
        match RaftLogRecord::<Schema>::decode(&mut reader) {
            Ok(_) => {}
            Err(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => {
                return Ok(length..u64::MAX - reader.limit());
            }
            Err(error) => return Err(error),
        }
    }
}
