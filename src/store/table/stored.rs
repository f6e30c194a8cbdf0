//! The stored form of one table, and a transaction's edits to it.

use std::any::Any;

use std::sync::Arc;

use super::edits::{Edit, Edits, Reuse, RowTree};
use super::index_tree::{AnyIndex, AnyIndexDraft, Clash, IndexDraft, IndexTree};
use super::rows::differences;
use super::unseen::{LastSeen, Unseen};
use crate::store::{Audit, DynDifference, Indexes, Key, Record, Revision, Row, StoreError};

/// An index, with its place among its table's indexes.
type NumberedIndex<'a, R, V> = (usize, &'a IndexTree<<R as Record>::Key, R, V>);

pub(crate) struct Table<R: Record> {
    pub(crate) rows: RowTree<R::Key, R>,
    pub(crate) indexes: Vec<Box<dyn AnyIndex<R::Key, R>>>,
    /// The name of each index, so that finding one takes no virtual calls.
    index_names: Arc<[&'static str]>,
}

impl<R: Record> Table<R> {
    pub(crate) fn new() -> Self {
        let mut indexes = Indexes(Vec::new());
        R::indexes(&mut indexes);
        Self {
            rows: RowTree::new(),
            index_names: indexes.0.iter().map(|index| index.name()).collect(),
            indexes: indexes.0,
        }
    }

    #[inline]
    pub(crate) fn index<V: Key>(&self, name: &str) -> Option<NumberedIndex<'_, R, V>> {
        let slot = self.index_names.iter().position(|known| *known == name)?;
        Some((slot, self.indexes.get(slot)?.typed()?))
    }

    /// Returns the edit that replaces `old` with `record` at `revision`, or `None` if they are
    /// equal. `old` is the row that the transaction currently reads under `key`.
    #[inline]
    pub(crate) fn plan_replace(
        &self,
        key: R::Key,
        old: Option<Row<R>>,
        record: R,
        revision: Revision,
    ) -> Option<Edit<R::Key, R>> {
        let new = match &old {
            None => Row::new(revision, revision, record),
            Some(old) if **old == record => return None,
            Some(old) => {
                // A row that is changed and changed back has not changed.
                let rewritten = old.modified_revision() == revision;
                let committed = rewritten.then(|| self.rows.get(&key)).flatten();
                let created = old.created_revision();
                match committed {
                    Some(row) if row.created_revision() == created && **row == record => {
                        row.clone()
                    }
                    _ => Row::new(created, revision, record),
                }
            }
        };
        let new = Some(new);
        Some(Edit { key, old, new })
    }
}

/// A [`Table`] of any record type.
pub(crate) trait AnyTable: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn is_private(&self) -> bool;
    fn index_names(&self) -> Vec<&'static str>;
    fn len(&self) -> usize;
    /// Lists the differences from an earlier table. An earlier table of another record type counts
    /// as empty.
    fn differences<'a>(
        &'a self,
        earlier: Option<&'a dyn AnyTable>,
    ) -> Box<dyn Iterator<Item = DynDifference<'a>> + Send + 'a>;
    /// A copy that shares all its tree nodes with this one.
    fn share(&self) -> Arc<dyn AnyTable>;
    fn draft(&self) -> Box<dyn AnyTableDraft>;
    /// Checks the rows' keys and revisions, and the indexes. No row may be newer than `revision`.
    fn audit(&self, revision: Revision, audit: &mut Audit);
}

impl dyn AnyTable {
    #[inline]
    pub(crate) fn typed<R: Record>(&self) -> Option<&Table<R>> {
        (self as &dyn Any).downcast_ref()
    }
}

