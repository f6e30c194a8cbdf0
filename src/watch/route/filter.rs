//! The ways to select from a table.

use std::any::Any;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, OnceLock};

use crate::store::{Difference, Index, Key, Record, Revision, Row, TableRows, View, sort_by};
use crate::watch::log::{Segment, Shown, Sides, Slot};

pub(super) type SelectedRows<'a, R> =
    Box<dyn Iterator<Item = (&'a <R as Record>::Key, &'a Row<R>)> + Send + 'a>;

type Filters<R> = [Box<dyn Filter<R>>];

/// Picks some of one table's rows and changes.
pub(super) trait Filter<R: Record>: Send + Sync + 'static {
    /// Describes the filter, in text that is the same in every process.
    fn describe(&self) -> String;

    fn extent(&self) -> Extent {
        Extent::SomeRows
    }

    /// Whether [`rows`](Self::rows) must collect and sort all the rows before it yields the first.
    fn sorts(&self) -> bool {
        false
    }

    /// The key or index value that distinguishes this filter's topic from others with the same
    /// source.
    fn routed_by(&self) -> &dyn Any {
        &()
    }

    /// The selected rows whose keys come after `start`, in key order.
    fn rows<'a>(&self, view: &'a View, start: Bound<&R::Key>) -> SelectedRows<'a, R>;

    fn sides(&self, difference: Difference<'_, R>) -> Sides;

    /// The name of the filter's index, or `None` for a key. Filters with the same name are of one
    /// kind.
    fn kind(&self) -> Option<&'static str> {
        None
    }

    /// Orders this filter against another of the same kind.
    fn compare(&self, _: &dyn Filter<R>) -> Ordering {
        Ordering::Equal
    }

    /// The sides of a change that any of `filters` shows. The filters must be sorted, and of this
    /// filter's kind.
    fn sides_of_any(&self, filters: &Filters<R>, difference: Difference<'_, R>) -> Sides {
        let sides = filters.iter().map(|filter| filter.sides(difference));
        sides.fold(Sides::default(), Sides::or)
    }

    /// The changes in a segment that the filter shows.
    fn scan(&self, segment: &Segment) -> Shown {
        scan_each(self, segment)
    }

    /// The revision of the selection's last change, if the given row is enough to determine it.
    fn changed_at(&self, _: Option<&Row<R>>) -> Option<Revision> {
        None
    }

    /// The selected row, if the filter selects a single key.
    fn row<'a>(&self, _: &'a View) -> Option<&'a Row<R>> {
        None
    }

    /// Drops the rows that the filter can never show, if doing so is cheap.
    fn narrow(&self, rows: TableRows<R>) -> TableRows<R> {
        rows
    }
}

/// How much of its table a filter shows.
#[derive(PartialEq)]
pub(super) enum Extent {
    Everything,
    /// Every change to the selected rows.
    SomeRows,
    /// Only some of the changes to the selected rows.
    SomeChanges,
}

#[derive(Clone)]
pub(super) struct WholeTable;

impl<R: Record> Filter<R> for WholeTable {
    fn describe(&self) -> String {
        String::new()
    }

    fn extent(&self) -> Extent {
        Extent::Everything
    }

    fn rows<'a>(&self, view: &'a View, start: Bound<&R::Key>) -> SelectedRows<'a, R> {
        Box::new(view.key_entries::<R>(&(start, Bound::Unbounded)))
    }

    fn sides(&self, _: Difference<'_, R>) -> Sides {
        Sides::BOTH
    }

    fn scan(&self, _: &Segment) -> Shown {
        Shown::ALL
    }
}

#[derive(Clone)]
pub(super) struct OneKey<K>(pub(super) K);

impl<R: Record> Filter<R> for OneKey<R::Key> {
    fn describe(&self) -> String {
        format!("key {:?}", self.0)
    }

    fn routed_by(&self) -> &dyn Any {
        &self.0
    }

