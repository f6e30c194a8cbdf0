//! Rows as MessagePack, by field name, in sections of one table each.

use std::borrow::Cow;
use std::mem;

use rmp_serde::decode::{self, ReadRefReader};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::frame::FrameKind;
use super::{EncodingError, Packing};
use crate::store::{Record, Revision, Row};

/// How deeply a key or a record may nest. Decoding recurses, so this bounds its use of the stack.
const MAX_DEPTH: usize = 256;
/// A section ends with the row that takes it past this size, so an image streams in small parts.
const SECTION_BYTES: usize = 256 * 1024;
/// MessagePack's longest byte string, less room for a row's revisions.
const MAX_SECTION_BYTES: usize = u32::MAX as usize - 32;

/// Some rows of one table. Each is its key; its two revisions, or nil if it was removed; and,
/// unless it was removed, its record.
#[derive(Serialize, Deserialize)]
pub(super) struct Section<'a> {
    table: &'a str,
    rows: u64,
    #[serde(with = "serde_bytes", borrow)]
    bytes: Cow<'a, [u8]>,
}

impl<'a> Section<'a> {
    /// Roughly its encoded size.
    pub(super) fn size(&self) -> usize {
        self.table.len() + self.bytes.len() + 16
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn table(&self) -> &'a str {
        self.table
    }

    /// Reads it as part of a change set for `revision`, or of an image at it.
    pub(super) fn reader(&'a self, kind: FrameKind, revision: Revision) -> RowReader<'a> {
        RowReader {
            section: self,
            kind,
            revision,
        }
    }
}

type Sink<'a> = dyn FnMut(Section<'static>) -> Result<(), EncodingError> + 'a;

/// Encodes rows, and hands each finished section on.
pub(in crate::store) struct RowWriter<'a>(pub(super) &'a mut Sink<'a>);

impl RowWriter<'_> {
    pub(in crate::store) fn table<'r, R: Record>(
        &mut self,
        rows: impl Iterator<Item = (&'r R::Key, Option<&'r Row<R>>)>,
        packing: Option<Packing<R>>,
    ) -> Result<(), EncodingError> {
        let (mut bytes, mut count) = (Vec::new(), 0);
        let mut rows = rows.peekable();
        while let Some((key, row)) = rows.next() {
            bytes.reserve(256);
            let written = write_row(&mut bytes, key, row, packing);
            written.map_err(|reason| EncodingError::UnencodableRow {
                table: R::TABLE,
                key: format!("{key:?}"),
                reason,
            })?;
            count += 1;
            if bytes.len() >= SECTION_BYTES || rows.peek().is_none() {
                (self.0)(Section {
                    table: R::TABLE,
                    rows: mem::take(&mut count),
                    bytes: mem::take(&mut bytes).into(),
                })?;
            }
        }
        Ok(())
    }
}

fn write_row<R: Record>(
    bytes: &mut Vec<u8>,
    key: &R::Key,
    row: Option<&Row<R>>,
    packing: Option<Packing<R>>,
) -> Result<(), String> {
    write_value(bytes, key)?;
    let revisions = row.map(|row| (row.created_revision(), row.modified_revision()));
    rmp_serde::encode::write(bytes, &revisions).map_err(|error| error.to_string())?;
    let Some(row) = row else { return Ok(()) };
    let packed = packing.and_then(|packing| (packing.pack)(row));
    if write_value::<R>(bytes, packed.as_ref().unwrap_or(row))?.key() != *key {
        return Err("it would decode with another key".into());
    }
    Ok(())
}

/// Writes a value and reads it back, since a journal that cannot be replayed is lost data. Serde
/// lets a type write what it cannot read, such as an `IpAddr` in an internally tagged enum, or
/// what it reads as something else, such as `Some(None)`.
fn write_value<T: PartialEq + Serialize + DeserializeOwned>(
    bytes: &mut Vec<u8>,
    value: &T,
) -> Result<T, String> {
    let start = bytes.len();
    rmp_serde::encode::write_named(bytes, value).map_err(|error| error.to_string())?;
    let written = bytes.get(start..).unwrap_or_default();
    if bytes.len() > MAX_SECTION_BYTES {
        return Err("it is larger than 4 GB".into());
    }
    // Each level takes a byte at least, so a short value cannot be too deep.
    if written.len() > MAX_DEPTH {
        IgnoredAny::deserialize(&mut decoder(written)).map_err(|error| describe(&error))?;
    }
    let decoded = T::deserialize(&mut decoder(written))
        .map_err(|error| format!("it would not decode again: {}", describe(&error)))?;
    // A value that holds a NaN equals nothing, not even a faithful copy.
    if decoded != *value && value.eq(value) {
        return Err("it would decode as a different value; \
            look for `Some(None)`, a skipped field or an untagged enum"
            .into());
    }
    Ok(decoded)
}

