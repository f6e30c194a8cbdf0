//! The stored form of one index, and a transaction's edits to it.

use std::any::Any;
use std::cmp::Ordering;

use super::edits::{Edit, Edits, Layered, Reuse, RowTree};
use super::sort_by;
use crate::store::{Index, Key, Row, probe_ord};

/// An index entry sorts by its value, then by the row's key. It holds the row itself, so a scan
/// needs no lookups.
type EntryKey<K, V> = (V, K);

/// Two rows that have the same value in a unique index. The value itself may be a secret.
pub(crate) struct Clash<K> {
    pub(crate) index: &'static str,
    pub(crate) key: K,
    pub(crate) holder: K,
}

pub(crate) struct IndexTree<K, R, V> {
    pub(crate) index: Index<R, V>,
    tree: RowTree<EntryKey<K, V>, R>,
}

impl<K: Key, R: Send + Sync + 'static, V: Key> IndexTree<K, R, V> {
    pub(crate) fn new(index: Index<R, V>) -> Self {
        let tree = RowTree::new();
        Self { index, tree }
    }

    pub(crate) fn under<'a>(
        &'a self,
        draft: Option<&'a IndexDraft<K, R, V>>,
    ) -> Layered<'a, EntryKey<K, V>, R> {
        match draft {
            Some(draft) => draft.edits.over(&self.tree),
            None => Layered::plain(&self.tree),
        }
    }
}

/// An [`IndexTree`] with any type of value.
pub(crate) trait AnyIndex<K, R>: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn share(&self) -> Box<dyn AnyIndex<K, R>>;
    fn draft(&self) -> Box<dyn AnyIndexDraft<K, R>>;
    /// The keys of the rows that it lists wrongly, or fails to list.
    fn wrongly_indexed<'a>(&'a self, rows: &'a RowTree<K, R>) -> Vec<&'a K>;
}

impl<K: Key, R: Send + Sync + 'static> dyn AnyIndex<K, R> {
    pub(crate) fn typed<V: Key>(&self) -> Option<&IndexTree<K, R, V>> {
        (self as &dyn Any).downcast_ref()
    }
}

impl<K: Key, R: Send + Sync + 'static, V: Key> AnyIndex<K, R> for IndexTree<K, R, V> {
    fn name(&self) -> &'static str {
        self.index.name()
    }

    fn share(&self) -> Box<dyn AnyIndex<K, R>> {
        let (index, tree) = (self.index, self.tree.clone());
        Box::new(Self { index, tree })
    }

    fn draft(&self) -> Box<dyn AnyIndexDraft<K, R>> {
        Box::new(IndexDraft {
            index: self.index,
            edits: Edits::new(),
            old_values: Vec::new(),
            new_values: Vec::new(),
        })
    }

    fn wrongly_indexed<'a>(&'a self, rows: &'a RowTree<K, R>) -> Vec<&'a K> {
        let (mut values, mut keys) = (Vec::new(), Vec::new());
        for (key, row) in rows.iter() {
            self.index.extract(Some(row), &mut values);
            let is_listed = |value| self.tree.get(&(value, key.clone())).is_some();
            keys.extend((!values.drain(..).all(is_listed)).then_some(key));
        }
        for ((value, key), listed) in self.tree.iter() {
            let is_right = |row: &Row<R>| row.is(listed) && self.index.lists(row, value);
            keys.extend((!rows.get(key).is_some_and(is_right)).then_some(key));
        }
        sort_by(&mut keys, Ord::cmp);
        keys.dedup();
        keys
    }
}

pub(crate) struct IndexDraft<K, R, V> {
    index: Index<R, V>,
    pub(crate) edits: Edits<EntryKey<K, V>, R>,
    /// The indexed values of the row being written, kept from `prepare` until `stage`.
    old_values: Vec<V>,
    new_values: Vec<V>,
}

impl<K: Key, R: Send + Sync + 'static, V: Key> IndexDraft<K, R, V> {
    fn check_unique_value(
        &self,
        base: &dyn AnyIndex<K, R>,
        value: &V,
        key: &K,
    ) -> Result<(), Clash<K>> {
        let rival = base.typed().and_then(|base| {
            let mut holders = base
                .under(Some(self))
                .range(&(value..=value), |(value, _)| value);
            holders.find(|((_, holder), _)| holder != key)
        });
        rival.map_or(Ok(()), |((_, holder), _)| {
            Err(Clash {
                index: self.index.name(),
                key: key.clone(),
                holder: holder.clone(),
            })
        })
    }
}

