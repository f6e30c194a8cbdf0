//! The rows of one table at one moment, and how two such moments differ.

use super::edits::Tree;
use super::tree_diff::unshared;
use super::{Record, Row};

/// A key with its earlier row and its later one, which differ.
pub(crate) type Difference<'a, R> = (
    &'a <R as Record>::Key,
    Option<&'a Row<R>>,
    Option<&'a Row<R>>,
);

/// Unlike a snapshot, it keeps no index and no other table alive.
pub(crate) struct TableRows<R: Record>(pub(super) Tree<R::Key, R>);

impl<R: Record> TableRows<R> {
    /// Just the row with this key, if there is one.
    pub(crate) fn only(&self, key: &R::Key) -> Self {
        let mut tree = Tree::new();
        if let Some(row) = self.0.get(key) {
            tree.insert(key.clone(), row.clone());
        }
        Self(tree)
    }

    pub(crate) fn since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = Difference<'a, R>> {
        differences(Some(&earlier.0), Some(&self.0))
    }
}

/// In key order. `None` is an empty table.
pub(super) fn differences<'a, R: Record>(
    earlier: Option<&'a Tree<R::Key, R>>,
    later: Option<&'a Tree<R::Key, R>>,
) -> impl Iterator<Item = Difference<'a, R>> {
    unshared(earlier, later).filter(|(_, old, new)| match old.zip(*new) {
        Some((old, new)) => !old.is(new) && old != new,
        None => true,
    })
}