    fn rows<'a>(&self, view: &'a View, start: Bound<&R::Key>) -> SelectedRows<'a, R> {
        let own = view.key_entries::<R>(&(&self.0..=&self.0));
        let is_due = (start, Bound::Unbounded).contains(&self.0);
        Box::new(own.filter(move |_| is_due))
    }

    fn sides(&self, (key, ..): Difference<'_, R>) -> Sides {
        let (old, new) = (*key == self.0, *key == self.0);
        Sides { old, new }
    }

    fn compare(&self, other: &dyn Filter<R>) -> Ordering {
        Some(&self.0).cmp(&other.routed_by().downcast_ref())
    }

    fn sides_of_any(&self, filters: &Filters<R>, (key, ..): Difference<'_, R>) -> Sides {
        let is_shown = is_among(filters, key);
        Sides {
            old: is_shown,
            new: is_shown,
        }
    }

    fn scan(&self, segment: &Segment) -> Shown {
        let list = |slot: &Slot<R>| vec![(slot.edit.key.clone(), Sides::BOTH)];
        look_up(segment, "", &self.0, list).unwrap_or_else(|| scan_each::<R>(self, segment))
    }

    fn changed_at(&self, row: Option<&Row<R>>) -> Option<Revision> {
        row.map(Row::modified_revision)
    }

    fn row<'a>(&self, view: &'a View) -> Option<&'a Row<R>> {
        view.peek(&self.0)
    }

    fn narrow(&self, rows: TableRows<R>) -> TableRows<R> {
        rows.only(&self.0)
    }
}

pub(super) struct OneValue<R, V>(pub(super) Index<R, V>, pub(super) V);

impl<R, V: Clone> Clone for OneValue<R, V> {
    fn clone(&self) -> Self {
        Self(self.0, self.1.clone())
    }
}

impl<R: Record, V: Key> Filter<R> for OneValue<R, V> {
    fn describe(&self) -> String {
        format!("value {:?} {:?}", self.0.name(), self.1)
    }

    fn routed_by(&self) -> &dyn Any {
        &self.1
    }

    fn rows<'a>(&self, view: &'a View, start: Bound<&R::Key>) -> SelectedRows<'a, R> {
        let entries = view
            .value_entries(self.0, &self.1, start)
            .unwrap_or_default();
        Box::new(entries.map(|((_, key), row)| (key, row)))
    }

    fn sides(&self, (_, old, new): Difference<'_, R>) -> Sides {
        let [old, new] = [old, new].map(|row| row.is_some_and(|row| self.0.lists(row, &self.1)));
        Sides { old, new }
    }

    fn kind(&self) -> Option<&'static str> {
        Some(self.0.name())
    }

    fn compare(&self, other: &dyn Filter<R>) -> Ordering {
        Some(&self.1).cmp(&other.routed_by().downcast_ref())
    }

    fn sides_of_any(&self, filters: &Filters<R>, (_, old, new): Difference<'_, R>) -> Sides {
        let is_shown = |row| {
            values(self.0, row)
                .iter()
                .any(|value| is_among(filters, value))
        };
        let [old, new] = [old, new].map(is_shown);
        Sides { old, new }
    }

    fn scan(&self, segment: &Segment) -> Shown {
        let list = |Slot { edit, .. }: &Slot<R>| {
            let listed = |row: &Option<Row<R>>, old| {
                let sides = Sides { old, new: !old };
                values(self.0, row.as_ref())
                    .into_iter()
                    .map(move |value| (value, sides))
            };
            listed(&edit.old, true)
                .chain(listed(&edit.new, false))
                .collect()
        };
        look_up(segment, self.0.name(), &self.1, list).unwrap_or_else(|| scan_each(self, segment))
    }
}

/// Selects the rows of an index, and only the changes to their indexed values.
pub(super) struct WholeIndex<R, V>(pub(super) Index<R, V>);

impl<R, V> Clone for WholeIndex<R, V> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<R: Record, V: Key> Filter<R> for WholeIndex<R, V> {
    fn describe(&self) -> String {
        format!("index {:?}", self.0.name())
    }

    fn extent(&self) -> Extent {
        Extent::SomeChanges
    }

    fn sorts(&self) -> bool {
        true
    }

    fn rows<'a>(&self, view: &'a View, start: Bound<&R::Key>) -> SelectedRows<'a, R> {
        // The index may leave out most of the table, so start from it and restore key order.
        let entries = view.declared_entries(self.0, &..);
        let rows = entries.map(|((_, key), row)| (key, row));
        in_key_order(rows.filter(|(key, _)| (start, Bound::Unbounded).contains(*key)))
    }

    fn sides(&self, (_, old, new): Difference<'_, R>) -> Sides {
        let (before, after) = (values(self.0, old), values(self.0, new));
        let differs =
            before != after || old.map(Row::created_revision) != new.map(Row::created_revision);
        Sides {
            old: differs && !before.is_empty(),
            new: differs && !after.is_empty(),
        }
    }

    fn scan(&self, segment: &Segment) -> Shown {
        let list = |Slot { edit, .. }: &Slot<R>| {
            vec![(
                Listed,
                self.sides((&edit.key, edit.old.as_ref(), edit.new.as_ref())),
            )]
        };
        look_up(segment, self.0.name(), &Listed, list).unwrap_or_else(|| scan_each(self, segment))
    }
}

