//! How values are encoded for links and files. Fields are encoded by name, so that a later release
//! can add fields.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    const DEEPEST: usize = 32;
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(DEEPEST);
    T::deserialize(&mut deserializer).map_err(invalid)
}

/// Writes a record: the value's length, the complement of that length, and the value. Returns the
/// number of bytes written.
pub(crate) fn write_record(value: &impl Serialize, mut writer: impl Write) -> io::Result<usize> {
    let bytes = encode(value)?;
    let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    let header = [length, !length].map(u32::to_le_bytes);
    writer.write_all(header.as_flattened())?;
    writer.write_all(&bytes)?;
    Ok(size_of_val(&header) + bytes.len())
}

/// Reads a record. Returns `UnexpectedEof` only if the record is truncated. The log drops a
/// truncated record and everything after it, so a damaged length must give a different error.
pub(crate) fn read_record<T: DeserializeOwned>(mut reader: impl Read) -> io::Result<T> {
    let mut header = [[0; 4]; 2];
    reader.read_exact(header.as_flattened_mut())?;
    let [length, complement] = header.map(u32::from_le_bytes);
    if length != !complement {
        return Err(invalid("the length of a record is damaged"));
    }
    let mut bytes = Vec::new();
    if reader.take(length.into()).read_to_end(&mut bytes)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    decode(&bytes)
}

pub(crate) fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
