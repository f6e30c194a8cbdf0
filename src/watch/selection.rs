//! What a watcher follows, seen from both sides: which commits touch it, and which of their rows
//! it shows.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::directory;
use super::routes::{Source, Touched};
use crate::store::{
    Batch, Draft, DynRow, DynRows, Index, Key, Record, Row, Snapshot, StoreError, TableId, View,
};

/// Slots of a page, as a run or picked one by one. One of the two is empty.
pub(super) type Candidates<'a> = (Range<usize>, &'a [usize]);

/// The rows that a watcher is shown.
#[derive(Clone, Default)]
pub(super) enum Selection {
    #[default]
    Nothing,
    PublicTables,
    Table(TableId),
    Filtered(TableId, Arc<dyn Filter>),
}

impl Selection {
    #[inline]
    pub(super) fn includes(&self, table: TableId, private: bool) -> bool {
        match self {
            Self::Nothing => false,
            Self::PublicTables => !private,
            Self::Table(selected) | Self::Filtered(selected, _) => *selected == table,
        }
    }

    /// The slots of a batch that it may show, unless it shows nothing of that table.
    pub(super) fn candidates<'a>(&self, batch: &'a Batch) -> Option<Candidates<'a>> {
        let all = || (batch.slots.clone(), &[][..]);
        (self.includes(batch.table, batch.page.is_private())).then(|| {
            self.filter()
                .map_or_else(all, |filter| filter.candidates(batch))
        })
    }

    /// A candidate's old and new row as far as they are shown, unless neither is.
    pub(super) fn sides<'a, T: ?Sized>(
        &self,
        old: Option<&'a T>,
        new: Option<&'a T>,
        erase: impl Fn(&'a T) -> &'a dyn DynRow,
    ) -> Option<(Option<&'a T>, Option<&'a T>)> {
        let Some(filter) = self.filter() else {
            return Some((old, new));
        };
        let (shows_old, shows_new) = filter.shows(old.map(&erase), new.map(&erase));
        let (old, new) = (old.filter(|_| shows_old), new.filter(|_| shows_new));
        (old.is_some() || new.is_some()).then_some((old, new))
    }

    #[inline]
    pub(super) fn filter(&self) -> Option<&dyn Filter> {
        match self {
            Self::Filtered(_, filter) => Some(&**filter),
            _ => None,
        }
    }

    /// The value that tells its topic from the others of its source.
    pub(super) fn routed_by(&self) -> &dyn Any {
        self.filter().map_or(&(), Filter::routed_by)
    }
}

/// Picks some of one table's rows and edits.
pub(super) trait Filter: Send + Sync {
    fn routed_by(&self) -> &dyn Any;

    fn rows<'a>(&self, view: &'a View) -> DynRows<'a>;

    /// The slots of a batch that are worth asking about.
    fn candidates<'a>(&self, batch: &'a Batch) -> Candidates<'a> {
        (batch.slots.clone(), &[])
    }

    /// Whether an edit's old row is shown, and whether its new one is.
    fn shows(&self, old: Option<&dyn DynRow>, new: Option<&dyn DynRow>) -> (bool, bool);
}

/// A selection, with what it takes to route commits to it.
pub(crate) struct Subscription<T> {
    pub(super) source: Source,
    pub(super) selection: Selection,
    pub(super) value: T,
    pub(super) touched: Touched<T>,
}

impl Subscription<()> {
    /// Every commit, but none of their rows.
    pub(crate) fn commits() -> Self {
        Self::when(Source::Commits, Selection::Nothing, |_| true)
    }

    pub(crate) fn public_tables(snapshot: &Snapshot) -> Self {
        let public = snapshot.tables().filter(|table| !table.is_private());
        let public: Vec<_> = public.map(|table| table.id).collect();
        Self::when(
            Source::PublicTables,
            Selection::PublicTables,
            move |draft| draft.changed().iter().any(|table| public.contains(table)),
        )
    }

    pub(crate) fn table<R: Record>(view: &View) -> Result<Self, StoreError> {
        let table = view.table_id::<R>()?;
        let changes = move |draft: &Draft| draft.changed().contains(&table);
        Ok(Self::when(
            Source::Table(table),
            Selection::Table(table),
            changes,
        ))
    }

    pub(crate) fn index<R: Record, V: Key>(
        view: &View,
        index: Index<R, V>,
    ) -> Result<Self, StoreError> {
        let (table, slot, index) = view.declared_index(index)?;
        let selection = Selection::Filtered(table, Arc::new(WholeIndex(index)));
        Ok(Self::when(
            Source::Index(table, slot),
            selection,
            move |draft| {
                let edits = draft.index_edits::<R, V>(table, slot);
                edits.iter().any(|edit| !edit.is_update())
            },
        ))
    }

    fn when(
        source: Source,
        selection: Selection,
        touches: impl Fn(&Draft) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            source,
            selection,
            value: (),
            touched: Box::new(move |draft, visit| {
                if touches(draft) {
                    visit(&());
                }
            }),
        }
    }
}

