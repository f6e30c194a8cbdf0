//! The versioned, checksummed envelope around a change set or a part of an image.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::EncodingError;
use super::msgpack::{Style, ValueReader, ValueWriter};

const MAGIC: &[u8; 4] = b"ORCH";
/// The format version that is written. Earlier formats have the same frame layout, and are still
/// read.
const FORMAT: u16 = 3;
/// The header's length: magic (4), format (2), kind (2), payload length (8), payload checksum (4),
/// and header checksum (4). The header checksum distinguishes a damaged length from a truncated
/// payload.
const HEADER: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FrameKind {
    ChangeSet = 1,
    Image = 2,
}

impl FrameKind {
    fn name(self) -> &'static str {
        match self {
            Self::ChangeSet => "a change set",
            Self::Image => "an image",
        }
    }

    pub(super) fn truncated(self) -> EncodingError {
        EncodingError::Truncated { what: self.name() }
    }

    pub(super) fn corrupt(self, reason: &'static str) -> EncodingError {
        let what = self.name();
        EncodingError::Corrupt { what, reason }
    }

    fn foreign(self, found: &'static str) -> EncodingError {
        let what = self.name();
        EncodingError::Foreign { what, found }
    }
}

/// A complete frame with valid checksums.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Frame(Vec<u8>);

impl Frame {
    pub(super) fn new(
        kind: FrameKind,
        payload: &impl Serialize,
        size_hint: usize,
    ) -> Result<Self, EncodingError> {
        let mut bytes = Vec::with_capacity(HEADER + size_hint);
        bytes.resize(HEADER, 0);
        ValueWriter::new(&mut bytes, Style::Positional)
            .value(payload)
            .map_err(|error| EncodingError::io(io::Error::other(error)))?;
        let (header, payload) = bytes.split_at_mut(HEADER);
        header[..4].copy_from_slice(MAGIC);
        header[4..6].copy_from_slice(&FORMAT.to_le_bytes());
        header[6..8].copy_from_slice(&(kind as u16).to_le_bytes());
        header[8..16].copy_from_slice(&(payload.len() as u64).to_le_bytes());
        header[16..20].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let checksum = crc32fast::hash(&header[..20]);
        header[20..].copy_from_slice(&checksum.to_le_bytes());
        Ok(Self(bytes))
    }

    /// Reads exactly one frame, or `None` if the reader is at its end.
    pub(super) fn read(
        kind: FrameKind,
        reader: &mut dyn Read,
    ) -> Result<Option<Self>, EncodingError> {
        Self::read_into(kind, reader, &mut Vec::with_capacity(HEADER))
    }

    /// Like [`read`](Self::read), but on an error `bytes` keeps the part of the frame that was
    /// read.
    pub(super) fn read_into(
        kind: FrameKind,
        reader: &mut dyn Read,
        bytes: &mut Vec<u8>,
    ) -> Result<Option<Self>, EncodingError> {
        append(reader, HEADER as u64, bytes)?;
        if bytes.is_empty() {
            return Ok(None);
        }
        if bytes.iter().zip(MAGIC).any(|(found, magic)| found != magic) {
            return Err(kind.foreign("not in this crate's format"));
        }
        let header: [u8; HEADER] = bytes.as_slice().try_into().map_err(|_| kind.truncated())?;
        if u64::from(crc32fast::hash(&header[..20])) != number(&header[20..]) {
            return Err(kind.corrupt("a header does not match its checksum"));
        }
        match number(&header[4..6]) as u16 {
            1..=FORMAT => {}
            0 => return Err(kind.corrupt("there is no format 0")),
            version => {
                let supported = FORMAT;
                return Err(EncodingError::NewerFormat { version, supported });
            }
        }
        let found = [FrameKind::ChangeSet, FrameKind::Image]
            .into_iter()
            .find(|known| *known as u64 == number(&header[6..8]));
        if found != Some(kind) {
            return Err(kind.foreign(found.map_or("of an unknown kind", FrameKind::name)));
        }
        let length = number(&header[8..16]);
        if append(reader, length, bytes)? < length {
            return Err(kind.truncated());
        }
        let payload = bytes.get(HEADER..).unwrap_or_default();
        if u64::from(crc32fast::hash(payload)) != number(&header[16..20]) {
            return Err(kind.corrupt("its contents do not match their checksum"));
        }
        Ok(Some(Self(std::mem::take(bytes))))
    }

    /// Whether a refused frame looks like a valid prefix followed by zeros. A crash can leave this
    /// pattern, because a file system may extend a file before it writes the data.
    pub(super) fn ends_in_zeros(refused: &[u8]) -> bool {
        let zeros = refused.iter().rev().take_while(|byte| **byte == 0).count();
        let written = refused.get(..refused.len() - zeros).unwrap_or_default();
        // A whole change set of format 1 may itself end in a few zeros.
        let is_format_1 = refused.len() > HEADER && refused.get(4..6) == Some(&[1, 0]);
        zeros >= if is_format_1 { 16 } else { 1 } && written.iter().zip(MAGIC).all(|(a, b)| a == b)
    }

    /// Guesses the kind of frame from its first bytes.
    pub(super) fn kind_of(start: &[u8]) -> FrameKind {
        match start.get(6) == Some(&(FrameKind::Image as u8)) {
            true => FrameKind::Image,
            false => FrameKind::ChangeSet,
        }
    }

    pub(super) fn payload<'a, T: Deserialize<'a>>(
        &'a self,
        kind: FrameKind,
    ) -> Result<T, EncodingError> {
        let payload = ValueReader::new(self.payload_bytes()).value();
        payload.map_err(|_| kind.corrupt("its contents are malformed"))
    }

    pub(super) fn checksum(&self) -> u32 {
        number(self.0.get(16..20).unwrap_or_default()) as u32
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn payload_bytes(&self) -> &[u8] {
        self.0.get(HEADER..).unwrap_or_default()
    }
}

/// Reads up to `length` bytes. The buffer grows only as data arrives, so a corrupt length cannot
/// cause a large allocation.
fn append(reader: &mut dyn Read, length: u64, bytes: &mut Vec<u8>) -> Result<u64, EncodingError> {
    bytes.reserve(length.min(4096) as usize);
    let read = reader.take(length).read_to_end(bytes);
    Ok(read.map_err(EncodingError::io)? as u64)
}

fn number(little_endian: &[u8]) -> u64 {
    (little_endian.iter().rev()).fold(0, |high, byte| high << 8 | u64::from(*byte))
}
