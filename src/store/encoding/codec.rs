//! Encoding and decoding the rows of one table, whatever its record type.

use std::sync::Arc;

use super::msgpack::{CodecError, Untyped, ValueReader, transcode};
use super::{EncodingError, Packing, RowReader, RowWriter};
use crate::store::txn::Tables;
use crate::store::{Draft, Record, TableId, VersionRecord, View};

pub(in crate::store) struct Codec<R>(pub(in crate::store) Option<Packing<R>>);

/// A [`Codec`] of any record type.
pub(in crate::store) trait AnyCodec: Send + Sync {
    /// Whether the encoded rows of other tables refer to this table's rows.
    fn is_source(&self) -> bool;

    fn is_private(&self) -> bool;

    /// Decodes the record at the start of `encoded`, and redacts it as an event would.
    fn redacted(&self, encoded: &[u8]) -> Result<Untyped, CodecError>;

    fn encode_rows(&self, tables: &Tables, to: &mut RowWriter<'_>) -> Result<(), EncodingError>;

    fn encode_edits(
        &self,
        draft: &Draft,
        id: TableId,
        to: &mut RowWriter<'_>,
    ) -> Result<(), EncodingError>;

    /// Writes decoded rows to the draft of `view` without checking them. The caller must check
    /// uniqueness afterwards.
    fn decode(&self, view: &mut View, from: RowReader<'_>) -> Result<(), EncodingError>;

    /// Removes every row of the table in the draft of `view`.
    fn remove_all(&self, view: &mut View);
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

    fn remove_all(&self, view: &mut View) {
        let keys = Vec::from_iter(view.key_entries::<R>(&..).map(|(key, _)| key.clone()));
        for key in keys {
            let draft = view.draft.get_or_insert_default();
            draft.write_as_is::<R>(&view.base, key, None);
        }
    }
}

impl View {
    /// Adds the rows of one encoded section to the draft.
    pub(super) fn decode(&mut self, rows: RowReader<'_>) -> Result<(), EncodingError> {
        let schema = Arc::clone(&self.base.schema);
        let (data, oldest) = (self.stored_version(), schema.oldest_version);
        let codec = schema.codec_at(rows.table(), data);
        // Source tables are decoded before the version is known, so they skip this check.
        if data < oldest && !codec.is_some_and(|codec| codec.is_source()) {
            return Err(EncodingError::OlderSchema { data, oldest });
        }
        let Some(codec) = codec else {
            let table = rows.table().into();
            return Err(EncodingError::UnknownTable { table });
        };
        let sets_version = rows.table() == VersionRecord::TABLE;
        codec.decode(self, rows)?;
        if sets_version {
            let (data, program) = (self.stored_version(), schema.program_version);
            if data > program {
                return Err(EncodingError::NewerSchema { data, program });
            }
            self.empty_retired_tables();
        }
        Ok(())
    }
}
