//! Some rows of one table, and how two versions of a table differ.

use std::fmt;

use super::edits::{Entries, RowTree};
use super::tree_diff::unshared;
use crate::store::{Key, Record, Row};

/// A key with its earlier row and its later one, which differ.
pub(crate) type Difference<'a, R> = (
    &'a <R as Record>::Key,
    Option<&'a Row<R>>,
    Option<&'a Row<R>>,
);

/// The rows of one table. Unlike a snapshot, this keeps no index and no other table alive.
pub(crate) struct TableRows<R: Record>(pub(crate) RowTree<R::Key, R>);

impl<R: Record> TableRows<R> {
    /// Returns a copy that holds only the row with this key, if there is one.
    pub(crate) fn only(&self, key: &R::Key) -> Self {
        let mut tree = RowTree::new();
        if let Some(row) = self.0.get(key) {
            tree.insert(key, row.clone());
        }
        Self(tree)
    }

    pub(crate) fn get(&self, key: &R::Key) -> Option<&Row<R>> {
        self.0.get(key)
    }

    pub(crate) fn since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = Difference<'a, R>> {
        differences(Some(&earlier.0), Some(&self.0))
    }
}

/// Lists the rows that differ between two trees, in key order. `None` stands for an empty table.
pub(crate) fn differences<'a, R: Record>(
    earlier: Option<&'a RowTree<R::Key, R>>,
    later: Option<&'a RowTree<R::Key, R>>,
) -> impl Iterator<Item = Difference<'a, R>> {
    unshared(earlier, later).filter(|(_, old, new)| match old.zip(*new) {
        Some((old, new)) => !old.is(new) && old != new,
        None => true,
    })
}

/// A double-ended iterator over the rows that [`find`](crate::View::find) and similar methods
/// return.
#[must_use = "rows are found as they are asked for"]
pub struct Found<'a, R: Record, V>(pub(crate) Entries<'a, (V, R::Key), R>);

impl<'a, R: Record, V: Key> Iterator for Found<'a, R, V> {
    type Item = &'a Row<R>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(_, row)| row)
    }
}

impl<R: Record, V: Key> DoubleEndedIterator for Found<'_, R, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(|(_, row)| row)
    }
}

impl<R: Record, V> fmt::Debug for Found<'_, R, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Found").finish_non_exhaustive()
    }
}
