//! Writing and reading the rows of a section.

use std::mem;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::FrameKind;
use super::msgpack::{CodecError, Style, ValueReader};
use super::section::{Privacy, Section};
use super::value::{write_plainly, write_value};
use super::{EncodingError, Packing};
use crate::store::{Record, Revision, Row};

/// A section ends with the row that takes it past this size, so an image streams in small parts.
const SECTION_BYTES: usize = 256 * 1024;

type Sink<'a> = dyn FnMut(Section<'static>) -> Result<(), EncodingError> + 'a;

/// Encodes rows, and passes each finished section to the sink.
pub(in crate::store) struct RowWriter<'a> {
    pub(super) sink: &'a mut Sink<'a>,
    pub(super) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Storage,
    Digest,
}

impl RowWriter<'_> {
    pub(in crate::store) fn table<'r, R: Record>(
        &mut self,
        rows: impl Iterator<Item = (&'r R::Key, Option<&'r Row<R>>)>,
        packing: Option<Packing<R>>,
    ) -> Result<(), EncodingError> {
        let (mut bytes, mut count, mut has_secret) = (Vec::new(), 0, false);
        let mut rows = rows.peekable();
        while let Some((key, row)) = rows.next() {
            bytes.reserve(256);
            let written = self.purpose.encode_row(&mut bytes, key, row, packing);
            written.map_err(|reason| unencodable::<R>(key, reason))?;
            count += 1;
            has_secret =
                R::PRIVATE || has_secret || row.is_some_and(|row| row.redacted().is_some());
            if bytes.len() >= SECTION_BYTES || rows.peek().is_none() {
                (self.sink)(Section {
                    table: R::TABLE,
                    rows: mem::take(&mut count),
                    bytes: mem::take(&mut bytes).into(),
                    privacy: match mem::take(&mut has_secret) {
                        _ if R::PRIVATE => Privacy::Private,
                        true => Privacy::Redacted,
                        false => Privacy::Public,
                    },
                })?;
            }
        }
        Ok(())
    }
}

/// Checks that a commit would be able to encode a host's row.
pub(in crate::store) fn check_row<R: Record>(
    key: &R::Key,
    row: &Row<R>,
) -> Result<(), EncodingError> {
    let written = Purpose::Storage.encode_row(&mut Vec::new(), key, Some(row), None);
    written.map_err(|reason| unencodable::<R>(key, reason))
}

fn unencodable<R: Record>(key: &R::Key, reason: String) -> EncodingError {
    let (table, key) = (R::TABLE, format!("{key:?}"));
    EncodingError::UnencodableRow { table, key, reason }
}

impl Purpose {
    fn encode_row<R: Record>(
        self,
        bytes: &mut Vec<u8>,
        key: &R::Key,
        row: Option<&Row<R>>,
        packing: Option<Packing<R>>,
    ) -> Result<(), String> {
        let revisions = row.map(|row| (row.created_revision(), row.modified_revision()));
        self.write(bytes, key)?;
        write_plainly(bytes, &revisions, Style::Stored)?;
        let Some(row) = row else { return Ok(()) };
        let packed = packing.and_then(|packing| (packing.pack)(row));
        match self.write::<R>(bytes, packed.as_ref().unwrap_or(row))? {
            Some(decoded) if decoded.key() != *key => {
                Err("it would decode with another key".into())
            }
            _ => Ok(()),
        }
    }

    /// Encodes a value. For storage it also returns the value as it will be decoded. A digest is
    /// never decoded, so it gets `None`.
    fn write<T: PartialEq + Serialize + DeserializeOwned>(
        self,
        bytes: &mut Vec<u8>,
        value: &T,
    ) -> Result<Option<T>, String> {
        match self {
            Self::Digest => write_plainly(bytes, value, Style::Sorted).map(|()| None),
            Self::Storage => write_value(bytes, value).map(Some),
        }
    }
}

/// Decodes one section of a change set or an image. `revision` is the revision of that change set
/// or image.
pub(in crate::store) struct RowReader<'a> {
    pub(super) section: &'a Section<'a>,
    pub(super) kind: FrameKind,
    pub(super) revision: Revision,
}

impl RowReader<'_> {
    pub(in crate::store) fn table(&self) -> &str {
        self.section.table
    }

    pub(in crate::store) fn for_each<R: Record>(
        self,
        mut visit: impl FnMut(R::Key, Option<Row<R>>) -> Result<(), EncodingError>,
    ) -> Result<(), EncodingError> {
        let mut values = ValueReader::new(&self.section.bytes);
        for _ in 0..self.section.rows {
            let key: R::Key = values.value().map_err(|e| undecodable::<R>(None, &e))?;
            let failed = |error: CodecError| undecodable::<R>(Some(&key), &error);
            let revisions: Option<(Revision, Revision)> = values.value().map_err(failed)?;
            self.check(revisions)?;
            let read = |(created, modified)| Ok(Row::<R>::new(created, modified, values.value()?));
            let row = revisions.map(read).transpose().map_err(failed)?;
            if row.as_ref().is_some_and(|row| row.key() != key) {
                return Err(undecodable::<R>(Some(&key), &"the record has another key"));
            }
            visit(key, row)?;
        }
        if !values.rest().is_empty() {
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

fn undecodable<R: Record>(key: Option<&R::Key>, reason: &impl ToString) -> EncodingError {
    EncodingError::UndecodableRow {
        table: R::TABLE,
        key: key.map_or_else(|| "?".into(), |key| format!("{key:?}")),
        reason: reason.to_string(),
    }
}
