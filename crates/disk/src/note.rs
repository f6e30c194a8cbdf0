//! The *note* is a small file, separate from the journal, that records how far the journal has been
//! acknowledged. [`SlotFormat`] describes its layout.

use std::io;
use std::path::Path;

use orchstate::Revision;

use crate::Error;
use crate::files::{self, Writer};
use crate::layout::{NEW_NOTE, NOTE, SegmentId};
use crate::slots::SlotFormat;

const FORMAT: SlotFormat<3> = SlotFormat {
    magic: *b"ORCHACK1",
    sector: 512,
};

/// A point up to which the journal is on disk.
#[derive(Clone, Copy)]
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

    /// The revision comes first, so a later mark has greater numbers.
    fn to_numbers(self) -> [u64; 3] {
        [self.revision.get(), self.segment.0, self.length]
    }

    fn from_numbers([revision, segment, length]: [u64; 3]) -> Self {
        Self {
            revision: Revision::new(revision),
            segment: SegmentId(segment),
            length,
        }
    }
}

/// Reads the later of the note's two marks.
pub(crate) fn read(dir: &Path) -> Result<Mark, Error> {
    let path = dir.join(NOTE);
    let numbers = match FORMAT.read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(Error::Missing { path });
        }
        read => read.map_err(Error::io("read", &path))?,
    };
    let reason = "it names no revision that matches its checksum".into();
    numbers
        .map(Mark::from_numbers)
        .ok_or(Error::Damaged { path, reason })
}

/// Creates the note durably, replacing any existing note.
pub(crate) fn create(dir: &Path, mark: Mark) -> Result<(), Error> {
    let mut file = Writer::create(dir.join(NEW_NOTE))?;
    file.write_at(0, &FORMAT.encode_file(mark.to_numbers()))?;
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
        self.0.write_at(0, &FORMAT.encode(mark.to_numbers()))
    }
}

/// Writes a mark to the second slot and syncs it, so that the mark survives a power cut.
pub(crate) fn write_durably(dir: &Path, mark: Mark) -> Result<(), Error> {
    let mut file = Writer::open(dir.join(NOTE))?;
    file.write_at(FORMAT.sector as u64, &FORMAT.encode(mark.to_numbers()))?;
    file.sync()
}