impl<R: Record> AnyTable for Table<R> {
    fn name(&self) -> &'static str {
        R::TABLE
    }

    fn is_private(&self) -> bool {
        R::PRIVATE
    }

    fn index_names(&self) -> Vec<&'static str> {
        self.index_names.to_vec()
    }

    fn len(&self) -> usize {
        self.rows.len()
    }

    fn differences<'a>(
        &'a self,
        earlier: Option<&'a dyn AnyTable>,
    ) -> Box<dyn Iterator<Item = DynDifference<'a>> + Send + 'a> {
        let earlier = earlier.and_then(|table| Some(&table.typed::<R>()?.rows));
        let erase = |row: Option<&'a Row<R>>| row.map(|row| row as _);
        let differences = differences::<R>(earlier, Some(&self.rows));
        Box::new(differences.map(move |(key, old, new)| (key as _, erase(old), erase(new))))
    }

    fn share(&self) -> Arc<dyn AnyTable> {
        Arc::new(Self {
            rows: self.rows.clone(),
            indexes: self.indexes.iter().map(|index| index.share()).collect(),
            index_names: Arc::clone(&self.index_names),
        })
    }

    fn audit(&self, revision: Revision, audit: &mut Audit) {
        for (key, row) in self.rows.iter() {
            if row.key() != *key {
                audit.note(R::TABLE, key, "it is stored under its own key".into());
            }
            let revisions = [row.created_revision(), row.modified_revision(), revision];
            audit.require::<R>(
                row,
                revisions.is_sorted(),
                "it was created, and then modified, by now",
            );
        }
        for index in &self.indexes {
            for key in index.wrongly_indexed(&self.rows) {
                let rule = format!(
                    "the index {:?} lists it under just its values",
                    index.name()
                );
                audit.note(R::TABLE, key, rule);
            }
        }
    }

    fn draft(&self) -> Box<dyn AnyTableDraft> {
        let indexes = self.indexes.iter().map(|index| IndexSlot {
            draft: index.draft(),
            is_prepared: false,
            is_written: false,
        });
        Box::new(TableDraft::<R> {
            rows: Edits::new(),
            indexes: indexes.collect(),
            unseen: Unseen::new(),
            undo: Vec::new(),
        })
    }
}

pub(crate) struct TableDraft<R: Record> {
    pub(crate) rows: Edits<R::Key, R>,
    indexes: Vec<IndexSlot<R>>,
    /// For a tracked table: each key written since `on_change` last saw it, with the row that it
    /// had then.
    pub(crate) unseen: Unseen<R::Key, R>,
    /// The undo log of the atomic operations that are running.
    undo: Vec<Undo<R>>,
}

/// The draft of one index. Most writes concern few of a table's indexes, and the flags let every
/// later step pass over the others.
struct IndexSlot<R: Record> {
    draft: Box<dyn AnyIndexDraft<R::Key, R>>,
    /// Whether the index lists the row that is being written.
    is_prepared: bool,
    /// Whether the draft may have edits.
    is_written: bool,
}

enum Undo<R: Record> {
    /// A key, the row that it had, and whether the write made the key unseen.
    Write(R::Key, Option<Row<R>>, bool),
    MarkSeen(R::Key, LastSeen<R>),
}

impl<R: Record> TableDraft<R> {
    /// The row that the transaction reads under a key.
    #[inline]
    pub(crate) fn get<'a>(&'a self, base: &'a Table<R>, key: &R::Key) -> Option<&'a Row<R>> {
        self.rows.over(&base.rows).get(key)
    }

    /// The draft of the table's `slot`th index, if the transaction has written to that index.
    #[inline]
    pub(crate) fn index<V: Key>(&self, slot: usize) -> Option<&IndexDraft<R::Key, R, V>> {
        let index = self.indexes.get(slot).filter(|index| index.is_written)?;
        index.draft.typed()
    }

    /// Applies `edit` to the table and its indexes, or changes nothing on an error. If `undoable`
    /// is set, `undo_one` can revert the edit.
    pub(crate) fn write(
        &mut self,
        base: &Table<R>,
        edit: Edit<R::Key, R>,
        undoable: bool,
        is_tracked: bool,
    ) -> Result<(), StoreError> {
        for (index, stored) in self.indexes.iter_mut().zip(&base.indexes) {
            index.is_prepared = index.draft.prepare(&edit);
            if index.is_prepared {
                (index.draft.check_prepared(&**stored, &edit.key)).map_err(not_unique::<R>)?;
            }
        }
        let was_seen = is_tracked && self.unseen.mark(&edit);
        if undoable {
            (self.undo).push(Undo::Write(edit.key.clone(), edit.old.clone(), was_seen));
        }
        self.stage_prepared(base, edit);
        Ok(())
    }

    /// Marks a key as seen, and returns the row that it had when it was last seen. If `undoable` is
    /// set, `undo_one` makes the key unseen again.
    pub(crate) fn take_unseen(&mut self, key: &R::Key, undoable: bool) -> Option<Option<Row<R>>> {
        let last_seen = self.unseen.remove(key)?;
        let old = last_seen.row().cloned();
        (self.undo).extend(undoable.then(|| Undo::MarkSeen(key.clone(), last_seen)));
        Some(old)
    }

