//! The persistent map behind every table and index: a B+tree that changes a node in place unless
//! a snapshot shares it, and copies it otherwise.
//!
//! It is not imbl's `OrdMap`, because a commit is mostly cache misses in this tree and the store
//! needs what only the nodes give. Keys lie apart from values, ascending inserts leave nodes nearly
//! full, and a range is found by two predicates, so that the first part of a key is enough.

use std::iter::Zip;
use std::slice;
use std::sync::Arc;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

/// A node that reaches this many entries is split. Wider ones are dearer to copy.
pub(super) const FULL: usize = 24;
/// A node that a removal leaves with fewer is merged with a sibling, or evened out with it.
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

/// In a branch, each key is a lower bound of its child. The first key is not consulted, but is
/// kept right for when the node is appended to its left sibling.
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

    pub(super) fn insert(&mut self, key: K, value: V) {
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

    pub(crate) fn iter(&self) -> Range<'_, K, V> {
        self.range(|_| false, |_| true)
    }

    /// The entries that are not `before_start` but are `before_end`. Each of the two must hold
    /// for the keys up to some point, and for none after it.
    pub(super) fn range(
        &self,
        before_start: impl Fn(&K) -> bool,
        before_end: impl Fn(&K) -> bool,
    ) -> Range<'_, K, V> {
        let mut range = Range::default();
        if let Some(root) = &self.root {
            range.cover(root, Some(&before_start), Some(&before_end));
        }
        range
    }
}

impl<K: Ord + Clone, V: Clone> Child<K, V> {
    /// Returns the new right sibling, with its lower bound, if this node had to split.
    fn insert(&mut self, key: K, value: V, len: &mut usize) -> Option<(K, Self)> {
        match self {
            // Searching before `make_mut` lets the node's cache misses overlap.
            Self::Leaf(leaf) => match leaf.search(&key) {
                Ok(at) => {
                    *Arc::make_mut(leaf).items.get_mut(at)? = value;
                    None
                }
                Err(at) => {
                    *len += 1;
                    Arc::make_mut(leaf).insert(at, key, value, Self::Leaf)
                }
            },
            Self::Branch(branch) => {
                let at = branch.route(|k| *k <= key);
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
                    Self::even_out(branch, at.max(1));
                }
                branch.keys.len() < SPARSE
            }
        }
    }

    /// Merges or evens out the child at `right` and the one before it.
    fn even_out(branch: &mut Node<K, Self>, right: usize) {
        let bound = match branch.items.get_mut(right - 1..=right) {
            Some([Self::Leaf(a), Self::Leaf(b)]) => Arc::make_mut(a).share_with(Arc::make_mut(b)),
            Some([Self::Branch(a), Self::Branch(b)]) => {
                Arc::make_mut(a).share_with(Arc::make_mut(b))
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

    /// The child of a branch in which `before` stops holding.
    #[inline]
    fn route(&self, before: impl Fn(&K) -> bool) -> usize {
        count_while(self.keys.get(1..).unwrap_or_default(), before)
    }

    /// Where a leaf has the key, or would have it.
    #[inline]
    fn search(&self, key: &K) -> Result<usize, usize> {
        let at = count_while(&self.keys, |k| k < key);
        if self.keys.get(at) == Some(key) {
            Ok(at)
        } else {
            Err(at)
        }
    }

    /// Splits the node if that fills it, so there is always room for one more.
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
        // Ids mostly ascend, and then the left part would never get another entry. Two go right,
        // so that every child has a sibling.
        let kept = if at == FULL - 1 { FULL - 2 } else { FULL / 2 };
        let right = self.split_off(kept);
        Some((right.keys.first()?.clone(), wrap(Arc::new(right))))
    }

    fn remove(&mut self, at: usize) {
        self.keys.pop_at(at);
        self.items.pop_at(at);
    }

    /// Takes all the entries of `right` if they fit with room to spare, and otherwise leaves each
    /// node half. Returns the new lower bound of `right`, unless it is empty.
    fn share_with(&mut self, right: &mut Self) -> Option<K> {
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

/// `partition_point`, by strides and then by steps. Unlike those of a binary search, its loads do
/// not wait for each other, so their cache misses overlap.
#[inline]
fn count_while<K>(keys: &[K], before: impl Fn(&K) -> bool) -> usize {
    let mut at = 0;
    while keys.get(at + 3).is_some_and(&before) {
        at += 4;
    }
    while keys.get(at).is_some_and(&before) {
        at += 1;
    }
    at
}

type Pairs<'a, K, V> = Zip<slice::Iter<'a, K>, slice::Iter<'a, V>>;

/// Some entries of a tree, in key order from either end.
pub(crate) struct Range<'a, K, V> {
    front: Pairs<'a, K, V>,
    /// The whole subtrees between the two, in order.
    middle: SmallVec<[&'a [Child<K, V>]; 4]>,
    back: Pairs<'a, K, V>,
}

impl<'a, K: Ord + Clone, V> Range<'a, K, V> {
    /// Adds the part of `child` within the bounds. `None` is a bound that lies outside it.
    fn cover(
        &mut self,
        child: &'a Child<K, V>,
        start: Option<&impl Fn(&K) -> bool>,
        end: Option<&impl Fn(&K) -> bool>,
    ) -> Option<()> {
        let branch = match child {
            Child::Branch(branch) => branch,
            Child::Leaf(leaf) => {
                let from = start.map_or(0, |before| count_while(&leaf.keys, before));
                let to = end.map_or(leaf.keys.len(), |before| count_while(&leaf.keys, before));
                let side = if start.is_some() {
                    &mut self.front
                } else {
                    &mut self.back
                };
                *side = leaf
                    .keys
                    .get(from..to)?
                    .iter()
                    .zip(leaf.items.get(from..to)?);
                return Some(());
            }
        };
        let first = start.map(|before| branch.route(before));
        let last = end.map(|before| branch.route(before));
        if first == last {
            return self.cover(branch.items.get(first?)?, start, end);
        }
        let between = first.map_or(0, |at| at + 1)..last.unwrap_or(branch.items.len());
        let between = branch.items.get(between)?;
        if let Some(at) = first {
            self.cover(branch.items.get(at)?, start, end.filter(|_| false));
        }
        self.middle.extend((!between.is_empty()).then_some(between));
        self.cover(branch.items.get(last?)?, start.filter(|_| false), end)
    }
}

impl<K, V> Default for Range<'_, K, V> {
    fn default() -> Self {
        Self {
            front: [].iter().zip(&[]),
            middle: SmallVec::new(),
            back: [].iter().zip(&[]),
        }
    }
}

impl<'a, K, V> Iterator for Range<'a, K, V> {
    type Item = (&'a K, &'a V);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(entry) = self.front.next() {
                return Some(entry);
            }
            let Some(siblings) = self.middle.first_mut() else {
                return self.back.next();
            };
            match siblings.split_off_first() {
                Some(Child::Leaf(leaf)) => self.front = leaf.keys.iter().zip(&leaf.items),
                Some(Child::Branch(branch)) => self.middle.insert(0, &branch.items),
                None => _ = self.middle.remove(0),
            }
        }
    }
}

impl<K, V> DoubleEndedIterator for Range<'_, K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(entry) = self.back.next_back() {
                return Some(entry);
            }
            let Some(siblings) = self.middle.last_mut() else {
                return self.front.next_back();
            };
            match siblings.split_off_last() {
                Some(Child::Leaf(leaf)) => self.back = leaf.keys.iter().zip(&leaf.items),
                Some(Child::Branch(branch)) => self.middle.push(&branch.items),
                None => _ = self.middle.pop(),
            }
        }
    }
}