impl<T: Key> Subscription<T> {
    pub(crate) fn key<R: Record<Key = T>>(view: &View, key: T) -> Result<Self, StoreError> {
        let table = view.table_id::<R>()?;
        Ok(Self {
            source: Source::Keys(table),
            selection: Selection::Filtered(table, Arc::new(OneKey::<R>(key.clone()))),
            value: key,
            touched: Box::new(move |draft, visit| {
                let edits = draft.row_edits::<R>(table);
                edits.iter().for_each(|edit| visit(&edit.key));
            }),
        })
    }

    pub(crate) fn value<R: Record>(
        view: &View,
        index: Index<R, T>,
        value: T,
    ) -> Result<Self, StoreError> {
        let (table, slot, index) = view.declared_index(index)?;
        Ok(Self {
            source: Source::Values(table, slot),
            selection: Selection::Filtered(table, Arc::new(OneValue(index, value.clone()))),
            value,
            touched: Box::new(move |draft, visit| {
                let edits = draft.index_edits::<R, T>(table, slot);
                let runs = edits.chunk_by(|a, b| a.key.0 == b.key.0);
                runs.filter_map(<[_]>::first)
                    .for_each(|edit| visit(&edit.key.0));
            }),
        })
    }
}

struct OneKey<R: Record>(R::Key);

impl<R: Record> Filter for OneKey<R> {
    fn routed_by(&self) -> &dyn Any {
        &self.0
    }

    fn rows<'a>(&self, view: &'a View) -> DynRows<'a> {
        let entries = view.key_entries::<R>(&(&self.0..=&self.0));
        Box::new(entries.map(|(key, row)| (key as _, row as _)))
    }

    fn candidates<'a>(&self, batch: &'a Batch) -> Candidates<'a> {
        let page = batch.page.typed::<R>().unwrap_or_default();
        let slots = page.get(batch.slots.clone()).unwrap_or_default();
        let found = slots.binary_search_by_key(&Some(&self.0), |slot| Some(&slot.get()?.1.key));
        let slot = found.map(|at| batch.slots.start + at);
        (slot.map_or(0..0, |slot| slot..slot + 1), &[])
    }

    fn shows(&self, _: Option<&dyn DynRow>, _: Option<&dyn DynRow>) -> (bool, bool) {
        (true, true)
    }
}

struct OneValue<R, V>(Index<R, V>, V);

impl<R: Record, V: Key> Filter for OneValue<R, V> {
    fn routed_by(&self) -> &dyn Any {
        &self.1
    }

    fn rows<'a>(&self, view: &'a View) -> DynRows<'a> {
        let entries = view.declared_entries(self.0, &(&self.1..=&self.1));
        Box::new(entries.map(|((_, key), row)| (key as _, row as _)))
    }

    fn candidates<'a>(&self, batch: &'a Batch) -> Candidates<'a> {
        match directory::slots_under(batch, self.0, &self.1) {
            Some(picked) => (0..0, picked),
            None => (batch.slots.clone(), &[]),
        }
    }

    fn shows(&self, old: Option<&dyn DynRow>, new: Option<&dyn DynRow>) -> (bool, bool) {
        let listed = |row| typed(row).is_some_and(|row| self.0.lists(row, &self.1));
        (listed(old), listed(new))
    }
}

/// The rows of an index, and only the edits that change what it lists them under.
struct WholeIndex<R, V>(Index<R, V>);

impl<R: Record, V: Key> WholeIndex<R, V> {
    fn values(&self, row: Option<&Row<R>>) -> Vec<V> {
        let mut values = Vec::new();
        self.0.extract(row.map(|row| &**row), &mut values);
        values
    }
}

impl<R: Record, V: Key> Filter for WholeIndex<R, V> {
    fn routed_by(&self) -> &dyn Any {
        &()
    }

    fn rows<'a>(&self, view: &'a View) -> DynRows<'a> {
        // The index may leave out most of the table, so start from it and restore key order.
        let entries = view.declared_entries(self.0, &..);
        let mut rows: Vec<_> = entries.map(|((_, key), row)| (key, row)).collect();
        rows.sort_by_key(|(key, _)| *key);
        rows.dedup_by_key(|(key, _)| *key);
        Box::new(rows.into_iter().map(|(key, row)| (key as _, row as _)))
    }

    fn shows(&self, old: Option<&dyn DynRow>, new: Option<&dyn DynRow>) -> (bool, bool) {
        let (before, after) = (self.values(typed(old)), self.values(typed(new)));
        let differs = before != after || old.map(DynRow::created) != new.map(DynRow::created);
        (differs && !before.is_empty(), differs && !after.is_empty())
    }
}

fn typed<R: Record>(row: Option<&dyn DynRow>) -> Option<&Row<R>> {
    row?.typed()
}
