//! A strategy for charms.

use proptest::bool::weighted;
use proptest::collection;
use proptest::prelude::*;
use proptest::sample::select;

use crate::fleet::{Charm, OptionSpec, OptionType, OptionValue};
use crate::testing::SECRET;
use crate::{Endpoint, Role};

/// A charm with this name. All charms draw their endpoints and options from one small set. Two
/// charms can therefore usually be related, and a refresh from one to another can add, drop or
/// change an endpoint or an option.
pub fn charm(name: &str) -> impl Strategy<Value = Charm> + use<> {
    let role = select(&[Role::Provider, Role::Requirer, Role::Peer]);
    let endpoint = (
        role,
        select(&["sql", "http"]),
        prop_oneof![4 => Just(0), 1 => 1..3_u32],
    );
    let endpoints = collection::btree_map(select(&["a", "b", "c", "d"]), endpoint, 0..=4);
    let options = collection::btree_map(select(&["x", "y", "z"]), (value(), any::<bool>()), 0..=3);
    let name = name.to_owned();
    (0..3_u64, weighted(0.25), endpoints, options).prop_map(
        move |(revision, is_subordinate, endpoints, options)| {
            let mut charm = Charm::new(&name).with_revision(revision);
            if is_subordinate {
                let host = Endpoint::requirer("host", "juju-info").container_scoped();
                charm = charm.subordinate().endpoint(host);
            }
            for (name, (role, interface, limit)) in endpoints {
                charm = charm.endpoint(Endpoint::new(name, role, interface).with_limit(limit));
            }
            for (name, ((kind, value), has_default)) in options {
                let spec = OptionSpec::new(kind);
                charm = charm.option(
                    name,
                    if has_default {
                        spec.with_default(value)
                    } else {
                        spec
                    },
                );
            }
            charm
        },
    )
}

fn value() -> impl Strategy<Value = (OptionType, OptionValue)> {
    use OptionType::{Boolean, Float, Int, Secret, String};
    (select(&[String, Int, Float, Boolean, Secret]), 0..3_u8)
        .prop_map(|(kind, n)| (kind, value_of(kind, n)))
}

pub(super) fn value_of(kind: OptionType, n: u8) -> OptionValue {
    match kind {
        OptionType::String => format!("{SECRET}-{n}").into(),
        OptionType::Int => i64::from(n).into(),
        OptionType::Float => (f64::from(n) + 0.5).into(),
        OptionType::Boolean => (n == 1).into(),
        OptionType::Secret => format!("secret:{SECRET}-{n}").into(),
    }
}
