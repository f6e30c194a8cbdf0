//! Templates, and edits of them.

use proptest::bool::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};

use crate::testing::blueprint::{NAMES, Part, PartChain, Source};
use crate::testing::design::MemberType;
use crate::testing::{Blueprint, ChainEdit, Design, Edit, pick};

/// Up to five resources in one flat template, each of which may refer to those before it.
pub fn blueprint() -> impl Strategy<Value = Blueprint> {
    parts(0.0)
}

/// A [`blueprint`] in which some resources have a `key`, so that two names can be answered with one
/// id.
pub fn blueprint_with_shared_ids() -> impl Strategy<Value = Blueprint> {
    parts(0.2)
}

/// A [`blueprint`] in which some resources lie in nested stacks, groups and chains.
pub fn tree() -> impl Strategy<Value = Blueprint> {
    let depths = collection::vec(prop_oneof![Just(0), 1..=2_u32], usize::from(2 * NAMES));
    let chains = collection::vec(option::weighted(0.35, chain()), usize::from(NAMES));
    (blueprint(), depths, chains).prop_map(|(mut flat, depths, chains)| {
        for (part, chain) in flat.parts.iter_mut().zip(chains) {
            part.chain = chain;
        }
        flat.nested(depths.iter().fold(0, |all, depth| all << 2 | depth))
    })
}

/// A tree with groups, chains, removal lists, policies and rolling updates. proptest cannot shrink
/// a design, so use [`Design::simpler`] for that.
pub fn design() -> impl Strategy<Value = Design> {
    any::<u64>().no_shrink().prop_map(Design::random)
}

/// A change to one resource.
pub fn edit() -> impl Strategy<Value = Edit> {
    let n = || 0..60_u8;
    let change = select(&[
        ChainEdit::Add,
        ChainEdit::Remove,
        ChainEdit::Reorder,
        ChainEdit::Retype,
        ChainEdit::ToggleConcurrent,
    ]);
    prop_oneof![
        2 => n().prop_map(Edit::Update),
        4 => n().prop_map(Edit::Replace),
        2 => n().prop_map(Edit::Retain),
        2 => n().prop_map(Edit::Rename),
        1 => n().prop_map(Edit::Remove),
        1 => n().prop_map(Edit::Move),
        3 => (n(), change).prop_map(|(n, change)| Edit::Chain(n, change)),
    ]
}

fn chain() -> impl Strategy<Value = PartChain> {
    let members = collection::vec(select(&MemberType::ALL), 1..=3);
    (members, weighted(0.25)).prop_map(|(members, is_concurrent)| PartChain {
        members,
        is_concurrent,
    })
}

fn parts(keyed: f64) -> impl Strategy<Value = Blueprint> {
    collection::vec(part(keyed), 0..=8).prop_map(|drawn| {
        let mut parts: Vec<Part> = Vec::new();
        for mut part in drawn {
            part.map_references(|n| pick(&parts, n).map(|earlier| earlier.name));
            part.key = part
                .key
                .filter(|key| parts.iter().all(|other| other.key != Some(*key)));
            if parts.iter().all(|other| other.name != part.name) {
                parts.push(part);
            }
        }
        Blueprint { parts, nesting: 0 }
    })
}

/// A resource whose references are still plain numbers. `parts` uses them to pick from the earlier
/// resources.
fn part(keyed: f64) -> impl Strategy<Value = Part> {
    let earlier = || 0..12_u8;
    let v =
        prop_oneof![2 => (0..2_u8).prop_map(Source::Number), 1 => earlier().prop_map(Source::Out)];
    let fixed = prop_oneof![7 => Just(Source::Number(0)), 2 => Just(Source::Number(1)), 3 => earlier().prop_map(Source::Id)];
    let link = prop_oneof![5 => Just(Source::Number(0)), 3 => earlier().prop_map(Source::Id), 2 => earlier().prop_map(Source::Relay)];
    let (after, key) = (
        option::weighted(0.25, earlier()),
        (weighted(keyed), 0..2_u8),
    );
    let flags = (weighted(0.1), weighted(0.1), weighted(0.06), weighted(0.2));
    (0..NAMES, (v, fixed, link), after, key, flags).prop_map(
        |(name, sources, after, (has_key, key), flags)| Part {
            name,
            sources: sources.into(),
            after,
            key: has_key.then_some(key),
            is_unique: flags.0,
            is_retained: flags.1,
            is_other_type: flags.2,
            has_secret: flags.3,
            chain: None,
        },
    )
}
