//! A transaction's edits to one tree, and reads that merge those edits with the tree.

use std::cmp::Ordering;
use std::mem;
use std::ops::{Bound, RangeBounds};

use super::search::{count_few_while, count_while, find};
use super::tree_range::Range;
use super::{sort_by, tree};
use crate::store::{Key, Row};

pub(crate) type RowTree<K, R> = tree::Tree<K, Row<R>>;

/// One entry before and after a transaction.
pub(crate) struct Edit<K, R> {
    pub(crate) key: K,
    pub(crate) old: Option<Row<R>>,
    pub(crate) new: Option<Row<R>>,
}

impl<K, R> Edit<K, R> {
    /// Whether the edit changes an existing row, as opposed to adding, removing or recreating one.
    pub(crate) fn is_update(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new))
            if old.created_revision() == new.created_revision())
    }

    fn changes_nothing(&self) -> bool {
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => old.is(new),
            (old, new) => old.is_none() && new.is_none(),
        }
    }
}

/// Whether the edits will be applied a second time. A staged commit is applied to the tip, and
/// later to the published tables.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    No,
    Yes,
}

/// A transaction's edits to one tree.
///
/// A few edits stay in a sorted list, which reads merge with the tree and the commit replays in
/// place. Past [`Edits::FEW`] they go into a private copy of the tree instead, so that reads never
/// have to skip removed entries and readers wait only for a pointer swap.
pub(crate) struct Edits<K, R> {
    /// Sorted, with one edit per key. Once there is a `copy`, edits are only appended until the
    /// list is compacted.
    list: Vec<Edit<K, R>>,
    copy: Option<RowTree<K, R>>,
}

impl<K: Key, R> Edits<K, R> {
    const FEW: usize = 128;

    pub(crate) fn new() -> Self {
        Self {
            list: Vec::new(),
            copy: None,
        }
    }

    /// Records an edit. `edit.old` must be the row that a read would return now.
    pub(crate) fn push(&mut self, base: &RowTree<K, R>, edit: Edit<K, R>) {
        if let Some(copy) = &mut self.copy {
            replay(copy, &edit);
            if self.list.len() == self.list.capacity() {
                // Rewriting a few rows again and again must not pile up their versions.
                self.compact();
                self.list.reserve(self.list.len());
            }
            self.list.push(edit);
            return;
        }
        match find(&self.list, |known| &known.key, &edit.key) {
            Ok(at) => (self.list.get_mut(at)).map_or((), |known| known.new = edit.new),
            Err(at) => self.list.insert(at, edit),
        }
        if self.list.len() > Self::FEW {
            let mut copy = base.clone();
            self.list.iter().for_each(|edit| replay(&mut copy, edit));
            self.copy = Some(copy);
        }
    }

    /// Compacts the list to one edit for each key whose row has changed, in key order.
    pub(crate) fn compact(&mut self) {
        if self.copy.is_some() {
            sort_by(&mut self.list, |a, b| a.key.cmp(&b.key));
            self.list.dedup_by(|later, earlier| {
                let same = later.key == earlier.key;
                if same {
                    earlier.new = later.new.take();
                }
                same
            });
        }
        if self.list.iter().any(Edit::changes_nothing) {
            self.list.retain(|edit| !edit.changes_nothing());
        }
    }

    /// Applies the edits to `tree`. This runs under the readers' lock, so it must drop no row. It
    /// drops none, because the edits still hold the old rows.
    pub(crate) fn apply(&mut self, tree: &mut RowTree<K, R>, reuse: Reuse) {
        match &mut self.copy {
            Some(copy) if reuse == Reuse::Yes => tree.clone_from(copy),
            Some(copy) => mem::swap(tree, copy),
            None => self.list.iter().for_each(|edit| replay(tree, edit)),
        }
    }

    pub(crate) fn drain(&mut self) -> impl ExactSizeIterator<Item = Edit<K, R>> {
        self.list.drain(..)
    }

    /// Removes all edits. The list's allocation is kept for the next transaction only if it is
    /// small.
    pub(crate) fn clear(&mut self) {
        match self.copy {
            Some(_) => *self = Self::new(),
            None => self.list.clear(),
        }
    }

    pub(crate) fn list(&self) -> &[Edit<K, R>] {
        &self.list
    }

