//! The log's files before `raft-log` opens them. That crate cuts off an end that it cannot read, synced or not.

use std::fs::File;
use std::io::{self, BufReader, Read};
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

    /// The offset at which the sound records of the newest file that has any end. Opening checks the older files.
    pub(super) fn sound_end(&self) -> io::Result<u64> {
        for start in self.starts.iter().rev() {
            match sound_length(File::open(self.config.chunk_path(*start))?)? {
                0 => {}
                length => return Ok(start.offset().saturating_add(length)),
            }
        }
        Ok(0)
    }

    /// Writes all that follows the offset `noted` over itself, and syncs it.
    ///
    /// After a failed sync, Linux may show data that is not on the disk and never try to write it again.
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

/// The number of bytes before a file's first record that is cut short or damaged.
fn sound_length(file: File) -> io::Result<u64> {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    let mut reader = BufReader::with_capacity(1 << 20, file).take(u64::MAX);
    loop {
        let length = u64::MAX - reader.limit();
        match RaftLogRecord::<Schema>::decode(&mut reader) {
            Ok(_) => {}
            Err(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => return Ok(length),
            Err(error) => return Err(error),
        }
    }
}
