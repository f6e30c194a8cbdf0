//! The file format in which this crate and `orchstate-raft` record how far a log is on disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The format of a file with two slots, each of which holds `N` numbers.
///
/// Each slot is in its own sector, so a torn write spoils only one slot. The slots are overwritten
/// in place, which needs no free space on most file systems. A slot holds the magic bytes, the
/// numbers in little-endian order, and a CRC-32 of both.
#[derive(Clone, Copy, Debug)]
pub struct SlotFormat<const N: usize> {
    /// The bytes that begin each slot.
    pub magic: [u8; 8],
    /// The size of a sector, which is also the offset of the second slot.
    pub sector: usize,
}

impl<const N: usize> SlotFormat<N> {
    /// Encodes one slot, without padding.
    #[must_use]
    pub fn encode(self, numbers: [u64; N]) -> Vec<u8> {
        let mut bytes = [&self.magic, numbers.map(u64::to_le_bytes).as_flattened()].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Encodes a whole file, with the same numbers in both slots.
    #[must_use]
    pub fn encode_file(self, numbers: [u64; N]) -> Vec<u8> {
        let mut sector = self.encode(numbers);
        sector.resize(self.sector, 0);
        sector.repeat(2)
    }

    /// Reads the undamaged slot with the greatest numbers. Returns `None` if both are damaged.
    ///
    /// # Errors
    ///
    /// Fails if the file is missing or cannot be read.
    pub fn read(self, path: &Path) -> io::Result<Option<[u64; N]>> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        file.take(2 * self.sector as u64).read_to_end(&mut bytes)?;
        let slots = bytes.chunks(self.sector);
        Ok(slots.filter_map(|slot| self.decode(slot)).max())
    }

    fn decode(self, slot: &[u8]) -> Option<[u64; N]> {
        let (words, _) = slot.strip_prefix(&self.magic)?.as_chunks();
        let numbers = words.first_chunk::<N>()?.map(u64::from_le_bytes);
        slot.starts_with(&self.encode(numbers)).then_some(numbers)
    }
}