    pub(crate) fn over<'a>(&'a self, base: &'a RowTree<K, R>) -> Layered<'a, K, R> {
        match &self.copy {
            Some(copy) => Layered::plain(copy),
            None => Layered {
                tree: base,
                edits: &self.list,
            },
        }
    }
}

fn replay<K: Key, R>(tree: &mut RowTree<K, R>, edit: &Edit<K, R>) {
    match &edit.new {
        Some(row) => tree.insert(&edit.key, row.clone()),
        None => tree.remove(&edit.key),
    }
}

/// A tree as it reads with some sorted edits laid over it.
pub(crate) struct Layered<'a, K, R> {
    tree: &'a RowTree<K, R>,
    edits: &'a [Edit<K, R>],
}

impl<'a, K: Key, R> Layered<'a, K, R> {
    pub(crate) fn plain(tree: &'a RowTree<K, R>) -> Self {
        Self { tree, edits: &[] }
    }

    #[inline]
    pub(crate) fn get(&self, key: &K) -> Option<&'a Row<R>> {
        match find(self.edits, |edit| &edit.key, key) {
            Ok(at) => self.edits.get(at)?.new.as_ref(),
            Err(_) => self.tree.get(key),
        }
    }

    pub(crate) fn len(&self) -> usize {
        let added = self.edits.iter().filter(|edit| edit.new.is_some());
        let removed = self.edits.iter().filter(|edit| edit.old.is_some());
        self.tree.len() + added.count() - removed.count()
    }

    /// The entries for which `part` of the key lies in `bounds`. Keys must sort by that part first.
    #[inline]
    pub(crate) fn range<T: Ord>(
        &self,
        bounds: &impl RangeBounds<T>,
        part: impl Fn(&K) -> &T,
    ) -> Entries<'a, K, R> {
        let before_start = |key: &K| match bounds.start_bound() {
            Bound::Included(value) => part(key) < value,
            Bound::Excluded(value) => part(key) <= value,
            Bound::Unbounded => false,
        };
        let before_end = |key: &K| match bounds.end_bound() {
            Bound::Included(value) => part(key) <= value,
            Bound::Excluded(value) => part(key) < value,
            Bound::Unbounded => true,
        };
        self.between(before_start, before_end)
    }

    /// The entries that are not `before_start` but are `before_end`.
    #[inline]
    pub(crate) fn between(
        &self,
        before_start: impl Fn(&K) -> bool,
        before_end: impl Fn(&K) -> bool,
    ) -> Entries<'a, K, R> {
        let from = count_while::<K, _>(self.edits, |edit| before_start(&edit.key));
        let rest = self.edits.get(from..).unwrap_or_default();
        let count = count_few_while::<K, _>(rest, |edit| before_end(&edit.key));
        Entries {
            edits: rest.get(..count).unwrap_or_default(),
            tree: self.tree.range(before_start, before_end),
        }
    }
}

/// A range of a [`Layered`] tree, in key order from either end.
pub(crate) struct Entries<'a, K, R> {
    edits: &'a [Edit<K, R>],
    tree: Range<'a, K, Row<R>>,
}

impl<K, R> Default for Entries<'_, K, R> {
    fn default() -> Self {
        Self {
            edits: &[],
            tree: Range::default(),
        }
    }
}

impl<'a, K: Key, R> Iterator for Entries<'a, K, R> {
    type Item = (&'a K, &'a Row<R>);

    fn next(&mut self) -> Option<Self::Item> {
        while let Some((edit, rest)) = self.edits.split_first() {
            match self.tree.first_key().map(|key| key.cmp(&edit.key)) {
                Some(Ordering::Less) => break,
                Some(Ordering::Equal) => _ = self.tree.next(),
                Some(Ordering::Greater) | None => {}
            }
            self.edits = rest;
            if let Some(row) = &edit.new {
                return Some((&edit.key, row));
            }
        }
        self.tree.next()
    }
}

impl<K: Key, R> DoubleEndedIterator for Entries<'_, K, R> {
    fn next_back(&mut self) -> Option<Self::Item> {
        while let Some((edit, rest)) = self.edits.split_last() {
            match self.tree.last_key().map(|key| key.cmp(&edit.key)) {
                Some(Ordering::Greater) => break,
                Some(Ordering::Equal) => _ = self.tree.next_back(),
                Some(Ordering::Less) | None => {}
            }
            self.edits = rest;
            if let Some(row) = &edit.new {
                return Some((&edit.key, row));
            }
        }
        self.tree.next_back()
    }
}
