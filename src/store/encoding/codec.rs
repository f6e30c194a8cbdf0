//! Encoding and decoding the rows of one table, whatever its record type.

use std::sync::Arc;

use super::msgpack::{CodecError, Untyped, ValueReader, transcode};
use super::{EncodingError, Packing, RowReader, RowWriter};
use crate::store::txn::Tables;
use crate::store::{Draft, Record, TableId, View};

pub(in crate::store) struct Codec<R>(pub(in crate::store) Option<Packing<R>>);

/// A [`Codec`] of any record type.
pub(in crate::store) trait AnyCodec: Send + Sync {
    /// Whether other tables' encoded rows refer to this one's.
    fn is_source(&self) -> bool;

    fn is_private(&self) -> bool;

    /// The record that `encoded` starts with, as an event would show it.
    fn redacted(&self, encoded: &[u8]) -> Result<Untyped, CodecError>;

    fn encode_rows(&self, tables: &Tables, to: &mut RowWriter<'_>) -> Result<(), EncodingError>;

    fn encode_edits(
        &self,
        draft: &Draft,
        id: TableId,
        to: &mut RowWriter<'_>,
    ) -> Result<(), EncodingError>;

    /// Writes decoded rows to the draft of `view` as they are. Their check must follow.
    fn decode(&self, view: &mut View, from: RowReader<'_>) -> Result<(), EncodingError>;
}

impl<R: Record> AnyCodec for Codec<R> {
    fn is_source(&self) -> bool {
        self.0.is_some_and(|packing| packing.is_source)
    }

    fn is_private(&self) -> bool {
        R::PRIVATE
    }

    fn redacted(&self, encoded: &[u8]) -> Result<Untyped, CodecError> {
        let record: R = ValueReader::new(encoded).value()?;
        transcode(&record.redacted().unwrap_or(record))
    }

    fn encode_rows(&self, tables: &Tables, to: &mut RowWriter<'_>) -> Result<(), EncodingError> {
        let rows = (tables.typed::<R>().into_iter()).flat_map(|(_, table)| table.rows.iter());
        to.table(rows.map(|(key, row)| (key, Some(row))), self.0)
    }

    fn encode_edits(
        &self,
        draft: &Draft,
        id: TableId,
        to: &mut RowWriter<'_>,
    ) -> Result<(), EncodingError> {
        let edits = draft.row_edits::<R>(id).iter();
        to.table(edits.map(|edit| (&edit.key, edit.new.as_ref())), self.0)
    }

    fn decode(&self, view: &mut View, from: RowReader<'_>) -> Result<(), EncodingError> {
        from.for_each::<R>(|key, mut row| {
            if let Some((packing, row)) = self.0.zip(row.as_mut()) {
                let undecodable = |reason| EncodingError::UndecodableRow {
                    table: R::TABLE,
                    key: format!("{key:?}"),
                    reason,
                };
                if let Some(whole) = (packing.unpack)(row, view).map_err(undecodable)? {
                    *row = row.with_record(whole);
                }
            }
            let draft = view.draft.get_or_insert_default();
            draft.write_as_is(&view.base, key, row);
            Ok(())
        })
    }
}

impl View {
    /// Adds the rows of one encoded section to the draft.
    pub(super) fn decode(&mut self, rows: RowReader<'_>) -> Result<(), EncodingError> {
        let schema = Arc::clone(&self.base.schema);
        match schema.codec_named(rows.table()) {
            Some(codec) => codec.decode(self, rows),
            None => Err(EncodingError::UnknownTable {
                table: rows.table().into(),
            }),
        }
    }
}
