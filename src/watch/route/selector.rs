//! What a watcher selects from one table, whatever its type.

use std::any::{Any, TypeId};

use std::iter;
use std::marker::PhantomData;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use super::filter::{AnyOf, Extent, Filter, WholeTable};
use crate::store::{
    DynRows, Edit, Position, Record, Revision, Row, Snapshot, StoreError, TableId, TableRows, View,
    sort_by,
};
use crate::watch::log::{Part, Parts, Recent, SegmentId, Shown};

/// The selected rows at one moment, in a form that only their selector can read.
pub(crate) type KeptRows = Box<dyn Any + Send + Sync>;

/// References to changes in the logs. They do not keep the changes alive.
pub(crate) type Backlog = Vec<(SegmentId, Shown)>;

/// Gives the parts that hold the next `n` selected rows, or as many as are left.
pub(crate) type Pager = Box<dyn FnMut(usize) -> Parts + Send + Sync>;

/// What a watcher is shown of one table.
pub(crate) trait Selector: Send + Sync {
    fn table(&self) -> TableId;
    fn name(&self) -> &'static str;
    fn record(&self) -> TypeId;
    fn describe(&self) -> String;
    /// The selector's filter, as a type-erased `Box<dyn Filter<R>>`.
    fn filter(&self) -> Box<dyn Any>;
    /// Combines several selectors of this table into one.
    fn union(&self, all: &[&Arc<dyn Selector>]) -> Result<Arc<dyn Selector>, StoreError>;
    fn routed_by(&self) -> &dyn Any;
    fn rows<'a>(&self, view: &'a View) -> DynRows<'a>;
    fn pager(self: Arc<Self>, snapshot: Snapshot) -> Pager;
    /// Adds to `found` the selected changes between `since` and `view`. `recent` holds their
    /// segments, or is `None` if the log is incomplete. Returns `None` if a needed change was
    /// evicted.
    fn backlog(
        &self,
        since: Revision,
        view: &View,
        recent: Option<Recent>,
        found: &mut Backlog,
    ) -> Option<()>;
    fn keep(&self, snapshot: &Snapshot) -> KeptRows;
    /// Adds the net changes from just before a commit to `snapshot`, as if one commit had made
    /// them. `first` describes that commit: its changes, and the rows kept just after it.
    fn net(&self, first: (&[Part], &KeptRows), snapshot: &Snapshot, parts: &mut Parts);
}

struct Typed<R, F> {
    table: TableId,
    filter: F,
    record: PhantomData<R>,
}

pub(super) fn selector<R: Record>(
    table: TableId,
    filter: impl Filter<R> + Clone,
) -> Arc<dyn Selector> {
    Arc::new(Typed {
        table,
        filter,
        record: PhantomData,
    })
}

impl<R: Record, F: Filter<R> + Clone> Selector for Typed<R, F> {
    fn table(&self) -> TableId {
        self.table
    }

