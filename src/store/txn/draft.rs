//! The writes of one transaction, across all tables.

use std::sync::Arc;

use super::Tables;
use crate::store::table::{AnyTable, AnyTableDraft, KEPT_UNDO_CAPACITY, Reuse, Table, TableDraft};
use crate::store::{Edit, Key, Record, Row, StoreError, TableId};

/// Buffered writes. A committed draft is left empty and reused, which saves its allocations.
#[derive(Default)]
pub(crate) struct Draft {
    /// By table id; made when a table is first written.
    tables: Vec<Option<Box<dyn AnyTableDraft>>>,
    /// The tables written to, in order. Once settled, only those that really changed.
    written: Vec<TableId>,
    /// How many all-or-nothing operations are running, one inside the other.
    depth: usize,
    /// The table of each write that they made.
    undo: Vec<TableId>,
}

/// How far the writes had got when an all-or-nothing operation began.
#[derive(Clone, Copy)]
pub(in crate::store) struct Savepoint(usize);

impl Draft {
    /// Makes the edit that `plan` asks for, if any.
    pub(in crate::store) fn write<R: Record>(
        &mut self,
        base: &Tables,
        plan: impl FnOnce(&Table<R>, &TableDraft<R>) -> Option<Edit<R::Key, R>>,
    ) -> Result<(), StoreError> {
        let unknown = || StoreError::UnknownTable { table: R::TABLE };
        let undoable = self.depth > 0;
        let (id, table) = base.typed::<R>().ok_or_else(unknown)?;
        let draft = self.open(id, table).and_then(|draft| draft.typed_mut());
        let draft = draft.ok_or_else(unknown)?;
        if let Some(edit) = plan(table, draft) {
            draft.write(table, edit, undoable, base.schema.tracks::<R>())?;
            self.undo.extend(undoable.then_some(id));
        }
        Ok(())
    }

    pub(in crate::store) fn take_unseen<R: Record>(
        &mut self,
        id: TableId,
        key: &R::Key,
    ) -> Option<Option<Row<R>>> {
        let undoable = self.depth > 0;
        let draft = slot(&mut self.tables, id)?.typed_mut()?;
        let old = draft.take_unseen(key, undoable)?;
        self.undo.extend(undoable.then_some(id));
        Some(old)
    }

    /// Stores or removes a decoded row. [`Draft::check_settled`] must follow.
    pub(in crate::store) fn write_as_is<R: Record>(
        &mut self,
        base: &Tables,
        key: R::Key,
        row: Option<Row<R>>,
    ) {
        if let Some((id, table)) = base.typed::<R>()
            && let Some(draft) = self.open(id, table).and_then(|draft| draft.typed_mut())
        {
            draft.write_as_is(table, key, row);
        }
    }

    /// Another draft with the same writes, none of which it can take back.
    pub(in crate::store) fn copy(&self, base: &Tables) -> Self {
        let copy = |id| Some(self.any(id)?.copy(base.any(id)?));
        Self {
            tables: (0..self.tables.len()).map(TableId).map(copy).collect(),
            written: self.written.clone(),
            ..Self::default()
        }
    }

    fn open(&mut self, id: TableId, table: &dyn AnyTable) -> Option<&mut dyn AnyTableDraft> {
        if let Err(at) = self.written.binary_search(&id) {
            self.written.insert(at, id);
            if self.tables.len() <= id.0 {
                self.tables.resize_with(id.0 + 1, || None);
            }
        }
        let draft = self.tables.get_mut(id.0)?;
        Some(&mut **draft.get_or_insert_with(|| table.draft()))
    }

    pub(in crate::store) fn save(&mut self) -> Savepoint {
        self.depth += 1;
        Savepoint(self.undo.len())
    }

    /// Ends the innermost operation, taking its writes back if it names a savepoint.
    pub(in crate::store) fn release(&mut self, base: &Tables, undo_to: Option<Savepoint>) {
        if let Some(Savepoint(kept)) = undo_to {
            for id in self.undo.drain(kept..).rev() {
                if let Some((draft, table)) = slot(&mut self.tables, id).zip(base.any(id)) {
                    draft.undo_one(table);
                }
            }
        }
        self.depth -= 1;
        if self.depth == 0 {
            self.undo.dedup();
            for id in self.undo.drain(..) {
                if let Some(draft) = slot(&mut self.tables, id) {
                    draft.forget_undo();
                }
            }
            self.undo.shrink_to(KEPT_UNDO_CAPACITY);
        }
    }

    /// Reduces the writes to their net effect, and tells whether there is any.
    pub(in crate::store) fn settle(&mut self) -> bool {
        let tables = &mut self.tables;
        (self.written).retain(|id| slot(tables, *id).is_some_and(|draft| draft.settle()));
        !self.written.is_empty()
    }

    pub(in crate::store) fn check_settled(&self, base: &Tables) -> Result<(), StoreError> {
        (self.written.iter())
            .filter_map(|id| self.any(*id).zip(base.any(*id)))
            .try_for_each(|(draft, table)| draft.check_settled(table))
    }

    /// Writes the settled edits into `base`, copying only what a snapshot shares.
    pub(in crate::store) fn apply(&mut self, base: &mut Tables, reuse: Reuse) {
        for id in &self.written {
            let found = slot(&mut self.tables, *id).zip(base.tables.get_mut(id.0));
            let Some((draft, table)) = found else {
                continue;
            };
            if Arc::strong_count(table) > 1 {
                *table = table.share();
            }
            if let Some(table) = Arc::get_mut(table) {
                draft.apply(table, reuse);
            }
        }
    }

    /// Moves a table's applied edits out, in key order.
    pub(crate) fn take_edits<R: Record>(
        &mut self,
        id: TableId,
    ) -> impl Iterator<Item = Edit<R::Key, R>> {
        let draft = slot(&mut self.tables, id).and_then(|draft| draft.typed_mut::<R>());
        draft.into_iter().flat_map(|draft| draft.rows.drain())
    }

    /// Makes an applied draft ready for the next transaction.
    pub(in crate::store) fn clear(&mut self) {
        for id in self.written.drain(..) {
            if let Some(draft) = slot(&mut self.tables, id) {
                draft.clear();
            }
        }
    }

    /// The tables that a settled draft changes.
    pub(crate) fn changed(&self) -> &[TableId] {
        &self.written
    }

    /// The settled edits to a table's rows, in key order.
    pub(crate) fn row_edits<R: Record>(&self, id: TableId) -> &[Edit<R::Key, R>] {
        self.typed(id).map_or(&[], |draft| draft.rows.list())
    }

    /// The settled edits to the entries of a table's `slot`th index. A changed row has one for
    /// each of its old and new values.
    pub(crate) fn index_edits<R: Record, V: Key>(
        &self,
        id: TableId,
        slot: usize,
    ) -> &[Edit<(V, R::Key), R>] {
        let index = || self.typed::<R>(id)?.indexes.get(slot)?.typed::<V>();
        index().map_or(&[], |draft| draft.edits.list())
    }

    pub(in crate::store) fn typed<R: Record>(&self, id: TableId) -> Option<&TableDraft<R>> {
        self.any(id)?.typed()
    }

    fn any(&self, id: TableId) -> Option<&dyn AnyTableDraft> {
        self.tables.get(id.0)?.as_deref()
    }
}

fn slot(
    tables: &mut [Option<Box<dyn AnyTableDraft>>],
    id: TableId,
) -> Option<&mut (dyn AnyTableDraft + 'static)> {
    tables.get_mut(id.0)?.as_deref_mut()
}
