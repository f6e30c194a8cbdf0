//! The stored form of one table, and a transaction's edits to it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::edits::{Edit, Edits, Reuse, RowTree};
use super::index_tree::{AnyIndex, AnyIndexDraft, Clash};
use super::rows::differences;
use crate::store::{
    Audit, DynDifference, Indexes, Record, Revision, Row, StoreError, try_out_order,
};

pub(crate) struct Table<R: Record> {
    pub(crate) rows: RowTree<R::Key, R>,
    pub(crate) indexes: Vec<Box<dyn AnyIndex<R::Key, R>>>,
}

impl<R: Record> Table<R> {
    pub(crate) fn new() -> Self {
        let mut indexes = Indexes(Vec::new());
        R::indexes(&mut indexes);
        Self {
            rows: RowTree::new(),
            indexes: indexes.0,
        }
    }

    /// The edit that stores `record` at `revision` in place of `old`, which is what the
    /// transaction reads under `key`, unless the two are equal.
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
    /// What leads here from an earlier table. One of another record type counts as empty.
    fn differences<'a>(
        &'a self,
        earlier: Option<&'a dyn AnyTable>,
    ) -> Box<dyn Iterator<Item = DynDifference<'a>> + Send + 'a>;
    /// A copy that shares all its tree nodes with this one.
    fn share(&self) -> Arc<dyn AnyTable>;
    fn draft(&self) -> Box<dyn AnyTableDraft>;
    /// No row of it may be later than `revision`.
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
        self.indexes.iter().map(|index| index.name()).collect()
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
            for key in index.misfiled(&self.rows) {
                let rule = format!(
                    "the index {:?} lists it under just its values",
                    index.name()
                );
                audit.note(R::TABLE, key, rule);
            }
        }
    }

    fn draft(&self) -> Box<dyn AnyTableDraft> {
        Box::new(TableDraft::<R> {
            rows: Edits::new(),
            indexes: self.indexes.iter().map(|index| index.draft()).collect(),
            unseen: BTreeMap::new(),
            undo: Vec::new(),
        })
    }
}

pub(crate) struct TableDraft<R: Record> {
    pub(crate) rows: Edits<R::Key, R>,
    pub(crate) indexes: Vec<Box<dyn AnyIndexDraft<R::Key, R>>>,
    /// If the table is tracked, the keys written since they were last taken, and their rows then.
    pub(crate) unseen: BTreeMap<R::Key, Option<Row<R>>>,
    /// What would take back each step of the operations now running.
    undo: Vec<Undo<R>>,
}

enum Undo<R: Record> {
    /// The opposite edit, and whether the write made its key unseen.
    Write(Edit<R::Key, R>, bool),
    Take(R::Key, Option<Row<R>>),
}

impl<R: Record> TableDraft<R> {
    /// The edit that stores `record` at `revision`, unless it is stored already.
    pub(crate) fn plan_put(
        &self,
        base: &Table<R>,
        record: R,
        revision: Revision,
    ) -> Option<Edit<R::Key, R>> {
        let key = record.key();
        try_out_order(&key);
        let old = self.rows.over(&base.rows).get(&key).cloned();
        base.plan_replace(key, old, record, revision)
    }

    /// Makes `edit`, or refuses it whole. If it is `undoable`, `undo_one` can take it back.
    pub(crate) fn write(
        &mut self,
        base: &Table<R>,
        edit: Edit<R::Key, R>,
        undoable: bool,
        is_tracked: bool,
    ) -> Result<(), StoreError> {
        for (draft, index) in self.indexes.iter_mut().zip(&base.indexes) {
            draft.prepare(&edit);
            draft
                .check_prepared(&**index, &edit.key)
                .map_err(not_unique::<R>)?;
        }
        let was_seen = is_tracked && !self.unseen.contains_key(&edit.key);
        if was_seen {
            self.unseen.insert(edit.key.clone(), edit.old.clone());
        }
        if undoable {
            let (key, old, new) = (edit.key.clone(), edit.new.clone(), edit.old.clone());
            (self.undo).push(Undo::Write(Edit { key, old, new }, was_seen));
        }
        self.stage_prepared(base, edit);
        Ok(())
    }

    /// The row that an unseen key had. If that is `undoable`, `undo_one` makes it unseen again.
    pub(crate) fn take_unseen(&mut self, key: &R::Key, undoable: bool) -> Option<Option<Row<R>>> {
        let (key, old) = self.unseen.remove_entry(key)?;
        (self.undo).extend(undoable.then(|| Undo::Take(key, old.clone())));
        Some(old)
    }

    /// Stores or removes a row that was checked when it was first written.
    pub(crate) fn write_as_is(&mut self, base: &Table<R>, key: R::Key, new: Option<Row<R>>) {
        let old = self.rows.over(&base.rows).get(&key).cloned();
        self.write_unchecked(base, Edit { key, old, new });
    }

    fn write_unchecked(&mut self, base: &Table<R>, edit: Edit<R::Key, R>) {
        for draft in &mut self.indexes {
            draft.prepare(&edit);
        }
        self.stage_prepared(base, edit);
    }

    fn stage_prepared(&mut self, base: &Table<R>, edit: Edit<R::Key, R>) {
        for (draft, index) in self.indexes.iter_mut().zip(&base.indexes) {
            draft.stage(&**index, &edit);
        }
        self.rows.push(&base.rows, edit);
    }
}

/// A [`TableDraft`] of any record type. Each `base` is the table that it was made from.
pub(crate) trait AnyTableDraft: Any + Send + Sync {
    fn undo_one(&mut self, base: &dyn AnyTable);
    fn forget_undo(&mut self);
    /// Another draft with the same edits.
    fn copy(&self, base: &dyn AnyTable) -> Box<dyn AnyTableDraft>;
    /// Reduces the edits to their net effect, and tells whether there is any.
    fn settle(&mut self) -> bool;
    fn check_settled(&self, base: &dyn AnyTable) -> Result<(), StoreError>;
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
            Some((base, Undo::Write(edit, was_seen))) => {
                if was_seen {
                    self.unseen.remove(&edit.key);
                }
                self.write_unchecked(base, edit);
            }
            Some((_, Undo::Take(key, old))) => drop(self.unseen.insert(key, old)),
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

    fn settle(&mut self) -> bool {
        self.rows.settle();
        self.indexes.iter_mut().for_each(|index| index.settle());
        let changed = !self.rows.list().is_empty();
        if !changed {
            self.clear();
        }
        changed
    }

    fn check_settled(&self, base: &dyn AnyTable) -> Result<(), StoreError> {
        let indexes = base.typed::<R>().into_iter().flat_map(|base| &base.indexes);
        (self.indexes.iter().zip(indexes))
            .try_for_each(|(draft, base)| draft.check_settled(&**base))
            .map_err(not_unique::<R>)
    }

    fn apply(&mut self, base: &mut dyn AnyTable, reuse: Reuse) {
        if let Some(base) = (base as &mut dyn Any).downcast_mut::<Table<R>>() {
            self.rows.apply(&mut base.rows, reuse);
            for (draft, index) in self.indexes.iter_mut().zip(&mut base.indexes) {
                draft.apply(&mut **index, reuse);
            }
        }
    }

    fn clear(&mut self) {
        self.rows.clear();
        self.indexes.iter_mut().for_each(|index| index.clear());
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