/// The rows that any of several keys and index values select. It has one ordered list for each kind
/// of filter.
pub(super) struct AnyOf<R>(Arc<[Box<Filters<R>>]>);

impl<R: Record> AnyOf<R> {
    /// With at most this many filters, looking each filter up in a segment is faster than testing
    /// each change.
    const FEW: usize = 32;

    pub(super) fn new(mut filters: Vec<Box<dyn Filter<R>>>) -> Self {
        sort_by(&mut filters, |a, b| {
            a.kind().cmp(&b.kind()).then_with(|| a.compare(&**b))
        });
        let mut kinds = Vec::new();
        while let Some(last) = filters.last() {
            let first = filters.partition_point(|filter| filter.kind() < last.kind());
            kinds.push(filters.split_off(first).into_boxed_slice());
        }
        Self(kinds.into())
    }

    fn filters(&self) -> impl Iterator<Item = &dyn Filter<R>> {
        self.0.iter().flatten().map(|filter| &**filter)
    }
}

impl<R> Clone for AnyOf<R> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<R: Record> Filter<R> for AnyOf<R> {
    fn describe(&self) -> String {
        let mut parts = Vec::from_iter(self.filters().map(|filter| filter.describe()));
        parts.sort_unstable();
        format!("{parts:?}")
    }

    fn sorts(&self) -> bool {
        true
    }

    fn rows<'a>(&self, view: &'a View, start: Bound<&R::Key>) -> SelectedRows<'a, R> {
        in_key_order(self.filters().flat_map(|filter| filter.rows(view, start)))
    }

    fn sides(&self, difference: Difference<'_, R>) -> Sides {
        let kinds = self.0.iter();
        let sides = kinds.filter_map(|kind| Some(kind.first()?.sides_of_any(kind, difference)));
        sides.fold(Sides::default(), Sides::or)
    }

    fn scan(&self, segment: &Segment) -> Shown {
        if self.0.iter().map(|kind| kind.len()).sum::<usize>() > Self::FEW {
            return scan_each(self, segment);
        }
        Shown((self.filters()).fold(0, |shown, filter| shown | filter.scan(segment).0))
    }
}

/// Whether any of `filters` selects `value`. The filters must be sorted, and of one kind.
fn is_among<R: Record, T: Key>(filters: &Filters<R>, value: &T) -> bool {
    let found =
        filters.binary_search_by(|filter| filter.routed_by().downcast_ref().cmp(&Some(value)));
    found.is_ok()
}

fn in_key_order<'a, R: Record>(
    rows: impl Iterator<Item = (&'a R::Key, &'a Row<R>)>,
) -> SelectedRows<'a, R> {
    let mut rows = Vec::from_iter(rows);
    sort_by(&mut rows, |a, b| a.0.cmp(b.0));
    rows.dedup_by_key(|(key, _)| *key);
    Box::new(rows.into_iter())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed;

fn values<R: Record, V: Key>(index: Index<R, V>, row: Option<&Row<R>>) -> Vec<V> {
    let mut values = Vec::new();
    index.extract(row.map(|row| &**row), &mut values);
    values
}

fn filled<R: Record>(segment: &Segment) -> impl Iterator<Item = (usize, &Slot<R>)> {
    let slots = segment.typed().into_iter().flatten();
    slots.map_while(OnceLock::get).enumerate()
}

fn scan_each<R: Record>(filter: &(impl Filter<R> + ?Sized), segment: &Segment) -> Shown {
    let mut shown = Shown::default();
    for (at, Slot { edit, .. }) in filled::<R>(segment) {
        shown.add(
            at,
            filter.sides((&edit.key, edit.old.as_ref(), edit.new.as_ref())),
        );
    }
    shown
}

/// Looks `value` up in a segment, or returns `None` if the segment is still being filled. The first
/// caller indexes the segment by the values that `list` returns, and later callers reuse that
/// index.
fn look_up<R: Record, T: Ord + Send + Sync + 'static>(
    segment: &Segment,
    name: &'static str,
    value: &T,
    list: impl Fn(&Slot<R>) -> Vec<(T, Sides)>,
) -> Option<Shown> {
    let sort = || {
        let mut sorted = BTreeMap::<T, Shown>::new();
        for (at, slot) in filled(segment) {
            for (value, sides) in list(slot) {
                sorted.entry(value).or_default().add(at, sides);
            }
        }
        sorted
    };
    let sorted = segment
        .is_closed()
        .then(|| segment.memo.get_or_compute(name, sort))??;
    Some(sorted.get(value).copied().unwrap_or_default())
}
