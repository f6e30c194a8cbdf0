//! The persistent map behind every table and index: a B+tree that changes a node in place unless
//! a snapshot shares it, and copies it otherwise.
//!
//! The tree replaces imbl's `OrdMap` because most of a commit's time goes on cache misses here, and
//! the store needs control of the nodes. Keys are stored apart from values, and ascending inserts
//! leave nodes nearly full. A range is defined by two predicates, so the first part of a key is
//! enough to find it.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::search::{count_while, find};

/// A node that reaches this many entries is split. Wider nodes would cost more to copy.
pub(super) const FULL: usize = 24;
/// A node that has fewer entries after a removal is merged or rebalanced with a sibling.
const SPARSE: usize = FULL / 4;

#[derive(Clone)]
pub(crate) struct Tree<K, V> {
    pub(super) root: Option<Child<K, V>>,
    len: usize,
}

#[derive(Clone)]
pub(super) enum Child<K, V> {
    Leaf(Arc<Node<K, V>>),
    Branch(Arc<Node<K, Self>>),
}

/// In a branch, each key is a lower bound of its child. Searches ignore the first key, but it is
/// kept correct because it is needed when the node is appended to its left sibling.
#[derive(Clone)]
#[repr(C)] // The keys share a cache line with the reference count.
pub(super) struct Node<K, T> {
    pub(super) keys: ArrayVec<K, FULL>,
    pub(super) items: ArrayVec<T, FULL>,
}

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    pub(crate) fn new() -> Self {
        Self { root: None, len: 0 }
    }

    /// The key is cloned only if it is new.
    pub(super) fn insert(&mut self, key: &K, value: V) {
        let root = (self.root).get_or_insert_with(|| Child::Leaf(Arc::new(Node::new())));
        if let Some((bound, right)) = root.insert(key, value, &mut self.len) {
            let mut branch = Node::new();
            branch.keys.extend([bound.clone(), bound]);
            branch
                .items
                .extend(self.root.take().into_iter().chain([right]));
            self.root = Some(Child::Branch(Arc::new(branch)));
        }
    }

    pub(super) fn remove(&mut self, key: &K) {
        let Some(root) = &mut self.root else { return };
        root.remove(key, &mut self.len);
        if let Child::Branch(branch) = root
            && let [only] = branch.items.as_slice()
        {
            *root = only.clone();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn get(&self, key: &K) -> Option<&V> {
        let mut child = self.root.as_ref()?;
        loop {
            match child {
                Child::Branch(branch) => child = branch.items.get(branch.route(|k| k <= key))?,
                Child::Leaf(leaf) => return leaf.items.get(leaf.search(key).ok()?),
            }
        }
    }
}

impl<K: Ord + Clone, V: Clone> Child<K, V> {
    /// Returns the new right sibling, with its lower bound, if this node had to split.
    fn insert(&mut self, key: &K, value: V, len: &mut usize) -> Option<(K, Self)> {
        match self {
            // Searching before `make_mut` lets the node's cache misses overlap.
            Self::Leaf(leaf) => match leaf.search(key) {
                Ok(at) => {
                    *Arc::make_mut(leaf).items.get_mut(at)? = value;
                    None
                }
                Err(at) => {
                    *len += 1;
                    Arc::make_mut(leaf).insert(at, key.clone(), value, Self::Leaf)
                }
            },
            Self::Branch(branch) => {
                let at = branch.route(|k| k <= key);
                let branch = Arc::make_mut(branch);
                let (bound, right) = branch.items.get_mut(at)?.insert(key, value, len)?;
                branch.insert(at + 1, bound, right, Self::Branch)
            }
        }
    }

    /// Returns whether this node is left sparse.
    fn remove(&mut self, key: &K, len: &mut usize) -> bool {
        match self {
            Self::Leaf(leaf) => {
                if let Ok(at) = leaf.search(key) {
                    Arc::make_mut(leaf).remove(at);
                    *len -= 1;
                }
                leaf.keys.len() < SPARSE
            }
            Self::Branch(branch) => {
                let at = branch.route(|k| k <= key);
                let branch = Arc::make_mut(branch);
                if (branch.items.get_mut(at)).is_some_and(|child| child.remove(key, len)) {
                    Self::rebalance(branch, at.max(1));
                }
                branch.keys.len() < SPARSE
            }
        }
    }

    /// Merges or rebalances the child at `right` and its left sibling.
    fn rebalance(branch: &mut Node<K, Self>, right: usize) {
        let bound = match branch.items.get_mut(right - 1..=right) {
            Some([Self::Leaf(a), Self::Leaf(b)]) => {
                Arc::make_mut(a).merge_or_balance(Arc::make_mut(b))
            }
            Some([Self::Branch(a), Self::Branch(b)]) => {
                Arc::make_mut(a).merge_or_balance(Arc::make_mut(b))
            }
            _ => return,
        };
        match bound.zip(branch.keys.get_mut(right)) {
            Some((bound, key)) => *key = bound,
            None => branch.remove(right),
        }
    }
}

impl<K: Ord + Clone, T> Node<K, T> {
    fn new() -> Self {
        Self {
            keys: ArrayVec::new(),
            items: ArrayVec::new(),
        }
    }

    /// Returns the index of the child in which `before` becomes false.
    #[inline]
    pub(super) fn route(&self, before: impl Fn(&K) -> bool) -> usize {
        count_while::<K, K>(self.keys.get(1..).unwrap_or_default(), before)
    }

    /// Returns the index of `key` in a leaf, or the index at which it would be inserted.
    #[inline]
    fn search(&self, key: &K) -> Result<usize, usize> {
        find(&self.keys, |key| key, key)
    }

    /// Inserts an entry. If the node becomes full it is split, so a node always has room for one
    /// more entry.
    fn insert<C>(
        &mut self,
        at: usize,
        key: K,
        item: T,
        wrap: fn(Arc<Self>) -> C,
    ) -> Option<(K, C)> {
        self.keys.insert(at, key);
        self.items.insert(at, item);
        if !self.keys.is_full() {
            return None;
        }
        // Ids mostly ascend, so after an append the left node is unlikely to grow again: leave it
        // nearly full. Move two entries to the right, so that every child has a sibling.
        let kept = if at == FULL - 1 { FULL - 2 } else { FULL / 2 };
        let right = self.split_off(kept);
        Some((right.keys.first()?.clone(), wrap(Arc::new(right))))
    }

    fn remove(&mut self, at: usize) {
        self.keys.pop_at(at);
        self.items.pop_at(at);
    }

    /// Moves all the entries of `right` into this node if they fit with room to spare. Otherwise
    /// divides the entries evenly. Returns the new lower bound of `right`, or `None` if it is now
    /// empty.
    fn merge_or_balance(&mut self, right: &mut Self) -> Option<K> {
        let total = self.keys.len() + right.keys.len();
        let kept = if total <= FULL - SPARSE {
            total
        } else {
            total / 2
        };
        match kept.checked_sub(self.keys.len()) {
            Some(wanted) => self.take_from(right, wanted),
            None => {
                let mut moved = self.split_off(kept);
                moved.take_from(right, right.keys.len());
                *right = moved;
            }
        }
        right.keys.first().cloned()
    }

    fn split_off(&mut self, at: usize) -> Self {
        Self {
            keys: self.keys.drain(at..).collect(),
            items: self.items.drain(at..).collect(),
        }
    }

    fn take_from(&mut self, right: &mut Self, count: usize) {
        self.keys.extend(right.keys.drain(..count));
        self.items.extend(right.items.drain(..count));
    }
}
