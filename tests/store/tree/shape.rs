//! The tree stays well formed, and agrees with a `BTreeMap`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tree::{Child, FULL, Node, Tree};

type Bounds<'a> = (Option<&'a u16>, Option<&'a u16>);

/// Panics unless the tree is well formed. Returns the number of leaves.
fn validate(tree: &Tree<u16, u32>) -> usize {
    let mut leaves = Vec::new();
    if let Some(root) = &tree.root {
        visit(root, (None, None), 0, &mut leaves);
    }
    let is_level = leaves.is_sorted_by(|a, b| a.0 == b.0);
    assert!(is_level, "the leaves are at different depths");
    assert_eq!(leaves.iter().map(|leaf| leaf.1).sum::<usize>(), tree.len());
    leaves.len()
}

/// Lists each leaf's depth and size.
fn visit(child: &Child<u16, u32>, bounds: Bounds<'_>, depth: usize, to: &mut Vec<(usize, usize)>) {
    match child {
        Child::Leaf(leaf) => {
            check_node(leaf, &leaf.keys, bounds);
            assert!(depth == 0 || leaf.keys.len() >= 2, "a leaf is nearly empty");
            to.push((depth, leaf.keys.len()));
        }
        Child::Branch(branch) => {
            check_node(branch, &branch.keys[1..], bounds);
            assert!(branch.items.len() >= 2, "a child has no sibling");
            let is_bound = bounds.0.is_none_or(|lower| branch.keys[0] == *lower);
            assert!(is_bound, "a branch's first key is not its lower bound");
            for (at, item) in branch.items.iter().enumerate() {
                let lower = branch.keys.get(at).filter(|_| at > 0).or(bounds.0);
                let upper = branch.keys.get(at + 1).or(bounds.1);
                visit(item, (lower, upper), depth + 1, to);
            }
        }
    }
}

fn check_node<T>(node: &Node<u16, T>, consulted: &[u16], (lower, upper): Bounds<'_>) {
    assert_eq!(node.keys.len(), node.items.len());
    assert!(node.keys.len() < FULL, "a full node was not split");
    assert!(
        consulted.is_sorted_by(|a, b| a < b),
        "keys are out of order"
    );
    let is_within =
        |key| lower.is_none_or(|bound| bound <= key) && upper.is_none_or(|bound| key < bound);
    assert!(
        consulted.iter().all(is_within),
        "a key is in the wrong node"
    );
}

/// Inserts or removes `count` keys, `stride` apart. Keys wrap around, so a large stride descends or
/// scatters.
#[derive(Clone, Debug)]
struct Run {
    inserts: bool,
    start: u16,
    stride: u16,
    count: u16,
}

fn run() -> impl Strategy<Value = Run> {
    let stride = prop_oneof![Just(1), Just(u16::MAX), 2..4_u16, any::<u16>()];
    let parts = (any::<bool>(), 0..2048_u16, stride, 1..1500_u16);
    parts.prop_map(|(inserts, start, stride, count)| Run {
        inserts,
        start,
        stride,
        count,
    })
}

fn config() -> ProptestConfig {
    let mut config = ProptestConfig::default();
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    ProptestConfig {
        failure_persistence: None,
        ..config
    }
}

/// Checks a range, and each key in it, against a model. The bits of `from_front` choose which end
/// each step reads.
fn check_reads<K: Ord + Clone>(
    keys: &[u16],
    wrap: fn(u16) -> K,
    bounds: Range<u16>,
    from_front: u64,
) {
    let mut tree = Tree::new();
    keys.iter().for_each(|key| tree.insert(&wrap(*key), *key));
    let model: BTreeSet<_> = keys.iter().collect();
    for key in bounds.clone() {
        assert_eq!(tree.get(&wrap(key)), model.get(&key).copied());
    }
    let (start, end) = (wrap(bounds.start), wrap(bounds.end));
    let mut found = (tree.range(|key| *key < start, |key| *key < end)).map(|(_, value)| value);
    let mut expected = model.into_iter().filter(|key| bounds.contains(key));
    for step in 0..=keys.len() {
        match from_front >> (step % 64) & 1 {
            1 => assert_eq!(found.next(), expected.next()),
            _ => assert_eq!(found.next_back(), expected.next_back()),
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_version_keeps_its_shape_and_its_entries(runs in prop::collection::vec(run(), 1..12)) {
        let (mut tree, mut model, mut versions) = (Tree::new(), BTreeMap::new(), Vec::new());
        for (value, run) in (0..).zip(runs) {
            for step in 0..run.count {
                let key = run.start.wrapping_add(step.wrapping_mul(run.stride)) % 2048;
                if run.inserts {
                    tree.insert(&key, value);
                    model.insert(key, value);
                } else {
                    tree.remove(&key);
                    model.remove(&key);
                }
                if step % 97 == 0 {
                    validate(&tree);
                }
            }
            versions.push((tree.clone(), model.clone()));
        }
        for (tree, model) in &versions {
            validate(tree);
            prop_assert!(tree.iter().eq(model) && tree.iter().rev().eq(model.iter().rev()));
        }
    }

    #[test]
    fn both_kinds_of_search_find_the_same_keys_and_ranges(
        run in run(),
        (start, length) in (0..2048_u16, prop_oneof![-3..6_i16, 0..2048_i16]),
        from_front in any::<u64>(),
    ) {
        let keys = (0..run.count).map(|step| step.wrapping_mul(run.stride) % 2048);
        let (keys, end) = (keys.collect::<Vec<_>>(), start.saturating_add_signed(length));
        check_reads(&keys, |key| key, start..end, from_front);
        check_reads(&keys, Box::new, start..end, from_front);
    }
}

#[test]
fn ascending_keys_leave_the_leaves_nearly_full() {
    let mut tree = Tree::new();
    (0..22_000).for_each(|key| tree.insert(&key, 0));
    assert_eq!(validate(&tree), 22_000 / (FULL - 2));
}