type Decoder<'a> = rmp_serde::Deserializer<ReadRefReader<'a, [u8]>>;

fn decoder(bytes: &[u8]) -> Decoder<'_> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(MAX_DEPTH + 1);
    decoder
}

fn describe(error: &decode::Error) -> String {
    match error {
        decode::Error::DepthLimitExceeded => format!("it is nested more than {MAX_DEPTH} deep"),
        decode::Error::Syntax(message) => without_values(message),
        // A marker can be a small number itself.
        decode::Error::TypeMismatch(_) => "a value is not valid for its type".into(),
        other => other.to_string(),
    }
}

/// What is safe to repeat of a `Deserialize`'s complaint. Serde's own quote the offending value
/// before they say what was expected, and a host's may quote it anywhere.
fn without_values(message: &str) -> String {
    const SERDES_OWN: [&str; 4] = [
        "invalid type: ",
        "invalid value: ",
        "invalid length ",
        "unknown variant `",
    ];
    if message.starts_with("missing field `") {
        return message.into();
    }
    if message.starts_with("unknown field `") {
        return "it has a field that its type does not know".into();
    }
    let expected = (message.rsplit_once(", expected "))
        .filter(|(found, _)| SERDES_OWN.iter().any(|start| found.starts_with(start)))
        .map_or("valid for its type", |(_, expected)| expected);
    format!("a value is not {expected}")
}

/// Decodes one section.
pub(in crate::store) struct RowReader<'a> {
    section: &'a Section<'a>,
    kind: FrameKind,
    revision: Revision,
}

impl RowReader<'_> {
    pub(in crate::store) fn table(&self) -> &str {
        self.section.table
    }

    pub(in crate::store) fn for_each<R: Record>(
        self,
        mut visit: impl FnMut(R::Key, Option<Row<R>>) -> Result<(), EncodingError>,
    ) -> Result<(), EncodingError> {
        let mut values = ValueReader {
            skimmer: decoder(&self.section.bytes),
            typed: decoder(&self.section.bytes),
        };
        for _ in 0..self.section.rows {
            let key: R::Key = values.next().map_err(|e| undecodable::<R>(None, &e))?;
            let failed = |error| undecodable::<R>(Some(&key), &error);
            let revisions: Option<(Revision, Revision)> = values.next().map_err(failed)?;
            self.check(revisions)?;
            let row = match revisions {
                Some((created, modified)) => Some(Row::<R>::new(
                    created,
                    modified,
                    values.next().map_err(failed)?,
                )),
                None => None,
            };
            if row.as_ref().is_some_and(|row| row.key() != key) {
                return Err(EncodingError::UndecodableRow {
                    table: R::TABLE,
                    key: format!("{key:?}"),
                    reason: "the record has another key".into(),
                });
            }
            visit(key, row)?;
        }
        if !values.is_finished() {
            return Err(self.kind.corrupt("a table has more rows than it declares"));
        }
        Ok(())
    }

    fn check(&self, revisions: Option<(Revision, Revision)>) -> Result<(), EncodingError> {
        let possible = match (self.kind, revisions) {
            (FrameKind::ChangeSet, None) => true,
            (FrameKind::ChangeSet, Some((created, modified))) => {
                created <= modified && modified == self.revision
            }
            (FrameKind::Image, None) => false,
            (FrameKind::Image, Some((created, modified))) => {
                created <= modified && modified <= self.revision
            }
        };
        let corrupt = || self.kind.corrupt("a row has impossible revisions");
        possible.then_some(()).ok_or_else(corrupt)
    }
}

/// A run of values, each skimmed before it is decoded. rmp-serde does not count enums
/// towards its depth limit, and serde allocates on the word of a length; skimming has neither
/// weakness.
struct ValueReader<'a> {
    skimmer: Decoder<'a>,
    typed: Decoder<'a>,
}

impl ValueReader<'_> {
    fn next<T: DeserializeOwned>(&mut self) -> Result<T, decode::Error> {
        IgnoredAny::deserialize(&mut self.skimmer)?;
        T::deserialize(&mut self.typed)
    }

    fn is_finished(&mut self) -> bool {
        // No value but a container reads a second marker, and `bool` enters none.
        let next = bool::deserialize(&mut self.skimmer);
        matches!(next, Err(decode::Error::InvalidMarkerRead(_)))
    }
}

fn undecodable<R: Record>(key: Option<&R::Key>, error: &decode::Error) -> EncodingError {
    EncodingError::UndecodableRow {
        table: R::TABLE,
        key: key.map_or_else(|| "?".into(), |key| format!("{key:?}")),
        reason: describe(error),
    }
}
