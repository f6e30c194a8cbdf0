//! Reading: the view that snapshots and transactions share.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, OnceLock};

use super::migrating::RunningMigration;
use super::{Draft, Revision, Tables};
use crate::store::table::{IndexTree, Layered, Reuse};
use crate::store::{
    AsKey, Audit, Composite, Entries, Index, Key, Record, Row, StoreError, TableId,
};

/// An index, with its table and its place among that table's indexes.
type PlacedIndex<'a, R, V> = (TableId, usize, &'a IndexTree<<R as Record>::Key, R, V>);

/// Read access to a state. A [`Snapshot`](crate::Snapshot) and a
/// [`Transaction`](crate::Transaction) both deref to a view, so a function that takes a `&View`
/// works on either.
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
///
/// # Methods by subject
///
/// - **Your own tables:**
///   [rows: by index](#rows-by-index),
///   [rows: by key](#rows-by-key),
///   [migrations](#migrations),
///   [diagnostics: blockers](#diagnostics-blockers),
///   [diagnostics: invariants](#diagnostics-invariants)
/// - **Work and time:**
///   [queues](#queues),
///   [deadlines](#deadlines),
///   [time](#time)
/// - **Machines:**
///   [machines](#machines),
///   [agents](#machines-agents),
///   [reconciling](#machines-reconciling),
///   [tags](#machines-tags)
/// - **Applications:**
///   [applications](#applications),
///   [statuses](#applications-statuses),
///   [units](#units),
///   [leadership: leader settings](#leadership-leader-settings),
///   [leadership: leases](#leadership-leases),
///   [relations](#relations),
///   [relations: joined units](#relations-joined-units),
///   [relations: scopes](#relations-scopes),
///   [relations: settings](#relations-settings),
///   [model: constraints](#model-constraints),
///   [model: status](#model-status),
///   [model: update-status](#model-update-status)
/// - **Charms:**
///   [charms](#charms),
///   [options](#charms-options),
///   [bundles](#bundles)
/// - **Hooks:**
///   [custom hooks](#hooks-custom-hooks),
///   [in flight and failed](#hooks-in-flight-and-failed),
///   [what is due](#hooks-what-is-due),
///   [tasks](#tasks),
///   [secrets](#secrets)
/// - **Stacks:**
///   [finding and listing](#stacks-finding-and-listing),
///   [outputs, templates and values](#stacks-outputs-templates-and-values),
///   [resources](#stacks-resources),
///   [state and events](#stacks-state-and-events),
///   [withheld reasons](#stacks-withheld-reasons),
///   [actions: listing](#actions-listing),
///   [previews: stacks](#previews-stacks)
pub struct View {
    pub(in crate::store) base: Arc<Tables>,
    pub(in crate::store) draft: Option<Box<Draft>>,
    /// The cached result of [`View::converted`].
    pub(super) converted: OnceLock<Box<View>>,
    /// Present while a migration runs.
    pub(super) migration: Option<Box<RunningMigration>>,
}

/// # Rows: by key
impl View {
    pub(in crate::store) fn new(base: Arc<Tables>, draft: Option<Box<Draft>>) -> Self {
        let converted = OnceLock::new();
        Self {
            base,
            draft,
            converted,
            migration: None,
        }
    }

