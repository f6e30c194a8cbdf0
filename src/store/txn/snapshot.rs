//! A view that is owned, and never changes.

use std::ops::Deref;
use std::sync::Arc;

use super::{Position, Tables, View};
use crate::store::table::{AnyTable, RowTree, differences};
use crate::store::{Difference, DynDifference, Record, TableRows};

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
    pub(in crate::store) fn new(base: Arc<Tables>) -> Self {
        Self(View::new(base, None))
    }

    /// Where the snapshot stands in its history. A watcher can resume from here.
    #[must_use]
    pub fn position(&self) -> Position {
        self.base.position
    }

    #[cfg(feature = "json")]
    pub(super) fn tables_mut(&mut self) -> &mut Tables {
        Arc::make_mut(&mut self.0.base)
    }

    pub(crate) fn table_rows<R: Record>(&self) -> TableRows<R> {
        TableRows(self.tree::<R>().map_or_else(RowTree::new, RowTree::clone))
    }

    pub(crate) fn differences<'a, R: Record>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = Difference<'a, R>> {
        differences(earlier.tree::<R>(), self.tree::<R>())
    }

    fn tree<R: Record>(&self) -> Option<&RowTree<R::Key, R>> {
        self.base.typed::<R>().map(|(_, table)| &table.rows)
    }

    /// Every table that is not retired, in the order of their names.
    pub(crate) fn tables(&self) -> impl Iterator<Item = TableView<'_>> {
        self.base.current().map(|table| TableView { table })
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
        let mut earlier = earlier.base.current();
        self.table
            .differences(earlier.find(|table| table.name() == self.name()))
    }
}
