//! Operations on a fleet.

use proptest::bool::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};

use crate::testing::FleetOperation::{self, *};
use crate::testing::fleet::NAMES;
use crate::testing::secret::secret;

/// A number for `pick`. The bound is a multiple of most small counts, so that all items are equally
/// likely.
fn n() -> impl Strategy<Value = u8> {
    0..60_u8
}

/// An operation that a user asks for. Use this strategy if your own workers provision machines and
/// run hooks.
pub fn fleet_request() -> impl Strategy<Value = FleetOperation> {
    let flagged = |chance| (n(), weighted(chance));
    let values = select(&[
        concat!(secret!(), "-a"),
        concat!(secret!(), "-b"),
        concat!(secret!(), "-c"),
        "",
    ]);
    let building = prop_oneof![
        2 => n().prop_map(|application| Deploy { application }),
        8 => flagged(0.8).prop_map(|(application, placed)| AddUnit { application, placed }),
        8 => n().prop_map(|relation| Relate { relation }),
        1 => Just(AddMachine),
        2 => n().prop_map(|machine| AddContainer { machine }),
        2 => (n(), option::of(n())).prop_map(|(unit, machine)| Place { unit, machine }),
    ];
    #[cfg(feature = "yaml")]
    let building =
        prop_oneof![22 => building, 1 => (0..3_u8).prop_map(|units| DeployBundle { units })];
    prop_oneof![
        23 => building,
        7 => (n(), 1..90_u8).prop_map(|(unit, seconds)| Lead { unit, seconds }),
        10 => (n(), flagged(0.5), values).prop_map(|(unit, (relation, as_leader), value)| Write { unit, relation, as_leader, value }),
        4 => (n(), option::of(0..3_u8)).prop_map(|(application, level)| Configure { application, level }),
        3 => (n(), 0..3_u8).prop_map(|(application, revision)| Refresh { application, revision }),
        3 => flagged(0.5).prop_map(|(hook, skip)| Resolve { hook, skip }),
        3 => flagged(0.4).prop_map(|(unit, force)| DestroyUnit { unit, force }),
        3 => n().prop_map(|relation| DestroyRelation { relation }),
        1 => flagged(0.3).prop_map(|(application, force)| DestroyApplication { application, force }),
        2 => flagged(0.6).prop_map(|(machine, force)| DestroyMachine { machine, force }),
    ]
}

/// A [request](fleet_request), or the work of a provisioner or of units' agents.
pub fn fleet_operation() -> impl Strategy<Value = FleetOperation> {
    prop_oneof![
        14 => fleet_request(),
        2 => Just(Provision),
        4 => (1..24_u8).prop_map(|hooks| RunHooks { hooks }),
        1 => n().prop_map(|unit| FailHook { unit }),
    ]
}

/// Up to `length` [operations](fleet_operation), after some that deploy most of the applications.
pub fn fleet_history(length: usize) -> impl Strategy<Value = Vec<FleetOperation>> {
    let deployed = collection::vec(weighted(0.9), NAMES.len());
    (deployed, collection::vec(fleet_operation(), 0..=length)).prop_map(|(deployed, rest)| {
        let first = (0..).zip(deployed).filter(|(_, is_deployed)| *is_deployed);
        (first
            .map(|(application, _)| Deploy { application })
            .chain(rest))
        .collect()
    })
}
