//! A selection, with what it takes to route commits to it.

use smallvec::SmallVec;

use super::filter::{OneKey, OneValue, WholeIndex, WholeTable};
use super::selection::Selection;
use super::selector::selector;
use super::topic::Source;
use crate::store::{Draft, Edit, Index, Key, Record, StoreError, TableId, View, sort_by};
use crate::watch::log::Sides;

/// Calls its visitor for each key or value that a compacted draft touches in one table. The visitor
/// also gets the number of the edit, and the sides of it that are shown.
pub(super) type Touched<T> = Box<dyn Fn(&Draft, &mut dyn FnMut(&T, usize, Sides)) + Send + Sync>;

pub(crate) struct Subscription<T> {
    pub(super) source: Source,
    pub(super) selection: Selection,
    pub(super) value: T,
    /// `None` if whole tables are selected.
    pub(super) touched: Option<Touched<T>>,
}

impl Subscription<()> {
    pub(crate) fn table<R: Record>(view: &View) -> Result<Self, StoreError> {
        let whole = selector::<R>(view.table_id::<R>()?, WholeTable);
        Ok(Self::tables(Selection::from_iter([whole])))
    }

    pub(in crate::watch) fn tables(selection: Selection) -> Self {
        Self {
            source: Source::Tables,
            selection,
            value: (),
            touched: None,
        }
    }

    pub(crate) fn index<R: Record, V: Key>(
        view: &View,
        index: Index<R, V>,
    ) -> Result<Self, StoreError> {
        let (table, slot, index) = view.declared_index(index)?;
        let touched = move |draft: &Draft, visit: &mut dyn FnMut(&(), usize, Sides)| {
            let mut entries: SmallVec<[_; 4]> =
                draft.index_edits::<R, V>(table, slot).iter().collect();
            sort_by(&mut entries, |a, b| a.key.1.cmp(&b.key.1));
            for of_row in entries.chunk_by(|a, b| a.key.1 == b.key.1) {
                if let Some(changed) = of_row.iter().find(|entry| !entry.is_update()) {
                    let old = of_row.iter().any(|entry| entry.old.is_some());
                    let new = of_row.iter().any(|entry| entry.new.is_some());
                    visit(&(), number_of(draft, table, changed), Sides { old, new });
                }
            }
        };
        Ok(Self {
            source: Source::Index(table, slot),
            selection: Selection::from_iter([selector(table, WholeIndex(index))]),
            value: (),
            touched: Some(Box::new(touched)),
        })
    }
}

impl<T: Key> Subscription<T> {
    pub(in crate::watch) fn value_to_route(&self) -> &T {
        &self.value
    }

    pub(crate) fn key<R: Record<Key = T>>(view: &View, key: T) -> Result<Self, StoreError> {
        let table = view.table_id::<R>()?;
        Ok(Self {
            source: Source::Keys(table),
            selection: Selection::from_iter([selector::<R>(table, OneKey(key.clone()))]),
            value: key,
            touched: Some(Box::new(move |draft, visit| {
                let edits = draft.row_edits::<R>(table).iter().enumerate();
                edits.for_each(|(number, edit)| visit(&edit.key, number, Sides::BOTH));
            })),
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
            selection: Selection::from_iter([selector(table, OneValue(index, value.clone()))]),
            value,
            touched: Some(Box::new(move |draft, visit| {
                for entry in draft.index_edits::<R, T>(table, slot) {
                    let (old, new) = (entry.old.is_some(), entry.new.is_some());
                    visit(
                        &entry.key.0,
                        number_of(draft, table, entry),
                        Sides { old, new },
                    );
                }
            })),
        })
    }
}

/// The number of the row edit that caused an index edit.
fn number_of<R: Record, V>(draft: &Draft, table: TableId, entry: &Edit<(V, R::Key), R>) -> usize {
    (draft.row_edits::<R>(table)).partition_point(|edit| edit.key < entry.key.1)
}
