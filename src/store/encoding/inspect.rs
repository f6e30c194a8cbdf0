//! Reading an image or a journal without loading it.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::{fmt, iter, mem};

use serde::Serialize;

use super::frame::{Frame, FrameKind};
use super::image::ImageReader;
use super::msgpack::{CodecError, Untyped, ValueReader};
use super::section::Privacy;
use super::{ChangeSet, EncodingError, RowReader};
use crate::store::{Revision, Schema, Snapshot};

/// One row of an image or a journal, from [`State::inspect`](crate::State::inspect).
///
/// A row serializes as `revision`, `table`, `key` and `removed`. Unless it was removed, it also has
/// `created`, `modified` and `record`. The record is [redacted](crate::Record::redacted). The
/// record is omitted if its table is private, or if it may hold a secret and its type is not
/// registered.
#[derive(Clone, PartialEq, Serialize)]
pub struct StoredRow {
    revision: Revision,
    table: String,
    key: Untyped,
    removed: bool,
    #[serde(flatten)]
    revisions: Option<Revisions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<Untyped>,
    #[serde(skip)]
    whole: Option<Untyped>,
    #[serde(skip)]
    is_private: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
struct Revisions {
    created: Revision,
    modified: Revision,
}

impl StoredRow {
    /// The revision of the change set or image that holds the row.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The name of its table.
    #[must_use]
    pub fn table(&self) -> &str {
        &self.table
    }

    /// Whether the row's table is [private](crate::Record::PRIVATE). Format 1 does not store this
    /// flag, so in that format every unregistered table counts as private.
    #[must_use]
    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// The row with its whole record, **secrets included**.
    #[must_use]
    pub fn with_secrets(mut self) -> Self {
        self.record = self.whole.take().or(self.record);
        self
    }
}

impl fmt::Debug for StoredRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredRow")
            .field("revision", &self.revision.get())
            .field("table", &self.table)
            .finish_non_exhaustive()
    }
}

impl Snapshot {
    pub(crate) fn inspect<R: Read>(
        &self,
        mut stored: R,
    ) -> impl Iterator<Item = Result<StoredRow, EncodingError>> + use<R> {
        let (schema, mut start) = (Arc::clone(&self.base.schema), Vec::new());
        let mut failed = (&mut stored).take(8).read_to_end(&mut start).err();
        let is_image = Frame::kind_of(&start) == FrameKind::Image;
        let mut reader = io::Cursor::new(start).chain(BufReader::new(stored));
        let (mut image, mut has_more) = (ImageReader::default(), true);
        let frames = iter::from_fn(move || {
            mem::take(&mut has_more).then_some(())?;
            let mut rows = Vec::new();
            let mut list = |section: RowReader<'_>| list_rows(&schema, &section, &mut rows);
            let read = match failed.take() {
                Some(error) => Err(EncodingError::io(error)),
                None if is_image => image.next(&mut reader, list),
                None => ChangeSet::read_from(&mut reader).and_then(|changes| {
                    let listed = changes.map(|changes| changes.for_each_section(&mut list));
                    listed.transpose().map(|listed| listed.is_some())
                }),
            };
            has_more = read == Ok(true);
            Some(rows.into_iter().map(Ok).chain(read.err().map(Err)))
        });
        frames.flatten()
    }
}

fn list_rows(
    schema: &Schema,
    from: &RowReader<'_>,
    to: &mut Vec<StoredRow>,
) -> Result<(), EncodingError> {
    let (section, codec) = (from.section, schema.sole_codec(from.table()));
    let is_private = codec.map_or(section.privacy == Privacy::Private, |codec| {
        codec.is_private()
    });
    let mut values = ValueReader::new(&section.bytes);
    let mut next = || {
        let (key, revisions): (_, Option<_>) = (values.value()?, values.value()?);
        let encoded = values.rest();
        let whole: Option<Untyped> = revisions.map(|_| values.value()).transpose()?;
        let record = match codec {
            _ if is_private || whole.is_none() => None,
            Some(codec) => codec.redacted(encoded).ok(),
            None => whole.clone().filter(|_| section.privacy == Privacy::Public),
        };
        Ok::<_, CodecError>(StoredRow {
            revision: from.revision,
            table: section.table.into(),
            key,
            removed: revisions.is_none(),
            revisions: revisions.map(|(created, modified)| Revisions { created, modified }),
            record,
            whole,
            is_private,
        })
    };
    for _ in 0..section.rows {
        to.push(next().map_err(|_| from.kind.corrupt("a row is malformed"))?);
    }
    Ok(())
}
