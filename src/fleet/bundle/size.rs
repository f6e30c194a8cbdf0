//! How much a bundle would add to a state, counted before anything is written.
//!
//! Every unit has a record in each relation of its application, and every principal unit gets a
//! unit of each subordinate application. Both multiply, so a short file can ask for millions of
//! records.

use std::collections::{BTreeMap, BTreeSet};

use super::check::Checked;
use super::{Bundle, BundleError, BundleFault};
use crate::fleet::relation::Party;
use crate::fleet::{Application, ApplicationName, Life, Relation, Role};
use crate::store::View;

/// A record takes about a kilobyte until the one transaction that adds them all has committed.
const MAX_RECORDS: u64 = 250_000;

/// Each machine stores a copy of its base, so this many bytes of a base count as one record.
const BASE_BYTES_PER_RECORD: usize = 1024;

/// Refuses a bundle that would add more than [`MAX_RECORDS`] to this state.
pub(super) fn check_size(
    view: &View,
    bundle: &Bundle,
    applications: &[Checked<'_>],
) -> Result<(), BundleError> {
    let plan = Projection::new(view, bundle, applications);
    let of_applications = plan.units.keys().map(|name| plan.application_share(name));
    let of_relations = (plan.relations.iter()).map(|(file, new)| plan.relation_share(file, new));
    let shares = Vec::from_iter(of_applications.chain(of_relations));
    let total = |part: fn(&Share<'_>) -> u64| sum(shares.iter().map(part));
    let records = total(|share| share.records());
    match shares.iter().max_by_key(|share| share.records()) {
        Some(largest) if records > MAX_RECORDS => Err(BundleError::new(
            largest.file,
            largest.application.map(ApplicationName::as_str),
            BundleFault::TooLarge {
                records,
                limit: MAX_RECORDS,
                units: total(|share| share.units),
                relations: total(|share| share.relations),
                memberships: total(|share| share.memberships),
            },
        )),
        _ => Ok(()),
    }
}

/// What one application or one listed relation adds, and the file that asks for it.
struct Share<'a> {
    file: &'a str,
    application: Option<&'a ApplicationName>,
    units: u64,
    relations: u64,
    memberships: u64,
    /// The records for the application itself, and for its machines' long bases.
    others: u64,
}

impl Share<'_> {
    fn records(&self) -> u64 {
        sum([self.units, self.relations, self.memberships, self.others])
    }
}

/// The number of Alive units of an application, once every principal has its subordinates.
#[derive(Clone, Copy, Default)]
struct UnitCount {
    added: u64,
    /// The existing units plus the added ones.
    total: u64,
}

/// The model as it would be after the bundle is deployed.
struct Projection<'a> {
    view: &'a View,
    bundle: &'a Bundle,
    applications: BTreeMap<&'a ApplicationName, Checked<'a>>,
    /// The listed relations that do not exist yet, each with its file.
    relations: Vec<(&'a str, Relation)>,
    /// The bundle's applications, and any others that are subordinate to them.
    units: BTreeMap<ApplicationName, UnitCount>,
}