    /// Stores or removes a row that was checked when it was first written.
    pub(crate) fn write_as_is(&mut self, base: &Table<R>, key: R::Key, new: Option<Row<R>>) {
        let old = self.get(base, &key).cloned();
        let edit = Edit { key, old, new };
        for index in &mut self.indexes {
            index.is_prepared = index.draft.prepare(&edit);
        }
        self.stage_prepared(base, edit);
    }

    fn stage_prepared(&mut self, base: &Table<R>, edit: Edit<R::Key, R>) {
        for (index, stored) in self.indexes.iter_mut().zip(&base.indexes) {
            if index.is_prepared {
                index.is_written = true;
                index.draft.stage(&**stored, &edit);
            }
        }
        self.rows.push(&base.rows, edit);
    }

    fn written_indexes(&mut self) -> impl Iterator<Item = &mut IndexSlot<R>> {
        self.indexes.iter_mut().filter(|index| index.is_written)
    }
}

/// A [`TableDraft`] of any record type. Each `base` argument must be the table that the draft was
/// made from.
pub(crate) trait AnyTableDraft: Any + Send + Sync {
    fn undo_one(&mut self, base: &dyn AnyTable);
    fn forget_undo(&mut self);
    /// Another draft with the same edits.
    fn copy(&self, base: &dyn AnyTable) -> Box<dyn AnyTableDraft>;
    /// Reduces the edits to their net effect, and returns whether any remain.
    fn compact(&mut self) -> bool;
    fn check_unique(&self, base: &dyn AnyTable) -> Result<(), StoreError>;
    fn apply(&mut self, base: &mut dyn AnyTable, reuse: Reuse);
    fn clear(&mut self);
}

impl dyn AnyTableDraft {
    pub(crate) fn typed<R: Record>(&self) -> Option<&TableDraft<R>> {
        (self as &dyn Any).downcast_ref()
    }

    pub(crate) fn typed_mut<R: Record>(&mut self) -> Option<&mut TableDraft<R>> {
        (self as &mut dyn Any).downcast_mut()
    }
}

impl<R: Record> AnyTableDraft for TableDraft<R> {
    fn undo_one(&mut self, base: &dyn AnyTable) {
        match base.typed().zip(self.undo.pop()) {
            Some((base, Undo::Write(key, old, was_seen))) => {
                if was_seen {
                    self.unseen.remove(&key);
                }
                self.write_as_is(base, key, old);
            }
            Some((_, Undo::MarkSeen(key, last_seen))) => self.unseen.insert(&key, last_seen),
            None => {}
        }
    }

    fn forget_undo(&mut self) {
        self.undo.clear();
        self.undo.shrink_to(KEPT_UNDO_CAPACITY);
    }

    fn copy(&self, base: &dyn AnyTable) -> Box<dyn AnyTableDraft> {
        let mut copy = base.draft();
        if let Some((copy, base)) = copy.typed_mut::<R>().zip(base.typed()) {
            for edit in self.rows.list() {
                copy.write_as_is(base, edit.key.clone(), edit.new.clone());
            }
        }
        copy
    }

    fn compact(&mut self) -> bool {
        self.rows.compact();
        self.written_indexes()
            .for_each(|index| index.draft.compact());
        let changed = !self.rows.list().is_empty();
        if !changed {
            self.clear();
        }
        changed
    }

    fn check_unique(&self, base: &dyn AnyTable) -> Result<(), StoreError> {
        let indexes = base.typed::<R>().into_iter().flat_map(|base| &base.indexes);
        (self.indexes.iter().zip(indexes))
            .try_for_each(|(index, stored)| index.draft.check_unique(&**stored))
            .map_err(not_unique::<R>)
    }

    fn apply(&mut self, base: &mut dyn AnyTable, reuse: Reuse) {
        if let Some(base) = (base as &mut dyn Any).downcast_mut::<Table<R>>() {
            self.rows.apply(&mut base.rows, reuse);
            for (index, stored) in self.indexes.iter_mut().zip(&mut base.indexes) {
                if index.is_written {
                    index.draft.apply(&mut **stored, reuse);
                }
            }
        }
    }

    fn clear(&mut self) {
        self.rows.clear();
        for index in self.written_indexes() {
            index.draft.clear();
            index.is_written = false;
        }
    }
}

fn not_unique<R: Record>(clash: Clash<R::Key>) -> StoreError {
    StoreError::NotUnique {
        table: R::TABLE,
        index: clash.index,
        key: format!("{:?}", clash.key),
        holder: format!("{:?}", clash.holder),
    }
}

/// Drafts are reused, so one huge operation must not leave a huge buffer behind.
pub(crate) const KEPT_UNDO_CAPACITY: usize = 256;
