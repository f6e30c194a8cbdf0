//! The *note* is a small file, separate from the log, that records how far the log is durable.
//!
//! The note holds a byte offset. The log only ever appends, even to record a truncation, so the
//! offset never decreases. [`SlotFormat`] describes the file's layout.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::files;

const MAGIC: u64 = u64::from_le_bytes(*b"ORCHSYN1");
/// The largest sector of a disk, and the size of a page.
const SECTOR: usize = 4096;

/// The open note. An offset is written only after the log has been synced up to that offset, so the
/// note is never ahead of the log.
pub(super) struct Note(File);

impl Note {
    /// Reads the offset. Returns `None` if the note is missing or damaged.
    pub(super) fn read(path: &Path) -> io::Result<Option<u64>> {
        let mut bytes = Vec::new();
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?.take(2 * SECTOR as u64).read_to_end(&mut bytes)?,
        };
        Ok(bytes.chunks(SECTOR).filter_map(decode).max())
    }

    /// Durably creates a note with the offset 0.
    pub(super) fn create(path: &Path) -> io::Result<()> {
        let mut sector = encode(0);
        sector.resize(SECTOR, 0);
        files::replace(path, None, |file| file.write_all(&sector.repeat(2)))
    }

    pub(super) fn open(path: &Path) -> io::Result<Self> {
        File::options().write(true).open(path).map(Self)
    }

    /// Writes the slot that the system syncs in its own time. This slot is exact after the process
    /// is killed, but may be behind after a power cut.
    pub(super) fn advance(&self, offset: u64) -> io::Result<()> {
        self.0.write_all_at(&encode(offset), 0)
    }

    /// Writes the second slot and syncs it, so that the offset survives a power cut.
    pub(super) fn write_durably(&self, offset: u64) -> io::Result<()> {
        self.0.write_all_at(&encode(offset), SECTOR as u64)?;
        self.0.sync_data()
    }
}

fn encode(offset: u64) -> Vec<u8> {
    let mut bytes = [MAGIC, offset].map(u64::to_le_bytes).concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn decode(slot: &[u8]) -> Option<u64> {
    let [_, offset] = slot.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
    slot.starts_with(&encode(offset)).then_some(offset)
}
