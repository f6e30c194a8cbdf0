//! Compares two versions of a tree, in time proportional to their differences.

use std::cmp::Ordering;
use std::iter::Zip;
use std::slice;
use std::sync::Arc;

use super::tree::{Child, Tree};

/// A key with its value in the earlier tree and in the later one.
pub(super) type EntryPair<'a, K, V> = (&'a K, Option<&'a V>, Option<&'a V>);

/// Merges the entries of two trees in key order, skipping the nodes that the trees share.
pub(super) fn unshared<'a, K: Ord, V>(
    earlier: Option<&'a Tree<K, V>>,
    later: Option<&'a Tree<K, V>>,
) -> impl Iterator<Item = EntryPair<'a, K, V>> {
    let (mut old, mut new) = (Walk::new(earlier), Walk::new(later));
    std::iter::from_fn(move || {
        loop {
            let order = match (old.peek(), new.peek()) {
                (WalkItem::End, WalkItem::End) => return None,
                (WalkItem::Node(a, _), WalkItem::Node(b, _)) if is_same(a, b) => {
                    old.skip();
                    new.skip();
                    continue;
                }
                // Open the taller node first, since it may contain the other.
                (WalkItem::Node(_, a), WalkItem::Node(_, b)) if a < b => {
                    new.open();
                    continue;
                }
                (WalkItem::Node(..), _) => {
                    old.open();
                    continue;
                }
                (_, WalkItem::Node(..)) => {
                    new.open();
                    continue;
                }
                (WalkItem::Entry(a), WalkItem::Entry(b)) => a.cmp(b),
                (WalkItem::Entry(_), WalkItem::End) => Ordering::Less,
                (WalkItem::End, WalkItem::Entry(_)) => Ordering::Greater,
            };
            let old = order.is_le().then(|| old.entries.next()).flatten();
            let new = order.is_ge().then(|| new.entries.next()).flatten();
            return Some((old.or(new)?.0, old.map(|e| e.1), new.map(|e| e.1)));
        }
    })
}

fn is_same<K, V>(a: &Child<K, V>, b: &Child<K, V>) -> bool {
    match (a, b) {
        (Child::Leaf(a), Child::Leaf(b)) => Arc::ptr_eq(a, b),
        (Child::Branch(a), Child::Branch(b)) => Arc::ptr_eq(a, b),
        _ => false,
    }
}

enum WalkItem<'a, K, V> {
    Entry(&'a K),
    /// A subtree and its height, which is 0 for a leaf.
    Node(&'a Child<K, V>, usize),
    End,
}

/// The unvisited part of a tree: the rest of the current leaf, and a stack of subtrees with the
/// next on top.
struct Walk<'a, K, V> {
    entries: Zip<slice::Iter<'a, K>, slice::Iter<'a, V>>,
    nodes: Vec<(&'a Child<K, V>, usize)>,
}

impl<'a, K, V> Walk<'a, K, V> {
    fn new(tree: Option<&'a Tree<K, V>>) -> Self {
        let root = tree.and_then(|tree| tree.root.as_ref());
        let path = std::iter::successors(root, |child| match child {
            Child::Branch(branch) => branch.items.first(),
            Child::Leaf(_) => None,
        });
        let height = path.count().saturating_sub(1);
        Self {
            entries: [].iter().zip(&[]),
            nodes: root.into_iter().map(|root| (root, height)).collect(),
        }
    }

    fn peek(&self) -> WalkItem<'a, K, V> {
        match (self.entries.clone().next(), self.nodes.last()) {
            (Some((key, _)), _) => WalkItem::Entry(key),
            (None, Some(&(node, height))) => WalkItem::Node(node, height),
            (None, None) => WalkItem::End,
        }
    }

    fn skip(&mut self) {
        self.nodes.pop();
    }

    fn open(&mut self) {
        match self.nodes.pop() {
            Some((Child::Leaf(leaf), _)) => self.entries = leaf.keys.iter().zip(&leaf.items),
            Some((Child::Branch(branch), height)) => {
                let below = height.saturating_sub(1);
                (self.nodes).extend(branch.items.iter().rev().map(|child| (child, below)));
            }
            None => {}
        }
    }
}
