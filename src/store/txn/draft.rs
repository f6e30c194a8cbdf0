//! The writes of one transaction, across all tables.

use std::mem;
use std::sync::Arc;

use super::Tables;
use crate::store::table::{AnyTable, AnyTableDraft, KEPT_UNDO_CAPACITY, Reuse, Table, TableDraft};
use crate::store::{Edit, Key, Record, Revision, Row, StoreError, TableId};

/// Buffered writes. A committed draft is left empty and reused, which saves its allocations.
#[derive(Default)]
pub(crate) struct Draft {
    /// By table id.
    tables: Vec<TableSlot>,
    /// The tables that were written. After compaction: the tables that really changed, in order.
    written: Vec<TableId>,
    /// The nesting depth of running atomic operations that have a [`Savepoint::Logged`].
    depth: usize,
    /// The table of each write that those operations made.
    undo: Vec<TableId>,
}

#[derive(Default)]
struct TableSlot {
    /// Created when the table is first opened, and reused by later transactions.
    draft: Option<Box<dyn AnyTableDraft>>,
    /// Whether [`Draft::written`] lists the table. If not, reads need not look at its draft.
    is_written: bool,
}

/// The state of the draft when an atomic operation began.
#[derive(Clone, Copy)]
pub(in crate::store) enum Savepoint {
    /// Nothing had been written. Emptying the draft rolls the operation back, so its writes are not
    /// logged.
    Start,
    /// The length of the undo log.
    Logged(usize),
}

/// One table and its draft, found once for a read and the write that follows it.
pub(in crate::store) struct OpenTable<'a, R: Record> {
    id: TableId,
    table: &'a Table<R>,
    draft: &'a mut TableDraft<R>,
    is_tracked: bool,
    is_written: &'a mut bool,
    written: &'a mut Vec<TableId>,
    /// The draft's undo log, if writes are logged.
    undo: Option<&'a mut Vec<TableId>>,
}

impl<R: Record> OpenTable<'_, R> {
    #[inline]
    pub(in crate::store) fn get(&self, key: &R::Key) -> Option<&Row<R>> {
        self.draft.get(self.table, key)
    }

    /// Hides the next write from `on_change`.
    pub(in crate::store) fn untracked(mut self) -> Self {
        self.is_tracked = false;
        self
    }

    /// Stores `record` at `revision` in place of `old`, which [`get`](Self::get) gave for `key`.
    #[inline]
    pub(in crate::store) fn replace(
        self,
        key: R::Key,
        old: Option<Row<R>>,
        record: R,
        revision: Revision,
    ) -> Result<(), StoreError> {
        let edit = self.table.plan_replace(key, old, record, revision);
        edit.map_or(Ok(()), |edit| self.write(edit))
    }

    /// Applies an edit, or changes nothing on an error. `edit.old` must be the row that
    /// [`get`](Self::get) returned.
    pub(in crate::store) fn write(mut self, edit: Edit<R::Key, R>) -> Result<(), StoreError> {
        self.mark_written();
        (self.draft).write(self.table, edit, self.undo.is_some(), self.is_tracked)?;
        if let Some(undo) = self.undo {
            undo.push(self.id);
        }
        Ok(())
    }

    fn mark_written(&mut self) {
        if !mem::replace(self.is_written, true) {
            self.written.push(self.id);
        }
    }
}

