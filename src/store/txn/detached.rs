//! Tables that belong to no state, and store rows without checking them.

use std::sync::Arc;

use super::{Draft, Position, Snapshot, Tables};
use crate::store::table::Reuse;
use crate::store::{Record, Row, Schema, Versioned};

pub(crate) struct Detached(Snapshot);

/// Writes to a [`Detached`] that have not been applied yet.
pub(crate) struct DetachedWrites<'a> {
    base: &'a Tables,
    draft: Draft,
}

impl Detached {
    pub(crate) fn new(mut schema: Schema) -> Self {
        schema.is_partial = true;
        Self::empty(Arc::new(schema))
    }

    fn empty(schema: Arc<Schema>) -> Self {
        let mut tables = Tables::empty(schema);
        tables.position = Position::NOWHERE;
        Self(Snapshot::new(Arc::new(tables)))
    }

    /// The same tables, with no rows.
    pub(crate) fn emptied(&self) -> Self {
        Self::empty(Arc::clone(&self.0.base.schema))
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.0
    }

    /// Applies the writes that `write` makes, and moves to `position`. If `write` fails, nothing
    /// changes.
    pub(crate) fn advance<E>(
        &mut self,
        position: Position,
        write: impl FnOnce(&mut DetachedWrites<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (base, draft) = (&*self.0.base, Draft::default());
        let mut writes = DetachedWrites { base, draft };
        write(&mut writes)?;
        let (mut draft, tables) = (writes.draft, self.0.tables_mut());
        draft.compact();
        draft.apply(tables, Reuse::No);
        tables.position = position;
        Ok(())
    }
}

impl DetachedWrites<'_> {
    /// Stores or removes a row. Unique indexes are not enforced, since redacted rows may look
    /// alike.
    pub(crate) fn write<R: Record>(&mut self, key: R::Key, row: Option<Versioned<R>>) {
        let row = row.map(|row| Row::new(row.created, row.modified, row.record));
        self.draft.write_as_is::<R>(self.base, key, row);
    }
}
