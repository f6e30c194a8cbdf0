//! The *note* is a small file, separate from the log, that records how far the log is durable.
//!
//! The note holds a byte offset. The log only ever appends, even to record a truncation, so the
//! offset never decreases. [`SlotFormat`] describes the file's layout.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use orchstate_disk::internal::SlotFormat;

use crate::files;

const FORMAT: SlotFormat<1> = SlotFormat {
    magic: *b"ORCHSYN1",
    // This is the largest sector of a disk, and the size of a page.
    sector: 4096,
};

/// The open note. An offset is written only after the log has been synced up to that offset, so the
/// note is never ahead of the log.
pub(super) struct Note(File);

impl Note {
    /// Reads the offset. Returns `None` if the note is missing or damaged.
    pub(super) fn read(path: &Path) -> io::Result<Option<u64>> {
        match FORMAT.read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(read?.map(|[offset]| offset)),
        }
    }

    /// Durably creates a note with the offset 0.
    pub(super) fn create(path: &Path) -> io::Result<()> {
        files::replace(path, None, |file| file.write_all(&FORMAT.encode_file([0])))
    }

    pub(super) fn open(path: &Path) -> io::Result<Self> {
        File::options().write(true).open(path).map(Self)
    }

    /// Writes the slot that the system syncs in its own time. This slot is exact after the process
    /// is killed, but may be behind after a power cut.
    pub(super) fn advance(&self, offset: u64) -> io::Result<()> {
        self.0.write_all_at(&FORMAT.encode([offset]), 0)
    }

    /// Writes the second slot and syncs it, so that the offset survives a power cut.
    pub(super) fn write_durably(&self, offset: u64) -> io::Result<()> {
        self.0
            .write_all_at(&FORMAT.encode([offset]), FORMAT.sector as u64)?;
        self.0.sync_data()
    }
}
