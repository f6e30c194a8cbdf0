//! Reading: the view that snapshots and transactions share.

use std::fmt;
use std::ops::{Bound, Deref, RangeBounds};
use std::sync::Arc;

use super::edits::{Entries, Layered, Tree};
use super::encoding::{EncodingError, RowReader};
use super::index_tree::IndexTree;
use super::rows::differences;
use super::table::{AnyTable, Table};
use super::{
    Difference, Draft, DynDifference, Index, Key, Position, Record, Revision, Row, Schema,
    StoreError, TableId, TableRows,
};
use crate::Error;

/// Every table at one position.
#[derive(Clone)]
pub(super) struct Tables {
    pub(super) schema: Arc<Schema>,
    pub(super) position: Position,
    pub(super) tables: Vec<Arc<dyn AnyTable>>,
}

impl Tables {
    pub(super) fn empty(schema: Arc<Schema>) -> Self {
        Self {
            tables: schema.empty.clone(),
            position: Position::default(),
            schema,
        }
    }

    #[inline]
    pub(super) fn typed<R: Record>(&self) -> Option<(TableId, &Table<R>)> {
        let id = self.schema.id::<R>()?;
        Some((id, self.any(id)?.typed()?))
    }

    #[inline]
    pub(super) fn any(&self, id: TableId) -> Option<&dyn AnyTable> {
        self.tables.get(id.0).map(|table| &**table)
    }
}

/// Everything that can be read. A [`Snapshot`] and a [`Transaction`](crate::Transaction) both
/// deref to it, so a function that takes a `&View` works on either.
///
/// A transaction's view includes its own writes. A table that was never registered reads as
/// empty, since every write to it is refused.
///
/// ```
/// use orchstate::{State, View};
///
/// fn is_untouched(view: &View) -> bool {
///     view.revision().get() == 0
/// }
///
/// let state = State::new();
/// assert!(is_untouched(&state.snapshot()));
/// assert!(state.transact(|tx| Ok(is_untouched(tx)))?);
/// # Ok::<(), orchstate::Error>(())
/// ```
pub struct View {
    pub(super) base: Arc<Tables>,
    pub(super) draft: Option<Box<Draft>>,
}

