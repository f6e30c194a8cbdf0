//! The stored form of one index, and a transaction's edits to it.

use std::any::Any;

use super::edits::{Edit, Edits, Layered, Tree};
use super::{Index, Key, Record, Row, StoreError, try_out_order};

/// An index entry sorts by its value, then by the row's key. It holds the row itself, so a scan
/// needs no lookups.
type EntryKey<R, V> = (V, <R as Record>::Key);

pub(super) struct IndexTree<R: Record, V> {
    pub(super) index: Index<R, V>,
    tree: Tree<EntryKey<R, V>, R>,
}

impl<R: Record, V: Key> IndexTree<R, V> {
    pub(super) fn new(index: Index<R, V>) -> Self {
        let tree = Tree::new();
        Self { index, tree }
    }

    pub(super) fn under<'a>(
        &'a self,
        draft: Option<&'a IndexDraft<R, V>>,
    ) -> Layered<'a, EntryKey<R, V>, R> {
        match draft {
            Some(draft) => draft.edits.over(&self.tree),
            None => Layered::plain(&self.tree),
        }
    }
}

/// An [`IndexTree`] with any type of value.
pub(super) trait AnyIndex<R: Record>: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn share(&self) -> Box<dyn AnyIndex<R>>;
    fn draft(&self) -> Box<dyn AnyIndexDraft<R>>;
}

impl<R: Record> dyn AnyIndex<R> {
    pub(super) fn typed<V: Key>(&self) -> Option<&IndexTree<R, V>> {
        (self as &dyn Any).downcast_ref()
    }
}

impl<R: Record, V: Key> AnyIndex<R> for IndexTree<R, V> {
    fn name(&self) -> &'static str {
        self.index.name()
    }

    fn share(&self) -> Box<dyn AnyIndex<R>> {
        let (index, tree) = (self.index, self.tree.clone());
        Box::new(Self { index, tree })
    }

    fn draft(&self) -> Box<dyn AnyIndexDraft<R>> {
        Box::new(IndexDraft {
            index: self.index,
            edits: Edits::new(),
            old_values: Vec::new(),
            new_values: Vec::new(),
        })
    }
}

pub(super) struct IndexDraft<R: Record, V> {
    index: Index<R, V>,
    pub(super) edits: Edits<EntryKey<R, V>, R>,
    /// The values of the row being written, kept from `prepare` to `stage`.
    old_values: Vec<V>,
    new_values: Vec<V>,
}

impl<R: Record, V: Key> IndexDraft<R, V> {
    fn check_alone(
        &self,
        base: &dyn AnyIndex<R>,
        value: &V,
        key: &R::Key,
    ) -> Result<(), StoreError> {
        let rival = base.typed().and_then(|base| {
            let mut holders = base
                .under(Some(self))
                .range(&(value..=value), |(value, _)| value);
            holders.find(|((_, holder), _)| holder != key)
        });
        // The value itself stays out of the error, since it may be a secret.
        rival.map_or(Ok(()), |((_, holder), _)| {
            Err(StoreError::NotUnique {
                table: R::TABLE,
                index: self.index.name(),
                key: format!("{key:?}"),
                holder: format!("{holder:?}"),
            })
        })
    }
}

/// An [`IndexDraft`] with any type of value.
///
/// A write prepares and checks every index before it stages any, so that neither a refusal nor
/// a panic in an index function leaves them out of step.
pub(super) trait AnyIndexDraft<R: Record>: Any + Send + Sync {
    fn prepare(&mut self, edit: &Edit<R::Key, R>);
    fn check_prepared(&self, base: &dyn AnyIndex<R>, key: &R::Key) -> Result<(), StoreError>;
    fn stage(&mut self, base: &dyn AnyIndex<R>, edit: &Edit<R::Key, R>);
    fn settle(&mut self);
    /// Checks uniqueness after the fact, for writes whose order is unknown.
    fn check_settled(&self, base: &dyn AnyIndex<R>) -> Result<(), StoreError>;
    fn apply(&mut self, base: &mut dyn AnyIndex<R>);
    fn clear(&mut self);
}

impl<R: Record> dyn AnyIndexDraft<R> {
    pub(super) fn typed<V: Key>(&self) -> Option<&IndexDraft<R, V>> {
        (self as &dyn Any).downcast_ref()
    }
}

impl<R: Record, V: Key> AnyIndexDraft<R> for IndexDraft<R, V> {
    fn prepare(&mut self, edit: &Edit<R::Key, R>) {
        self.index
            .extract(edit.old.as_deref(), &mut self.old_values);
        self.index
            .extract(edit.new.as_deref(), &mut self.new_values);
        self.new_values.iter().for_each(try_out_order);
    }

    fn check_prepared(&self, base: &dyn AnyIndex<R>, key: &R::Key) -> Result<(), StoreError> {
        if !self.index.is_unique() {
            return Ok(());
        }
        (self.new_values.iter())
            .filter(|value| self.old_values.binary_search(value).is_err())
            .try_for_each(|value| self.check_alone(base, value, key))
    }

    fn stage(&mut self, base: &dyn AnyIndex<R>, edit: &Edit<R::Key, R>) {
        let Some(base) = base.typed() else { return };
        let mut push = |value, old: Option<&Row<R>>, new: Option<&Row<R>>| {
            let (key, old, new) = ((value, edit.key.clone()), old.cloned(), new.cloned());
            self.edits.push(&base.tree, Edit { key, old, new });
        };
        let mut old_values = self.old_values.drain(..).peekable();
        for value in self.new_values.drain(..) {
            while let Some(left) = old_values.next_if(|old| *old < value) {
                push(left, edit.old.as_ref(), None);
            }
            let kept = old_values.next_if_eq(&value).and(edit.old.as_ref());
            push(value, kept, edit.new.as_ref());
        }
        old_values.for_each(|left| push(left, edit.old.as_ref(), None));
    }

    fn settle(&mut self) {
        self.edits.settle();
    }

    fn check_settled(&self, base: &dyn AnyIndex<R>) -> Result<(), StoreError> {
        if !self.index.is_unique() {
            return Ok(());
        }
        (self.edits.list().iter())
            .filter(|edit| edit.old.is_none())
            .try_for_each(|edit| self.check_alone(base, &edit.key.0, &edit.key.1))
    }

    fn apply(&mut self, base: &mut dyn AnyIndex<R>) {
        if let Some(base) = (base as &mut dyn Any).downcast_mut::<IndexTree<R, V>>() {
            self.edits.apply(&mut base.tree);
        }
    }

    fn clear(&mut self) {
        self.edits.clear();
    }
}
