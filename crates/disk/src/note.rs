//! The *note* is a small file, separate from the journal, that records how far the journal has been
//! acknowledged. [`SlotFormat`] describes its layout.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use orchstate::Revision;

use crate::Error;
use crate::files::{self, Writer};
use crate::layout::{NEW_NOTE, NOTE, SegmentId};

const MAGIC: u64 = u64::from_le_bytes(*b"ORCHACK1");
const SECTOR: usize = 512;

/// A point up to which the journal is on disk.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    pub(crate) revision: Revision,
    /// The segment that was being appended to, and its length.
    pub(crate) segment: SegmentId,
    pub(crate) length: u64,
}

impl Mark {
    /// Returns a mark that promises only that `segment` exists.
    pub(crate) fn start_of(segment: SegmentId) -> Self {
        let (revision, length) = (Revision::default(), 0);
        Self {
            revision,
            segment,
            length,
        }
    }

    fn encode(self) -> [u8; 36] {
        let fields = [MAGIC, self.revision.get(), self.segment.0, self.length];
        let mut bytes = [0; 36];
        let (body, checksum) = bytes.split_at_mut(32);
        body.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        checksum.copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        bytes
    }

    fn decode(slot: &[u8]) -> Option<Self> {
        let [_, revision, segment, length] =
            slot.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        let mark = Self {
            revision: Revision::new(revision),
            segment: SegmentId(segment),
            length,
        };
        slot.starts_with(&mark.encode()).then_some(mark)
    }
}

pub(crate) fn read(dir: &Path) -> Result<Mark, Error> {
    let (path, mut bytes) = (dir.join(NOTE), Vec::new());
    match File::open(&path).and_then(|file| file.take(2 * SECTOR as u64).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(Error::Missing { path });
        }
        read => read.map_err(Error::io("read", &path))?,
    };
    let reason = "it names no revision that matches its checksum".into();
    (bytes.chunks(SECTOR).filter_map(Mark::decode).max()).ok_or(Error::Damaged { path, reason })
}

/// Creates the note durably, replacing any existing note.
pub(crate) fn create(dir: &Path, mark: Mark) -> Result<(), Error> {
    let mut sector = mark.encode().to_vec();
    sector.resize(SECTOR, 0);
    let mut file = Writer::create(dir.join(NEW_NOTE))?;
    file.write_at(0, &sector.repeat(2))?;
    file.sync()?;
    files::rename(&dir.join(NEW_NOTE), &dir.join(NOTE))
}

/// The slot that is written after each batch, and that the system syncs in its own time. This slot
/// is exact after the process is killed, but may be behind after a power cut.
pub(crate) struct UnsyncedSlot(Writer);

impl UnsyncedSlot {
    pub(crate) fn open(dir: &Path) -> Result<Self, Error> {
        Writer::open(dir.join(NOTE)).map(Self)
    }

    pub(crate) fn write(&mut self, mark: Mark) -> Result<(), Error> {
        self.0.write_at(0, &mark.encode())
    }
}

/// Writes a mark to the second slot and syncs it, so that the mark survives a power cut.
pub(crate) fn write_durably(dir: &Path, mark: Mark) -> Result<(), Error> {
    let mut file = Writer::open(dir.join(NOTE))?;
    file.write_at(SECTOR as u64, &mark.encode())?;
    file.sync()
}