impl View {
    /// The last committed revision that this view shows.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.base.position.revision
    }

    /// The row with this key.
    #[must_use]
    #[inline]
    pub fn get<R: Record>(&self, key: &R::Key) -> Option<Row<R>> {
        self.peek(key).cloned()
    }

    /// How many rows the table has.
    #[must_use]
    pub fn count<R: Record>(&self) -> usize {
        self.layered::<R>().map_or(0, |rows| rows.len())
    }

    /// All rows of a table, in key order.
    pub fn rows<R: Record>(&self) -> impl DoubleEndedIterator<Item = &Row<R>> {
        self.range::<R>(..)
    }

    /// The rows whose keys lie in a range, in key order. A backward range is empty.
    pub fn range<R: Record>(
        &self,
        keys: impl RangeBounds<R::Key>,
    ) -> impl DoubleEndedIterator<Item = &Row<R>> {
        self.key_entries(&keys).map(|(_, row)| row)
    }

    /// The rows that an index lists under `value`, in key order.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] or [`StoreError::UnknownIndex`] if either was not declared.
    pub fn find<'a, R: Record, V: Key>(
        &'a self,
        index: Index<R, V>,
        value: &V,
    ) -> Result<impl DoubleEndedIterator<Item = &'a Row<R>> + use<'a, R, V>, Error> {
        let entries = self.index_entries(index, &(value..=value))?;
        Ok(entries.map(|(_, row)| row))
    }

    /// The rows that an index lists under a range of values, by value and then by key. A row
    /// comes once for each of its values in the range.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] or [`StoreError::UnknownIndex`] if either was not declared.
    pub fn find_range<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        values: impl RangeBounds<V>,
    ) -> Result<impl DoubleEndedIterator<Item = &Row<R>>, Error> {
        Ok(self.index_entries(index, &values)?.map(|(_, row)| row))
    }

    /// [`View::get`] without taking a handle.
    #[inline]
    pub(crate) fn peek<R: Record>(&self, key: &R::Key) -> Option<&Row<R>> {
        self.layered::<R>()?.get(key)
    }

    /// The rows whose keys start with `prefix`, where `part` picks the part that keys sort by first.
    pub(crate) fn prefixed<'a, R: Record, T: Ord>(
        &'a self,
        part: fn(&R::Key) -> &T,
        prefix: &T,
    ) -> impl DoubleEndedIterator<Item = &'a Row<R>> + use<'a, R, T> {
        let entries = (self.layered::<R>()).map(|rows| rows.range(&(prefix..=prefix), part));
        entries.unwrap_or_default().map(|(_, row)| row)
    }

    /// [`View::find`] for a built-in index, which is always declared.
    pub(crate) fn lookup<'a, R: Record, V: Key>(
        &'a self,
        index: Index<R, V>,
        value: &V,
    ) -> impl DoubleEndedIterator<Item = &'a Row<R>> + use<'a, R, V> {
        let entries = self.declared_entries(index, &(value..=value));
        entries.map(|(_, row)| row)
    }

    /// [`View::find_range`] for a built-in index, which is always declared.
    pub(crate) fn lookup_range<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        values: impl RangeBounds<V>,
    ) -> impl DoubleEndedIterator<Item = &Row<R>> {
        self.declared_entries(index, &values).map(|(_, row)| row)
    }

    /// The setting of type `T` that the state was built with.
    pub(crate) fn setting<T: Clone + Default + 'static>(&self) -> T {
        self.base.schema.setting().cloned().unwrap_or_default()
    }

    pub(crate) fn key_entries<R: Record>(
        &self,
        keys: &impl RangeBounds<R::Key>,
    ) -> Entries<'_, R::Key, R> {
        let entries = self.layered().map(|rows| rows.range(keys, |key| key));
        entries.unwrap_or_default()
    }

    pub(crate) fn declared_entries<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        values: &impl RangeBounds<V>,
    ) -> Entries<'_, (V, R::Key), R> {
        let entries = self.index_entries(index, values);
        debug_assert!(entries.is_ok(), "{index:?} of {} is undeclared", R::TABLE);
        entries.unwrap_or_default()
    }

    /// The entries of an index under one value, from a row's key on.
    pub(crate) fn value_entries<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        value: &V,
        start: Bound<&R::Key>,
    ) -> Result<Entries<'_, (V, R::Key), R>, StoreError> {
        let before_start = |(listed, key): &(V, R::Key)| {
            listed < value || (listed == value && !(start, Bound::Unbounded).contains(key))
        };
        Ok(self
            .layered_index(index)?
            .between(before_start, |(listed, _)| listed <= value))
    }

    fn index_entries<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        values: &impl RangeBounds<V>,
    ) -> Result<Entries<'_, (V, R::Key), R>, StoreError> {
        Ok(self.layered_index(index)?.range(values, |(value, _)| value))
    }

    fn layered_index<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
    ) -> Result<Layered<'_, (V, R::Key), R>, StoreError> {
        let (id, slot, tree) = self.index_tree(index)?;
        let draft = || self.draft.as_ref()?.typed(id)?.indexes.get(slot)?.typed();
        Ok(tree.under(draft()))
    }

    /// Adds the rows of one encoded section to the draft.
    pub(super) fn decode(&mut self, rows: RowReader<'_>) -> Result<(), EncodingError> {
        let schema = &self.base.schema;
        let table = schema
            .id_named(rows.table())
            .and_then(|id| schema.empty.get(id.0));
        match table.cloned() {
            Some(table) => table.decode(self, rows),
            None => Err(EncodingError::UnknownTable {
                table: rows.table().into(),
            }),
        }
    }

    /// The decoded rows as a draft that is ready to be applied.
    pub(super) fn into_checked_draft(self) -> Result<Box<Draft>, StoreError> {
        let mut draft = self.draft.unwrap_or_default();
        draft.settle();
        draft.check_settled(&self.base)?;
        Ok(draft)
    }

    pub(crate) fn table_id<R: Record>(&self) -> Result<TableId, StoreError> {
        let id = self.base.schema.id::<R>();
        id.ok_or(StoreError::UnknownTable { table: R::TABLE })
    }

    /// The table of the index with this name, its place among that table's indexes, and the index
    /// as it was declared: the caller's may have another function.
    pub(crate) fn declared_index<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
    ) -> Result<(TableId, usize, Index<R, V>), StoreError> {
        let (id, slot, tree) = self.index_tree(index)?;
        Ok((id, slot, tree.index))
    }

    fn index_tree<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
    ) -> Result<(TableId, usize, &IndexTree<R, V>), StoreError> {
        let (table, index) = (R::TABLE, index.name());
        let (id, stored) = (self.base.typed::<R>()).ok_or(StoreError::UnknownTable { table })?;
        let named = (stored.indexes.iter().enumerate()).find(|(_, tree)| tree.name() == index);
        named
            .and_then(|(slot, tree)| Some((id, slot, tree.typed()?)))
            .ok_or(StoreError::UnknownIndex { table, index })
    }

    #[inline]
    fn layered<R: Record>(&self) -> Option<Layered<'_, R::Key, R>> {
        let (id, table) = self.base.typed::<R>()?;
        Some(match self.draft.as_ref().and_then(|d| d.typed::<R>(id)) {
            Some(draft) => draft.rows.over(&table.rows),
            None => Layered::plain(&table.rows),
        })
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View")
            .field("revision", &self.revision().get())
            .finish_non_exhaustive()
    }
}

