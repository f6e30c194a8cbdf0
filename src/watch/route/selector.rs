//! A watcher's selection, whatever the types of its tables.

use std::any::Any;
use std::iter;
use std::marker::PhantomData;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::filter::Filter;
use crate::store::{
    DynRows, Edit, Position, Record, Revision, Row, Snapshot, TableId, TableRows, View,
};
use crate::watch::log::{Part, Parts, Recent, SegmentId, Shown};

/// One selector for each table, in the order of the tables.
pub(crate) type Selection = SmallVec<[Arc<dyn Selector>; 1]>;

/// The selected rows at one moment, in a form that only their selector knows.
pub(crate) type Kept = Box<dyn Any + Send + Sync>;

/// Changes in the logs, which it does not keep alive.
pub(crate) type Backlog = Vec<(SegmentId, Shown)>;

/// Gives the parts that hold the next `n` selected rows, or as many as are left.
pub(crate) type Pager = Box<dyn FnMut(usize) -> Parts + Send + Sync>;

/// What a watcher is shown of one table.
pub(crate) trait Selector: Send + Sync {
    fn table(&self) -> TableId;
    fn name(&self) -> &'static str;
    fn routed_by(&self) -> &dyn Any;
    fn rows<'a>(&self, view: &'a View) -> DynRows<'a>;
    fn pager(self: Arc<Self>, snapshot: Snapshot) -> Pager;
    /// Adds what it shows of the changes that lead from `since` to `view`, which are in `recent`
    /// if the log has them all. It fails if one that it needs has left.
    fn backlog(
        &self,
        since: Revision,
        view: &View,
        recent: Option<Recent>,
        found: &mut Backlog,
    ) -> Option<()>;
    fn keep(&self, snapshot: &Snapshot) -> Kept;
    /// Adds what leads from `earlier` to `later`, as if one commit had reached `position` by it.
    fn net(&self, earlier: &Kept, later: &Kept, position: Position, parts: &mut Parts);
}

struct Typed<R, F> {
    table: TableId,
    filter: F,
    record: PhantomData<R>,
}

pub(super) fn selector<R: Record>(table: TableId, filter: impl Filter<R>) -> Arc<dyn Selector> {
    Arc::new(Typed {
        table,
        filter,
        record: PhantomData,
    })
}

impl<R: Record, F: Filter<R>> Selector for Typed<R, F> {
    fn table(&self) -> TableId {
        self.table
    }

    fn name(&self) -> &'static str {
        R::TABLE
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
                let rows = rows.take(if F::SORTS { usize::MAX } else { count });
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

    fn keep(&self, snapshot: &Snapshot) -> Kept {
        Box::new(self.filter.narrow(snapshot.table_rows()))
    }

    fn net(&self, earlier: &Kept, later: &Kept, position: Position, parts: &mut Parts) {
        let [Some(earlier), Some(later)] =
            [earlier, later].map(|kept| kept.downcast_ref::<TableRows<R>>())
        else {
            return;
        };
        let changes = later
            .since(earlier)
            .filter_map(|difference @ (key, old, new)| {
                let sides = self.filter.sides(difference);
                let (old, new) = (old.filter(|_| sides.old), new.filter(|_| sides.new));
                old.or(new)?;
                let (key, old, new) = (key.clone(), old.cloned(), new.cloned());
                Some((position, Edit { key, old, new }))
            });
        parts.extend(Part::outside_the_log::<R>(self.table, changes));
    }
}