/// An [`IndexDraft`] with any type of value.
///
/// A write prepares and checks every index before it stages any. A refusal, or a panic in an index
/// function, therefore cannot leave the indexes out of step.
pub(crate) trait AnyIndexDraft<K, R>: Any + Send + Sync {
    /// Computes the row's old and new values, and returns whether there are any. If not, there is
    /// nothing to stage.
    fn prepare(&mut self, edit: &Edit<K, R>) -> bool;
    fn check_prepared(&self, base: &dyn AnyIndex<K, R>, key: &K) -> Result<(), Clash<K>>;
    fn stage(&mut self, base: &dyn AnyIndex<K, R>, edit: &Edit<K, R>);
    fn compact(&mut self);
    /// Checks uniqueness after all writes are made, for decoded rows whose original order is
    /// unknown.
    fn check_unique(&self, base: &dyn AnyIndex<K, R>) -> Result<(), Clash<K>>;
    fn apply(&mut self, base: &mut dyn AnyIndex<K, R>, reuse: Reuse);
    fn clear(&mut self);
}

impl<K: Key, R: Send + Sync + 'static> dyn AnyIndexDraft<K, R> {
    pub(crate) fn typed<V: Key>(&self) -> Option<&IndexDraft<K, R, V>> {
        (self as &dyn Any).downcast_ref()
    }
}

impl<K: Key, R: Send + Sync + 'static, V: Key> AnyIndexDraft<K, R> for IndexDraft<K, R, V> {
    fn prepare(&mut self, edit: &Edit<K, R>) -> bool {
        self.index
            .extract(edit.old.as_deref(), &mut self.old_values);
        self.index
            .extract(edit.new.as_deref(), &mut self.new_values);
        self.new_values.iter().for_each(probe_ord);
        !(self.old_values.is_empty() && self.new_values.is_empty())
    }

    fn check_prepared(&self, base: &dyn AnyIndex<K, R>, key: &K) -> Result<(), Clash<K>> {
        if !self.index.is_unique() {
            return Ok(());
        }
        (self.new_values.iter())
            .filter(|value| self.old_values.binary_search(value).is_err())
            .try_for_each(|value| self.check_unique_value(base, value, key))
    }

    fn stage(&mut self, base: &dyn AnyIndex<K, R>, edit: &Edit<K, R>) {
        let Some(base) = base.typed() else { return };
        let (old_values, new_values) = (&mut self.old_values, &mut self.new_values);
        // Reverse the values so that the lowest is popped first, because ascending inserts fill the
        // nodes.
        old_values.reverse();
        new_values.reverse();
        loop {
            let order = match (old_values.last(), new_values.last()) {
                (Some(old), Some(new)) => old.cmp(new),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (value, old, new) = match order {
                Ordering::Less => (old_values.pop(), edit.old.as_ref(), None),
                Ordering::Greater => (new_values.pop(), None, edit.new.as_ref()),
                Ordering::Equal => {
                    old_values.pop();
                    (new_values.pop(), edit.old.as_ref(), edit.new.as_ref())
                }
            };
            let Some(value) = value else { return };
            let (key, old, new) = ((value, edit.key.clone()), old.cloned(), new.cloned());
            self.edits.push(&base.tree, Edit { key, old, new });
        }
    }

    fn compact(&mut self) {
        self.edits.compact();
    }

    fn check_unique(&self, base: &dyn AnyIndex<K, R>) -> Result<(), Clash<K>> {
        if !self.index.is_unique() {
            return Ok(());
        }
        (self.edits.list().iter())
            .filter(|edit| edit.old.is_none())
            .try_for_each(|edit| self.check_unique_value(base, &edit.key.0, &edit.key.1))
    }

    fn apply(&mut self, base: &mut dyn AnyIndex<K, R>, reuse: Reuse) {
        if let Some(base) = (base as &mut dyn Any).downcast_mut::<IndexTree<K, R, V>>() {
            self.edits.apply(&mut base.tree, reuse);
        }
    }

    fn clear(&mut self) {
        self.edits.clear();
    }
}
