//! Encodes one key or record, and verifies that the bytes decode to the same value.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::msgpack::{CodecError, Style, ValueReader, ValueWriter};

/// MessagePack's longest byte string, less room for a row's revisions.
const MAX_SECTION_BYTES: usize = u32::MAX as usize - 32;

/// Appends a value in the first style that decodes to an equal value, and returns the decoded
/// value. The check is needed because serde lets a type write data that it cannot read, or reads
/// differently, and a journal that cannot be replayed is lost data.
pub(super) fn write_value<T: PartialEq + Serialize + DeserializeOwned>(
    bytes: &mut Vec<u8>,
    value: &T,
) -> Result<T, String> {
    write_in_first_form(bytes, value, true)
}

/// Like [`write_value`], for the key of a queue or a deadline. Such keys are looked up by their
/// bytes, so they must keep the encoding that earlier formats used.
pub(crate) fn write_queue_key<T: PartialEq + Serialize + DeserializeOwned>(
    bytes: &mut Vec<u8>,
    key: &T,
) -> Result<T, String> {
    write_in_first_form(bytes, key, false)
}

#[inline]
fn write_in_first_form<T: PartialEq + Serialize + DeserializeOwned>(
    bytes: &mut Vec<u8>,
    value: &T,
    marks_signs: bool,
) -> Result<T, String> {
    let start = bytes.len();
    let mut attempt = |style, is_verbatim| {
        bytes.truncate(start);
        let mut writer = ValueWriter::new(bytes, style);
        (writer.is_verbatim, writer.marks_signs) = (is_verbatim, marks_signs);
        writer.value(value).map_err(|error| error.to_string())?;
        check_size(bytes)?;
        read_back(bytes.get(start..).unwrap_or_default(), value)
    };
    attempt(Style::Stored, false).or_else(|reason| {
        // Serde decodes the contents of tagged enums and flattened structs in human-readable form,
        // so try that style. Then try verbatim, for types that depend on the order of a map or that
        // distinguish `1.10` from `1.1`.
        attempt(Style::Readable, false)
            .or_else(|_| attempt(Style::Stored, true))
            .or_else(|_| attempt(Style::Readable, true))
            .map_err(|_| reason)
    })
}

/// Reads what [`write_value`] wrote.
pub(crate) fn read_value<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    (ValueReader::new(bytes).value()).map_err(|error| error.to_string())
}

pub(super) fn write_plainly(
    bytes: &mut Vec<u8>,
    value: &impl Serialize,
    style: Style,
) -> Result<(), String> {
    (ValueWriter::new(bytes, style).value(value)).map_err(|error| error.to_string())?;
    check_size(bytes)
}

fn check_size(bytes: &[u8]) -> Result<(), String> {
    match bytes.len() > MAX_SECTION_BYTES {
        true => Err(CodecError::TooLarge.to_string()),
        false => Ok(()),
    }
}

fn read_back<T: PartialEq + DeserializeOwned>(written: &[u8], value: &T) -> Result<T, String> {
    let decoded: T =
        read_value(written).map_err(|error| format!("it would not decode again: {error}"))?;
    // A value that holds a NaN is not equal to itself, so it cannot be compared with its copy.
    if decoded != *value && value.eq(value) {
        return Err("it would decode as a different value; \
            look for a skipped field or an untagged enum"
            .into());
    }
    Ok(decoded)
}
