//! Reading some consecutive entries of a tree, from either end.

use std::mem;

use smallvec::SmallVec;

use super::search::{count_few_while, count_while};
use super::tree::{Child, Node, Tree};

/// Some entries of a tree, in key order from either end.
pub(crate) struct Range<'a, K, V> {
    front: Run<'a, K, V>,
    /// The whole subtrees between the two runs, in order.
    middle: SmallVec<[&'a [Child<K, V>]; 4]>,
    back: Run<'a, K, V>,
}

/// Consecutive entries of one leaf.
struct Run<'a, K, V> {
    keys: &'a [K],
    values: &'a [V],
}

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    pub(crate) fn iter(&self) -> Range<'_, K, V> {
        self.range(|_| false, |_| true)
    }

    /// The entries that are not `before_start` but are `before_end`. Each predicate must be true
    /// for a prefix of the keys, and false for the rest.
    #[inline]
    pub(super) fn range(
        &self,
        before_start: impl Fn(&K) -> bool,
        before_end: impl Fn(&K) -> bool,
    ) -> Range<'_, K, V> {
        let mut range = Range::default();
        if let Some(root) = &self.root {
            range.cover(root, before_start, before_end);
        }
        range
    }
}

impl<'a, K: Ord + Clone, V> Range<'a, K, V> {
    /// Makes an empty range cover the entries of `child` that are not `before_start` but are
    /// `before_end`.
    fn cover(
        &mut self,
        mut child: &'a Child<K, V>,
        before_start: impl Fn(&K) -> bool,
        before_end: impl Fn(&K) -> bool,
    ) -> Option<()> {
        let until_end = |keys| count_few_while::<K, K>(keys, &before_end);
        loop {
            let branch = match child {
                Child::Branch(branch) => branch,
                Child::Leaf(leaf) => {
                    let from = count_while::<K, K>(&leaf.keys, &before_start);
                    self.front = Run::part(leaf, from, from + until_end(leaf.keys.get(from..)?))?;
                    return Some(());
                }
            };
            let first = branch.route(&before_start);
            let last = first + until_end(branch.keys.get(first + 1..)?);
            child = branch.items.get(first)?;
            if first < last {
                self.cover_from(child, &before_start);
                self.add_subtrees(branch.items.get(first + 1..last)?);
                return self.cover_until(branch.items.get(last)?, &before_end);
            }
        }
    }

    fn cover_from(&mut self, child: &'a Child<K, V>, before: &impl Fn(&K) -> bool) -> Option<()> {
        match child {
            Child::Leaf(leaf) => {
                let from = count_while::<K, K>(&leaf.keys, before);
                self.front = Run::part(leaf, from, leaf.keys.len())?;
            }
            Child::Branch(branch) => {
                let (first, rest) = branch.items.get(branch.route(before)..)?.split_first()?;
                self.cover_from(first, before);
                self.add_subtrees(rest);
            }
        }
        Some(())
    }

    fn cover_until(&mut self, child: &'a Child<K, V>, before: &impl Fn(&K) -> bool) -> Option<()> {
        match child {
            Child::Leaf(leaf) => {
                self.back = Run::part(leaf, 0, count_while::<K, K>(&leaf.keys, before))?;
            }
            Child::Branch(branch) => {
                let (last, rest) = branch.items.get(..=branch.route(before))?.split_last()?;
                self.add_subtrees(rest);
                self.cover_until(last, before);
            }
        }
        Some(())
    }

    fn add_subtrees(&mut self, subtrees: &'a [Child<K, V>]) {
        if !subtrees.is_empty() {
            self.middle.push(subtrees);
        }
    }
}

impl<'a, K, V> Range<'a, K, V> {
    /// The key that `next` would give.
    #[inline]
    pub(super) fn first_key(&mut self) -> Option<&'a K> {
        if self.front.keys.is_empty() {
            self.refill_front();
        }
        self.front.keys.first()
    }

    /// The key that `next_back` would give.
    #[inline]
    pub(super) fn last_key(&mut self) -> Option<&'a K> {
        if self.back.keys.is_empty() {
            self.refill_back();
        }
        self.back.keys.last()
    }

    #[inline(never)]
    fn refill_front(&mut self) {
        while self.front.keys.is_empty() {
            let Some(siblings) = self.middle.first_mut() else {
                return mem::swap(&mut self.front, &mut self.back);
            };
            match siblings.split_off_first() {
                Some(Child::Leaf(leaf)) => self.front = Run::whole(leaf),
                Some(Child::Branch(branch)) => self.middle.insert(0, &branch.items),
                None => _ = self.middle.remove(0),
            }
        }
    }

    #[inline(never)]
    fn refill_back(&mut self) {
        while self.back.keys.is_empty() {
            let Some(siblings) = self.middle.last_mut() else {
                return mem::swap(&mut self.front, &mut self.back);
            };
            match siblings.split_off_last() {
                Some(Child::Leaf(leaf)) => self.back = Run::whole(leaf),
                Some(Child::Branch(branch)) => self.middle.push(&branch.items),
                None => _ = self.middle.pop(),
            }
        }
    }
}

impl<K, V> Default for Range<'_, K, V> {
    fn default() -> Self {
        Self {
            front: Run::EMPTY,
            middle: SmallVec::new(),
            back: Run::EMPTY,
        }
    }
}

impl<'a, K, V> Iterator for Range<'a, K, V> {
    type Item = (&'a K, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.first_key()?;
        let Run { keys, values } = &mut self.front;
        keys.split_off_first().zip(values.split_off_first())
    }
}

impl<K, V> DoubleEndedIterator for Range<'_, K, V> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.last_key()?;
        let Run { keys, values } = &mut self.back;
        keys.split_off_last().zip(values.split_off_last())
    }
}

impl<'a, K, V> Run<'a, K, V> {
    const EMPTY: Self = Self {
        keys: &[],
        values: &[],
    };

    fn whole(leaf: &'a Node<K, V>) -> Self {
        let (keys, values) = (&leaf.keys, &leaf.items);
        Self { keys, values }
    }

    fn part(leaf: &'a Node<K, V>, from: usize, to: usize) -> Option<Self> {
        let (keys, values) = (leaf.keys.get(from..to)?, leaf.items.get(from..to)?);
        Some(Self { keys, values })
    }
}