    /// The last committed revision that this view shows.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.base.position.revision
    }

    /// The row with this key.
    #[must_use]
    #[inline]
    pub fn get<R: Record>(&self, key: impl AsKey<R::Key>) -> Option<Row<R>> {
        self.peek(&*key.as_key()).cloned()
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

    /// The rows whose keys are tuples that start with `first`, in key order.
    pub fn range_prefix<R: Record<Key: Composite>>(
        &self,
        first: impl AsKey<<R::Key as Composite>::First>,
    ) -> impl DoubleEndedIterator<Item = &Row<R>> {
        self.prefixed(R::Key::first, &first.as_key())
    }

    /// Like [`View::get`], but borrows the row instead of cloning its handle.
    #[inline]
    pub(crate) fn peek<R: Record>(&self, key: &R::Key) -> Option<&Row<R>> {
        self.layered::<R>()?.get(key)
    }

    /// The rows whose keys start with `prefix`, where `part` picks the part that keys sort by
    /// first.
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

    /// The last row of a built-in index whose value satisfies `is_early`. The predicate must be
    /// true for a prefix of the values, and false for the rest.
    #[cfg(feature = "stack")]
    pub(crate) fn last_where<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        is_early: impl Fn(&V) -> bool,
    ) -> Option<&Row<R>> {
        let entries = self.layered_index(index).ok()?;
        let mut early = entries.between(|_| false, |(value, _)| is_early(value));
        early.next_back().map(|(_, row)| row)
    }

    /// The setting of type `T` that the state was built with.
    pub(crate) fn setting<T: Clone + Default + 'static>(&self) -> T {
        self.setting_ref().cloned().unwrap_or_default()
    }

    pub(crate) fn setting_ref<T: 'static>(&self) -> Option<&T> {
        self.base.schema.setting()
    }

    pub(crate) fn key_entries<R: Record>(
        &self,
        keys: &impl RangeBounds<R::Key>,
    ) -> Entries<'_, R::Key, R> {
        let entries = self.layered().map(|rows| rows.range(keys, |key| key));
        entries.unwrap_or_default()
    }

    #[inline]
    pub(crate) fn declared_entries<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        values: &impl RangeBounds<V>,
    ) -> Entries<'_, (V, R::Key), R> {
        let layered = self.layered_index(index);
        debug_assert!(
            layered.is_ok() || self.base.schema.is_partial,
            "{index:?} of {} is undeclared",
            R::TABLE
        );
        layered.map_or_else(
            |_| Entries::default(),
            |tree| tree.range(values, |(value, _)| value),
        )
    }

    /// The entries that an index lists under one value, starting at the row key `start`.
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

    /// The entries of an index for which `part` of the value lies in a range.
    #[inline]
    pub(crate) fn index_entries<R: Record, V: Key, T: Ord>(
        &self,
        index: Index<R, V>,
        part: impl Fn(&V) -> &T,
        range: &impl RangeBounds<T>,
    ) -> Result<Entries<'_, (V, R::Key), R>, StoreError> {
        Ok((self.layered_index(index)?).range(range, |(value, _)| part(value)))
    }

    #[inline]
    fn layered_index<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
    ) -> Result<Layered<'_, (V, R::Key), R>, StoreError> {
        let (id, slot, tree) = self.index_tree(index)?;
        let draft = || self.draft.as_ref()?.typed(id)?.index(slot);
        Ok(tree.under(draft()))
    }

    /// Checks each table against its indexes, as a commit of this view would leave them.
    pub(crate) fn audit_tables(&self, audit: &mut Audit) {
        let (mut tables, mut revision) = (Tables::clone(&self.base), self.revision());
        if let Some(mut draft) = self.draft.as_ref().map(|draft| draft.copy(&self.base)) {
            draft.compact();
            draft.apply(&mut tables, Reuse::No);
            revision = revision.next();
        }
        (tables.tables.iter()).for_each(|table| table.audit(revision, audit));
    }

    /// The decoded rows as a draft that is ready to be applied.
    pub(in crate::store) fn into_checked_draft(self) -> Result<Box<Draft>, StoreError> {
        let mut draft = self.draft.unwrap_or_default();
        draft.compact();
        draft.check_unique(&self.base)?;
        Ok(draft)
    }

    pub(crate) fn table_id<R: Record>(&self) -> Result<TableId, StoreError> {
        let id = self.base.schema.id::<R>();
        id.ok_or(StoreError::UnknownTable { table: R::TABLE })
    }

    /// Returns the index's table, its slot in that table, and the index as it was declared. Indexes
    /// are matched by name, so the caller's copy may have a different function.
    pub(crate) fn declared_index<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
    ) -> Result<(TableId, usize, Index<R, V>), StoreError> {
        let (id, slot, tree) = self.index_tree(index)?;
        Ok((id, slot, tree.index))
    }

    #[inline]
    fn index_tree<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
    ) -> Result<PlacedIndex<'_, R, V>, StoreError> {
        let (table, index) = (R::TABLE, index.name());
        let Some((id, stored)) = self.base.typed::<R>() else {
            return Err(StoreError::UnknownTable { table });
        };
        self.note_read::<R>();
        let Some((slot, tree)) = stored.index(index) else {
            return Err(StoreError::UnknownIndex { table, index });
        };
        Ok((id, slot, tree))
    }

    #[inline]
    fn layered<R: Record>(&self) -> Option<Layered<'_, R::Key, R>> {
        self.note_read::<R>();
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