impl Draft {
    #[inline]
    pub(in crate::store) fn open<'a, R: Record>(
        &'a mut self,
        base: &'a Tables,
    ) -> Result<OpenTable<'a, R>, StoreError> {
        let unknown = || StoreError::UnknownTable { table: R::TABLE };
        let (id, table) = base.typed::<R>().ok_or_else(unknown)?;
        if self.tables.len() <= id.0 {
            self.tables.resize_with(id.0 + 1, TableSlot::default);
        }
        let slot = self.tables.get_mut(id.0).ok_or_else(unknown)?;
        let draft = slot.draft.get_or_insert_with(|| table.draft());
        Ok(OpenTable {
            id,
            table,
            draft: draft.typed_mut().ok_or_else(unknown)?,
            is_tracked: base.schema.tracks::<R>(),
            is_written: &mut slot.is_written,
            written: &mut self.written,
            undo: (self.depth > 0).then_some(&mut self.undo),
        })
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

    /// Stores or removes a decoded row. [`Draft::check_unique`] must follow.
    pub(in crate::store) fn write_as_is<R: Record>(
        &mut self,
        base: &Tables,
        key: R::Key,
        row: Option<Row<R>>,
    ) {
        if let Ok(mut open) = self.open::<R>(base) {
            open.mark_written();
            open.draft.write_as_is(open.table, key, row);
        }
    }

    /// Copies the draft's writes, without its undo log.
    pub(in crate::store) fn copy(&self, base: &Tables) -> Self {
        let copy = |id| {
            let draft = (self.any(id).zip(base.any(id))).map(|(draft, table)| draft.copy(table));
            TableSlot {
                is_written: draft.is_some(),
                draft,
            }
        };
        Self {
            tables: (0..self.tables.len()).map(TableId).map(copy).collect(),
            written: self.written.clone(),
            ..Self::default()
        }
    }

    pub(in crate::store) fn save(&mut self) -> Savepoint {
        if self.written.is_empty() {
            return Savepoint::Start;
        }
        self.depth += 1;
        Savepoint::Logged(self.undo.len())
    }

    /// Rolls back the writes made since the innermost operation's savepoint.
    pub(in crate::store) fn roll_back(&mut self, base: &Tables, savepoint: Savepoint) {
        let Savepoint::Logged(kept) = savepoint else {
            for id in self.written.drain(..) {
                self.tables.get_mut(id.0).map(mem::take);
            }
            return;
        };
        for id in self.undo.drain(kept..).rev() {
            if let Some((draft, table)) = slot(&mut self.tables, id).zip(base.any(id)) {
                draft.undo_one(table);
            }
        }
    }

    /// Ends the innermost operation.
    pub(in crate::store) fn release(&mut self, savepoint: Savepoint) {
        if let Savepoint::Start = savepoint {
            return;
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

    /// Reduces the writes to their net effect, and returns whether any remain.
    pub(in crate::store) fn compact(&mut self) -> bool {
        self.written.sort_unstable();
        self.written.retain(|id| {
            self.tables.get_mut(id.0).is_some_and(|table| {
                table.is_written = table.draft.as_mut().is_some_and(|draft| draft.compact());
                table.is_written
            })
        });
        !self.written.is_empty()
    }

    pub(in crate::store) fn check_unique(&self, base: &Tables) -> Result<(), StoreError> {
        (self.written.iter())
            .filter_map(|id| self.any(*id).zip(base.any(*id)))
            .try_for_each(|(draft, table)| draft.check_unique(table))
    }

    /// Writes the compacted edits into `base`, copying only what a snapshot shares.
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
            if let Some(TableSlot {
                draft: Some(draft),
                is_written,
            }) = self.tables.get_mut(id.0)
            {
                draft.clear();
                *is_written = false;
            }
        }
    }

    /// The tables that a compacted draft changes.
    pub(crate) fn changed(&self) -> &[TableId] {
        &self.written
    }

    /// The compacted edits to a table's rows, in key order.
    pub(crate) fn row_edits<R: Record>(&self, id: TableId) -> &[Edit<R::Key, R>] {
        self.typed(id).map_or(&[], |draft| draft.rows.list())
    }

    /// The compacted edits to the entries of a table's `slot`th index. A changed row has one for
    /// each of its old and new values.
    pub(crate) fn index_edits<R: Record, V: Key>(
        &self,
        id: TableId,
        slot: usize,
    ) -> &[Edit<(V, R::Key), R>] {
        let index = || self.typed::<R>(id)?.index::<V>(slot);
        index().map_or(&[], |draft| draft.edits.list())
    }

    /// The draft of a table, if the transaction has written to that table.
    #[inline]
    pub(in crate::store) fn typed<R: Record>(&self, id: TableId) -> Option<&TableDraft<R>> {
        self.any(id)?.typed()
    }

    #[inline]
    fn any(&self, id: TableId) -> Option<&dyn AnyTableDraft> {
        let table = self.tables.get(id.0).filter(|table| table.is_written)?;
        table.draft.as_deref()
    }
}

fn slot(tables: &mut [TableSlot], id: TableId) -> Option<&mut (dyn AnyTableDraft + 'static)> {
    tables.get_mut(id.0)?.draft.as_deref_mut()
}
