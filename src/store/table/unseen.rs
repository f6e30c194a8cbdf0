//! The keys that a transaction has written and that `on_change` has not seen yet.

use super::edits::{Edit, RowTree};
use super::sort_by;
use crate::store::{Key, Row};

/// Each unseen key, with the row that it had when it was last seen.
///
/// Both trees have the type of the table's own tree, so they add no code to compile. One map to
/// optional rows would be compiled again for every table.
pub(crate) struct Unseen<K, R> {
    /// The keys that had a row, with that row.
    changed: RowTree<K, R>,
    /// The keys that had no row. The rows in this tree are only placeholders.
    added: RowTree<K, R>,
}

/// What [`Unseen`] held for one key.
pub(super) enum LastSeen<R> {
    Row(Row<R>),
    Absent { placeholder: Row<R> },
}

impl<R> LastSeen<R> {
    pub(super) fn row(&self) -> Option<&Row<R>> {
        match self {
            Self::Row(row) => Some(row),
            Self::Absent { .. } => None,
        }
    }
}

impl<K: Key, R> Unseen<K, R> {
    pub(super) fn new() -> Self {
        let (changed, added) = (RowTree::new(), RowTree::new());
        Self { changed, added }
    }

    pub(crate) fn len(&self) -> usize {
        self.changed.len() + self.added.len()
    }

    /// The keys, in order.
    pub(crate) fn keys(&self) -> Vec<K> {
        let entries = self.changed.iter().chain(self.added.iter());
        let mut keys = Vec::from_iter(entries.map(|(key, _)| key.clone()));
        sort_by(&mut keys, K::cmp);
        keys
    }

    /// Marks an edit's key as unseen. Returns false if it was unseen already, or if the edit has
    /// no row on either side.
    pub(super) fn mark(&mut self, edit: &Edit<K, R>) -> bool {
        if self.changed.get(&edit.key).is_some() || self.added.get(&edit.key).is_some() {
            return false;
        }
        let last_seen = match (edit.old.clone(), edit.new.clone()) {
            (Some(old), _) => LastSeen::Row(old),
            (None, Some(placeholder)) => LastSeen::Absent { placeholder },
            (None, None) => return false,
        };
        self.insert(&edit.key, last_seen);
        true
    }

    pub(super) fn insert(&mut self, key: &K, last_seen: LastSeen<R>) {
        match last_seen {
            LastSeen::Row(row) => self.changed.insert(key, row),
            LastSeen::Absent { placeholder } => self.added.insert(key, placeholder),
        }
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<LastSeen<R>> {
        if let Some(row) = self.changed.get(key).cloned() {
            self.changed.remove(key);
            return Some(LastSeen::Row(row));
        }
        let placeholder = self.added.get(key)?.clone();
        self.added.remove(key);
        Some(LastSeen::Absent { placeholder })
    }
}