    fn name(&self) -> &'static str {
        R::TABLE
    }

    fn record(&self) -> TypeId {
        TypeId::of::<R>()
    }

    fn describe(&self) -> String {
        self.filter.describe()
    }

    fn filter(&self) -> Box<dyn Any> {
        Box::new(Box::new(self.filter.clone()) as Box<dyn Filter<R>>)
    }

    fn union(&self, all: &[&Arc<dyn Selector>]) -> Result<Arc<dyn Selector>, StoreError> {
        union::<R>(self.table, all)
    }

    fn routed_by(&self) -> &dyn Any {
        self.filter.routed_by()
    }

    fn rows<'a>(&self, view: &'a View) -> DynRows<'a> {
        let rows = self.filter.rows(view, Bound::Unbounded);
        Box::new(rows.map(|(key, row)| (key as _, row as _)))
    }

    fn pager(self: Arc<Self>, snapshot: Snapshot) -> Pager {
        let mut start = Bound::Unbounded;
        let mut found = std::collections::VecDeque::<(R::Key, Row<R>)>::new();
        Box::new(move |count| {
            if found.is_empty() {
                let rows = self.filter.rows(&snapshot, start.as_ref());
                let rows = rows.take(if self.filter.sorts() {
                    usize::MAX
                } else {
                    count
                });
                found.extend(rows.map(|(key, row)| (key.clone(), row.clone())));
                if let Some((last, _)) = found.back() {
                    start = Bound::Excluded(last.clone());
                }
            }
            let added = iter::from_fn(|| found.pop_front())
                .take(count)
                .map(|(key, row)| {
                    let (position, old) = (Position::unknown(row.modified_revision()), None);
                    (
                        position,
                        Edit {
                            key,
                            old,
                            new: Some(row),
                        },
                    )
                });
            Part::outside_the_log::<R>(self.table, added).collect()
        })
    }

    fn backlog(
        &self,
        since: Revision,
        view: &View,
        mut recent: Option<Recent>,
        found: &mut Backlog,
    ) -> Option<()> {
        let mut changed_at = self.filter.changed_at(self.filter.row(view));
        while changed_at.is_none_or(|revision| revision > since) {
            let recent = recent.as_mut()?;
            if let Some(revision) = changed_at {
                recent.end_at(revision)?;
            }
            let Some(at) = recent.count.checked_sub(1) else {
                break;
            };
            let segment = recent.get(at)?;
            recent.count = at;
            let mut shown = self.filter.scan(&segment);
            if shown.slots() != 0 {
                shown =
                    shown.among(segment.slots_until(view.revision()) & !segment.slots_until(since));
            }
            let first = segment
                .typed::<R>()?
                .get(shown.slots().trailing_zeros() as usize);
            if let Some(first) = first.and_then(OnceLock::get) {
                changed_at = self.filter.changed_at(first.edit.old.as_ref());
                found.push((segment.id, shown));
            }
        }
        Some(())
    }

    fn keep(&self, snapshot: &Snapshot) -> KeptRows {
        Box::new(self.filter.narrow(snapshot.table_rows()))
    }

    fn net(&self, (first, kept): (&[Part], &KeptRows), snapshot: &Snapshot, parts: &mut Parts) {
        if let Some(earlier) = kept.downcast_ref::<TableRows<R>>() {
            parts.extend(net(self.table, &self.filter, (first, earlier), snapshot));
        }
    }
}

fn union<R: Record>(
    table: TableId,
    all: &[&Arc<dyn Selector>],
) -> Result<Arc<dyn Selector>, StoreError> {
    let filters = all
        .iter()
        .filter_map(|selector| Some(*selector.filter().downcast().ok()?));
    let filters: Vec<Box<dyn Filter<R>>> = filters.collect();
    let has = |extent| filters.iter().any(|filter| filter.extent() == extent);
    if has(Extent::Everything) {
        Ok(selector::<R>(table, WholeTable))
    } else if has(Extent::SomeChanges) {
        // A row that left the other selection would seem to be gone, though the index still lists
        // it.
        let reason = format!(
            "one follows a whole index of table {:?}, and another some of its rows",
            R::TABLE
        );
        Err(StoreError::CannotWatchTogether { reason })
    } else {
        Ok(selector(table, AnyOf::new(filters)))
    }
}

fn net<R: Record>(
    table: TableId,
    filter: &dyn Filter<R>,
    (first, earlier): (&[Part], &TableRows<R>),
    snapshot: &Snapshot,
) -> Parts {
    let later = filter.narrow(snapshot.table_rows());
    let since = later.since(earlier);
    let mut rows = Vec::from_iter(since);
    for part in first {
        let slots = part.segment.typed::<R>().map_or(&[][..], |slots| slots);
        for slot in part.slots().filter_map(|at| slots.get(at)?.get()) {
            let Edit { key, old, .. } = &slot.edit;
            rows.push((key, old.as_ref(), later.get(key)));
        }
    }
    // Where a key is listed twice, the entry that was pushed last counts.
    rows.reverse();
    sort_by(&mut rows, |a, b| a.0.cmp(b.0));
    rows.dedup_by_key(|(key, ..)| *key);
    let changes = rows.into_iter().filter_map(|(key, old, new)| {
        let sides = filter.sides((key, old, new));
        let (old, new) = (old.filter(|_| sides.old), new.filter(|_| sides.new));
        old.or(new)?;
        let (key, old, new) = (key.clone(), old.cloned(), new.cloned());
        Some((snapshot.position(), Edit { key, old, new }))
    });
    Part::outside_the_log::<R>(table, changes).collect()
}