/// The whole state at one revision. It is taken in constant time, and never changes.
///
/// While one is held, a commit copies the tree nodes that it touches instead of changing them in
/// place, and rows that were replaced stay in memory. So drop a snapshot once it is read.
///
/// ```
/// use orchstate::State;
///
/// let snapshot = State::new().snapshot();
/// let revision = std::thread::spawn(move || snapshot.revision()).join().unwrap();
/// assert_eq!(revision.get(), 0);
/// ```
#[derive(Debug)]
pub struct Snapshot(View);

impl Snapshot {
    pub(super) fn new(base: Arc<Tables>) -> Self {
        Self(View { base, draft: None })
    }

    /// Where the snapshot stands in its history. A watcher can resume from here.
    #[must_use]
    pub fn position(&self) -> Position {
        self.base.position
    }

    pub(crate) fn table_rows<R: Record>(&self) -> TableRows<R> {
        TableRows(self.tree::<R>().map_or_else(Tree::new, Tree::clone))
    }

    pub(crate) fn differences<'a, R: Record>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = Difference<'a, R>> {
        differences(earlier.tree::<R>(), self.tree::<R>())
    }

    fn tree<R: Record>(&self) -> Option<&Tree<R::Key, R>> {
        self.base.typed::<R>().map(|(_, table)| &table.rows)
    }

    /// Every table, in the order of their names.
    pub(crate) fn tables(&self) -> impl Iterator<Item = TableView<'_>> {
        (self.base.tables.iter()).map(|table| TableView { table: &**table })
    }
}

impl Clone for Snapshot {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.base))
    }
}

impl Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.0
    }
}

/// One table of a snapshot, whatever its record type.
#[derive(Clone, Copy)]
pub(crate) struct TableView<'a> {
    table: &'a dyn AnyTable,
}

impl<'a> TableView<'a> {
    pub(crate) fn name(self) -> &'static str {
        self.table.name()
    }

    pub(crate) fn is_private(self) -> bool {
        self.table.is_private()
    }

    pub(crate) fn len(self) -> usize {
        self.table.len()
    }

    pub(crate) fn differences(self, earlier: &'a View) -> impl Iterator<Item = DynDifference<'a>> {
        self.table.differences(earlier)
    }
}
