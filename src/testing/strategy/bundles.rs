//! A strategy for bundles.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use proptest::bool::weighted;
use proptest::prelude::*;
use proptest::{collection, option};
use serde_json::{Value, json};

use super::charms::{charm, value_of};
use crate::Role;
use crate::fleet::{Bundle, BundleError, Charm};
use crate::testing::pick;

/// A bundle's file, with the charm of each of its applications. `Debug` prints both.
#[derive(Clone)]
#[non_exhaustive]
pub struct BundleText {
    /// The text of `bundle.yaml`.
    pub yaml: String,
    /// The charms, each of which has the name of its application.
    pub charms: BTreeMap<String, Charm>,
}

impl BundleText {
    /// Parses the file, and attaches the charms.
    ///
    /// # Errors
    ///
    /// None are expected, unless you have changed the file or the charms.
    pub fn bundle(&self) -> Result<Bundle, BundleError> {
        let charm = |name: &str| {
            self.charms
                .get(name)
                .cloned()
                .unwrap_or_else(|| Charm::new(name))
        };
        Bundle::from_yaml("bundle.yaml", &self.yaml)?.fetch_charms(|wanted| Ok(charm(wanted.name)))
    }
}

impl fmt::Debug for BundleText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {:?}", self.yaml, self.charms.values())
    }
}

/// An application's charm, an optional entry of `to` for each unit, and values for the options.
type Application = (Charm, Vec<Option<(bool, u8)>>, Vec<u8>);

/// A bundle of up to four applications that deploys on an empty model, with options, relations and
/// every kind of placement.
pub fn bundle() -> impl Strategy<Value = BundleText> {
    let application = |name| {
        let units = collection::vec(option::of((weighted(0.3), 0..60_u8)), 0..=3);
        (charm(name), units, collection::vec(0..3_u8, 0..=3))
    };
    let others = ["web", "log", "cache"].map(|name| option::weighted(0.7, application(name)));
    let relations = collection::vec(0..60_u8, 0..=5);
    (application("db"), others, relations).prop_map(|(first, others, relations)| {
        render_bundle(
            &Vec::from_iter([first].into_iter().chain(others.into_iter().flatten())),
            &relations,
        )
    })
}

fn render_bundle(drawn: &[Application], relations: &[u8]) -> BundleText {
    let (mut applications, mut machines) = (json!({}), json!({}));
    let mut targets = Vec::from(["new", "0", "1"].map(String::from));
    for (charm, units, values) in drawn {
        let (name, units) = (
            charm.name(),
            if charm.is_subordinate() {
                &[][..]
            } else {
                units
            },
        );
        let mut to = Vec::new();
        for &(in_container, n) in units.iter().flatten() {
            let target = pick(&targets, n).cloned().unwrap_or_default();
            if target.parse::<u8>().is_ok() {
                machines[&target] = Value::Null;
            }
            to.push(format!(
                "{}{target}",
                if in_container { "lxd:" } else { "" }
            ));
        }
        let options = charm
            .options()
            .iter()
            .zip(values)
            .map(|((name, spec), n)| (name, value_of(spec.kind(), *n)));
        applications[name] = json!({"charm": name, "num_units": units.len(), "to": to, "options": BTreeMap::from_iter(options)});
        targets.push(name.into());
        targets.extend((0..units.len()).map(|at| format!("{name}/{at}")));
    }
    let charms = Vec::from_iter(drawn.iter().map(|(charm, ..)| charm));
    let document = json!({"machines": machines, "applications": applications, "relations": pick_relations(&charms, relations)});
    BundleText {
        yaml: document.to_string(),
        charms: charms
            .into_iter()
            .map(|charm| (charm.name().into(), charm.clone()))
            .collect(),
    }
}

/// Picks some of the relations that the charms allow, without repeats and within the endpoints'
/// limits.
fn pick_relations(charms: &[&Charm], picks: &[u8]) -> BTreeSet<[String; 2]> {
    let ends = |role| {
        charms.iter().flat_map(move |charm| {
            let declared = charm
                .endpoints()
                .iter()
                .filter(move |end| end.role() == role);
            declared.map(|end| (charm.name(), end.name(), end.interface(), end.limit()))
        })
    };
    let implicit = charms
        .iter()
        .filter(|charm| !charm.is_subordinate())
        .map(|charm| (charm.name(), "juju-info", "juju-info", None));
    let providers = Vec::from_iter(ends(Role::Provider).chain(implicit));
    let pairs =
        ends(Role::Requirer).flat_map(|one| providers.iter().map(move |other| [one, *other]));
    let possible =
        Vec::from_iter(pairs.filter(|[one, other]| one.0 != other.0 && one.2 == other.2));
    let mut chosen = BTreeSet::<[String; 2]>::new();
    for pair in picks.iter().filter_map(|n| pick(&possible, *n)) {
        let sides = pair.map(|(application, endpoint, ..)| format!("{application}:{endpoint}"));
        let count = |side| chosen.iter().filter(|pair| pair.contains(side)).count();
        if (sides.iter().zip(pair))
            .all(|(side, end)| end.3.is_none_or(|limit| count(side) < limit as usize))
        {
            chosen.insert(sides);
        }
    }
    chosen
}
