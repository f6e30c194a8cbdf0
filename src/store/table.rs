//! The stored form of one table, and a transaction's edits to it.

use std::any::Any;
use std::sync::Arc;

use super::edits::{Edit, Edits, Tree};
use super::encoding::{EncodingError, Packing, RowReader, RowWriter};
use super::index_tree::{AnyIndex, AnyIndexDraft};
use super::rows::differences;
use super::{DynDifference, Indexes, Record, Revision, Row, StoreError, View, try_out_order};

pub(super) struct Table<R: Record> {
    pub(super) rows: Tree<R::Key, R>,
    pub(super) indexes: Vec<Box<dyn AnyIndex<R>>>,
    packing: Option<Packing<R>>,
}

impl<R: Record> Table<R> {
    pub(super) fn new(packing: Option<Packing<R>>) -> Self {
        let mut indexes = Indexes(Vec::new());
        R::indexes(&mut indexes);
        Self {
            rows: Tree::new(),
            indexes: indexes.0,
            packing,
        }
    }

    /// The edit that stores `record` at `revision` in place of `old`, which is what the
    /// transaction reads under `key`, unless the two are equal.
    pub(super) fn plan_replace(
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
pub(super) trait AnyTable: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn is_private(&self) -> bool;
    fn index_names(&self) -> Vec<&'static str>;
    fn len(&self) -> usize;
    /// What leads here from the table with the same record type in `earlier`.
    fn differences<'a>(
        &'a self,
        earlier: &'a View,
    ) -> Box<dyn Iterator<Item = DynDifference<'a>> + Send + 'a>;
    /// A copy that shares all its tree nodes with this one.
    fn share(&self) -> Arc<dyn AnyTable>;
    fn draft(&self) -> Box<dyn AnyTableDraft>;
    /// Whether other tables' encoded rows refer to this one's.
    fn is_source(&self) -> bool;
    fn encode(&self, writer: &mut RowWriter<'_>) -> Result<(), EncodingError>;
    /// Writes decoded rows to the draft of `view` as they are. `check_settled` must follow.
    fn decode(&self, view: &mut View, reader: RowReader<'_>) -> Result<(), EncodingError>;
}

impl dyn AnyTable {
    #[inline]
    pub(super) fn typed<R: Record>(&self) -> Option<&Table<R>> {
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
        earlier: &'a View,
    ) -> Box<dyn Iterator<Item = DynDifference<'a>> + Send + 'a> {
        let earlier = earlier.base.typed::<R>().map(|(_, table)| &table.rows);
        let erase = |row: Option<&'a Row<R>>| row.map(|row| row as _);
        let differences = differences::<R>(earlier, Some(&self.rows));
        Box::new(differences.map(move |(key, old, new)| (key as _, erase(old), erase(new))))
    }

    fn share(&self) -> Arc<dyn AnyTable> {
        Arc::new(Self {
            rows: self.rows.clone(),
            indexes: self.indexes.iter().map(|index| index.share()).collect(),
            packing: self.packing,
        })
    }

    fn draft(&self) -> Box<dyn AnyTableDraft> {
        Box::new(TableDraft::<R> {
            rows: Edits::new(),
            indexes: self.indexes.iter().map(|index| index.draft()).collect(),
            undo: Vec::new(),
            packing: self.packing,
        })
    }

    fn is_source(&self) -> bool {
        self.packing.is_some_and(|packing| packing.is_source)
    }

    fn encode(&self, writer: &mut RowWriter<'_>) -> Result<(), EncodingError> {
        let rows = self.rows.iter().map(|(key, row)| (key, Some(row)));
        writer.table(rows, self.packing)
    }

    fn decode(&self, view: &mut View, reader: RowReader<'_>) -> Result<(), EncodingError> {
        reader.for_each::<R>(|key, mut row| {
            if let Some((packing, row)) = self.packing.zip(row.as_mut()) {
                let undecodable = |reason: &str| EncodingError::UndecodableRow {
                    table: R::TABLE,
                    key: format!("{key:?}"),
                    reason: reason.into(),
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

pub(super) struct TableDraft<R: Record> {
    pub(super) rows: Edits<R::Key, R>,
    pub(super) indexes: Vec<Box<dyn AnyIndexDraft<R>>>,
    /// The edits that would take back each write of the operations now running.
    undo: Vec<Edit<R::Key, R>>,
    packing: Option<Packing<R>>,
}

impl<R: Record> TableDraft<R> {
    /// The edit that stores `record` at `revision`, unless it is stored already.
    pub(super) fn plan_put(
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
    pub(super) fn write(
        &mut self,
        base: &Table<R>,
        edit: Edit<R::Key, R>,
        undoable: bool,
    ) -> Result<(), StoreError> {
        for (draft, index) in self.indexes.iter_mut().zip(&base.indexes) {
            draft.prepare(&edit);
            draft.check_prepared(&**index, &edit.key)?;
        }
        if undoable {
            let (key, old, new) = (edit.key.clone(), edit.new.clone(), edit.old.clone());
            self.undo.push(Edit { key, old, new });
        }
        self.stage_prepared(base, edit);
        Ok(())
    }

    /// Stores or removes a row that was checked when it was first written.
    pub(super) fn write_as_is(&mut self, base: &Table<R>, key: R::Key, new: Option<Row<R>>) {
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
pub(super) trait AnyTableDraft: Any + Send + Sync {
    fn undo_one(&mut self, base: &dyn AnyTable);
    fn forget_undo(&mut self);
    /// Another draft with the same edits.
    fn copy(&self, base: &dyn AnyTable) -> Box<dyn AnyTableDraft>;
    /// Reduces the edits to their net effect, and tells whether there is any.
    fn settle(&mut self) -> bool;
    fn check_settled(&self, base: &dyn AnyTable) -> Result<(), StoreError>;
    fn encode(&self, writer: &mut RowWriter<'_>) -> Result<(), EncodingError>;
    fn apply(&mut self, base: &mut dyn AnyTable);
    fn clear(&mut self);
}

impl dyn AnyTableDraft {
    pub(super) fn typed<R: Record>(&self) -> Option<&TableDraft<R>> {
        (self as &dyn Any).downcast_ref()
    }

    pub(super) fn typed_mut<R: Record>(&mut self) -> Option<&mut TableDraft<R>> {
        (self as &mut dyn Any).downcast_mut()
    }
}

impl<R: Record> AnyTableDraft for TableDraft<R> {
    fn undo_one(&mut self, base: &dyn AnyTable) {
        if let Some((base, edit)) = base.typed().zip(self.undo.pop()) {
            self.write_unchecked(base, edit);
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
    }

    fn encode(&self, writer: &mut RowWriter<'_>) -> Result<(), EncodingError> {
        let rows = (self.rows.list().iter()).map(|edit| (&edit.key, edit.new.as_ref()));
        writer.table(rows, self.packing)
    }

    fn apply(&mut self, base: &mut dyn AnyTable) {
        if let Some(base) = (base as &mut dyn Any).downcast_mut::<Table<R>>() {
            self.rows.apply(&mut base.rows);
            for (draft, index) in self.indexes.iter_mut().zip(&mut base.indexes) {
                draft.apply(&mut **index);
            }
        }
    }

    fn clear(&mut self) {
        self.rows.clear();
        self.indexes.iter_mut().for_each(|index| index.clear());
    }
}

/// Drafts are reused, so one huge operation must not leave a huge buffer behind.
pub(super) const KEPT_UNDO_CAPACITY: usize = 256;