impl<'a> Projection<'a> {
    fn new(view: &'a View, bundle: &'a Bundle, applications: &[Checked<'a>]) -> Self {
        let mut plan = Self {
            view,
            bundle,
            applications: (applications.iter().map(|checked| (checked.name, *checked))).collect(),
            relations: Vec::new(),
            units: BTreeMap::new(),
        };
        plan.relations = plan.new_relations();
        plan.units = plan.unit_counts();
        plan
    }

    /// The relations that the bundle would add. The list ends at the first invalid or repeated
    /// relation, since deploying fails there with its own error.
    fn new_relations(&self) -> Vec<(&'a str, Relation)> {
        let find = |name: &ApplicationName| {
            self.applications.get(name).map(|checked| Party {
                name: checked.name,
                life: Life::Alive,
                is_subordinate: checked.charm.is_subordinate(),
                endpoints: checked.charm.endpoints(),
            })
        };
        let mut listed = BTreeSet::new();
        let planned = self.bundle.relations.iter().map_while(|sourced| {
            let sides = sourced.value.each_ref().map(|side| side.as_str());
            let (relation, exists) = Relation::planned(self.view, find, sides).ok()?;
            let is_first = listed.insert(Vec::from_iter(relation.endpoints().cloned()));
            is_first.then(|| (!exists).then_some((&*sourced.file, relation)))
        });
        planned.flatten().collect()
    }

    fn unit_counts(&self) -> BTreeMap<ApplicationName, UnitCount> {
        let new = self.relations.iter().map(|(_, relation)| (relation, false));
        let old = (self.applications.keys()).flat_map(|name| self.alive_relations(name));
        // Maps each pair of a subordinate application and a principal to whether they are already
        // related.
        let mut links = BTreeMap::new();
        for (relation, exists) in new.chain(old.map(|relation| (relation, true))) {
            for side in relation.applications() {
                links.extend(
                    relation
                        .principal_of(side)
                        .map(|host| ((side, host), exists)),
                );
            }
        }
        let mut counts = BTreeMap::new();
        for (&name, checked) in &self.applications {
            let is_principal = !checked.charm.is_subordinate();
            let count = is_principal.then(|| self.principal_units(name));
            counts.insert(name.clone(), count.unwrap_or_default());
        }
        for ((subordinate, principal), is_linked) in links {
            let hosts = self.principal_units(principal);
            let count: &mut UnitCount = counts.entry(subordinate.clone()).or_default();
            let added = if is_linked { hosts.added } else { hosts.total };
            count.added = count.added.saturating_add(added);
            count.total = count.total.saturating_add(hosts.total);
        }
        counts
    }

    fn principal_units(&self, name: &ApplicationName) -> UnitCount {
        let alive = (self.view.peek::<Application>(name)).map_or(0, |row| row.alive_units());
        let wanted = (self.applications.get(name)).map_or(0, |checked| checked.spec.units.value);
        let total = alive.max(wanted as u64);
        UnitCount {
            added: total - alive,
            total,
        }
    }

    /// Counts the units of one side that belong in a relation: all of them, or only those beside
    /// one principal application.
    fn members(&self, side: &ApplicationName, principal: Option<&ApplicationName>) -> UnitCount {
        (self.units.get(principal.unwrap_or(side)).copied()).unwrap_or_default()
    }

    fn alive_relations(&self, name: &ApplicationName) -> impl Iterator<Item = &'a Relation> {
        let relations = self.view.relations_of(name).map(|row| &**row);
        relations.filter(|relation| relation.life.is_alive())
    }

    /// Counts an application, its new units, its new peer relations, and its new units' memberships
    /// of existing relations.
    fn application_share<'s>(&'s self, name: &'s ApplicationName) -> Share<'s> {
        let (checked, units) = (self.applications.get(name), self.members(name, None));
        let endpoints = checked.map(|checked| checked.charm.endpoints());
        // A refresh ends the peer relations that the new charm does not serve.
        let kept = Vec::from_iter(self.alive_relations(name).filter(|relation| {
            let is_served = |endpoints| relation.served_by(name, endpoints).is_some();
            !relation.is_peer() || endpoints.is_none_or(is_served)
        }));
        let peers = (endpoints.into_iter().flatten()).filter(|end| end.role() == Role::Peer);
        let kept_peers = kept.iter().filter(|relation| relation.is_peer());
        let relations = peers.count().saturating_sub(kept_peers.count()) as u64;
        let in_kept =
            (kept.iter()).map(|relation| self.members(name, relation.principal_of(name)).added);
        let is_new = self.view.peek::<Application>(name).is_none();
        let bases = checked.map_or(0, |checked| self.base_records(checked));
        Share {
            file: checked.map_or(&self.bundle.file, |checked| match units.added {
                1.. if !checked.charm.is_subordinate() => &checked.spec.units.file,
                _ => &checked.spec.location.file,
            }),
            application: Some(name),
            units: units.added,
            relations,
            memberships: sum(in_kept.chain([relations.saturating_mul(units.total)])),
            others: sum([is_new.into(), bases.saturating_mul(units.added)]),
        }
    }

    /// How many records the base of one unit's machine counts for.
    fn base_records(&self, checked: &Checked<'_>) -> u64 {
        let own = self.bundle.base_or_default(&checked.spec.base);
        // A declared machine uses the bundle's base, not the application's.
        let of_declared =
            (!checked.spec.to.value.is_empty()).then(|| self.bundle.base_or_default(&None));
        let bytes = own.len().max(of_declared.map_or(0, str::len));
        match checked.charm.is_subordinate() {
            true => 0,
            false => (bytes / BASE_BYTES_PER_RECORD) as u64,
        }
    }

    /// Counts a new relation, with a membership for every old and new unit that belongs in it.
    fn relation_share<'s>(&self, file: &'s str, relation: &'s Relation) -> Share<'s> {
        let members = |side| self.members(side, relation.principal_of(side)).total;
        Share {
            file,
            application: relation.applications().next(),
            units: 0,
            relations: 1,
            memberships: sum(relation.applications().map(members)),
            others: 0,
        }
    }
}

fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
