//! The journal, which holds the commits since the image. It is divided into segments, and a
//! checkpoint removes whole segments.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::slice;

use orchstate::{Batch, ChangeSet};

use crate::Error;
use crate::files::{self, Writer};
use crate::image::FreeSpace;
use crate::layout::{Contents, Segment, SegmentId};
use crate::note::{self, Mark, UnsyncedSlot};

/// Appends to the journal's last segment.
pub(crate) struct Journal {
    file: Writer,
    end: Mark,
    note: UnsyncedSlot,
}

impl Journal {
    /// Opens the journal for appending at `end`, and records `end` in the note. Everything before
    /// `end` must be on disk already.
    pub(crate) fn resume(dir: &Path, end: Mark) -> Result<Self, Error> {
        let mut note = UnsyncedSlot::open(dir)?;
        match note.write(end).and_then(|()| note::write_durably(dir, end)) {
            // A copy-on-write file system needs free space even to overwrite the note. The earlier
            // mark is still true.
            Err(error) if error.is_out_of_space() => {}
            noted => noted?,
        }
        let file = Writer::open(end.segment.path(dir))?;
        Ok(Self { file, end, note })
    }

    pub(crate) fn end(&self) -> Mark {
        self.end
    }

    /// Writes and syncs a batch, and returns its length in bytes.
    pub(crate) fn append(&mut self, batch: &Batch, free_space: &FreeSpace) -> Result<u64, Error> {
        let changes = batch.iter().as_slice();
        let joined;
        let records = match changes {
            [only] => only.as_bytes(),
            _ => {
                joined = Vec::from_iter(changes.iter().map(ChangeSet::as_bytes)).concat();
                &joined
            }
        };
        match self.write(records) {
            Err(error) if error.is_out_of_space() => free_space.recall(|| self.write(records))?,
            written => written?,
        }
        self.end.length += records.len() as u64;
        self.end.revision = changes
            .last()
            .map_or(self.end.revision, ChangeSet::revision);
        // The batch is durable even if this write fails. If the note stays unwritable, the next
        // checkpoint reports the failure.
        _ = self.note.write(self.end);
        Ok(records.len() as u64)
    }

    /// Sends later batches to the next segment, which [`create_segment`] has created.
    pub(crate) fn switch_to(&mut self, segment: SegmentId, file: Writer) {
        (self.file, self.end.segment, self.end.length) = (file, segment, 0);
    }

    fn write(&mut self, records: &[u8]) -> Result<(), Error> {
        let written = self.file.write_at(self.end.length, records);
        // If the truncation fails too, the next opening deals with the partial write.
        (written.and_then(|()| self.file.sync()))
            .inspect_err(|_| _ = self.file.cut(self.end.length))
    }
}

/// Creates an empty segment durably. On failure, the file is removed again.
pub(crate) fn create_segment(dir: &Path, id: SegmentId) -> Result<Writer, Error> {
    let mut file = Writer::create(id.path(dir))?;
    let synced = file.sync().and_then(|()| files::sync_dir(dir));
    (synced.map(|()| file)).inspect_err(|_| _ = files::remove(&id.path(dir)))
}

/// Removes the segments before `kept`, and calls `removed` with the length of each.
pub(crate) fn remove_before(
    dir: &Path,
    kept: SegmentId,
    mut removed: impl FnMut(u64),
) -> Result<(), Error> {
    let segments = Contents::list(dir)?.segments;
    for segment in segments.iter().take_while(|segment| segment.id < kept) {
        files::remove(&segment.id.path(dir))?;
        removed(segment.length);
        // Without a sync after each removal, a power cut could bring back an earlier segment but
        // not a later one.
        files::sync_dir(dir)?;
    }
    Ok(())
}

/// Truncates the segments to `length` bytes in total, and rewrites the bytes after `noted`.
///
/// After a failed sync, Linux may serve data from its cache that is not on the disk, and never try
/// to write that data again. Writing the data over itself puts it on the disk, and needs no free
/// space.
pub(crate) fn repair(
    dir: &Path,
    segments: &mut [Segment],
    mut length: u64,
    noted: Mark,
) -> Result<(), Error> {
    for segment in segments {
        let kept = segment.length.min(length);
        let trusted = match segment.id.cmp(&noted.segment) {
            Ordering::Less => kept,
            Ordering::Equal => kept.min(noted.length),
            Ordering::Greater => 0,
        };
        // Even a segment that looks right is synced, since an earlier opening may have truncated it
        // and then failed.
        rewrite(&segment.id.path(dir), trusted, kept)?;
        (segment.length, length) = (kept, length - kept);
    }
    Ok(())
}

fn rewrite(path: &Path, mut offset: u64, end: u64) -> Result<(), Error> {
    const CHUNK: u64 = 1 << 20;
    let (mut writer, failed) = (Writer::open(path.into())?, Error::io("read", path));
    writer.cut(end)?;
    let mut reader = File::open(path).map_err(&failed)?;
    reader.seek(SeekFrom::Start(offset)).map_err(&failed)?;
    while offset < end {
        let mut chunk = vec![0; CHUNK.min(end - offset) as usize];
        reader.read_exact(&mut chunk).map_err(&failed)?;
        writer.write_at(offset, &chunk)?;
        offset += chunk.len() as u64;
    }
    writer.sync()
}

/// Reads segments as one journal.
pub(crate) struct Reader<'a> {
    dir: &'a Path,
    segments: slice::Iter<'a, Segment>,
    current: Option<io::Take<File>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(dir: &'a Path, segments: &'a [Segment]) -> Self {
        let (segments, current) = (segments.iter(), None);
        Self {
            dir,
            segments,
            current,
        }
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(file) = self.current.as_mut().filter(|file| file.limit() > 0) {
                return file.read(buffer);
            }
            let Some(next) = self.segments.next() else {
                return Ok(0);
            };
            self.current = Some(File::open(next.id.path(self.dir))?.take(next.length));
        }
    }
}

/// Converts an offset in the whole journal into a segment and an offset in that segment.
pub(crate) fn locate(segments: &[Segment], mut offset: u64) -> Option<(SegmentId, u64)> {
    for segment in segments {
        match offset.checked_sub(segment.length) {
            Some(rest) => offset = rest,
            None => return Some((segment.id, offset)),
        }
    }
    None
}
