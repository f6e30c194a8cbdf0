//! Resolves owners and values ahead of the traversal, for checks and deletion policies.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::stack::data::Data;
use crate::stack::template::{
    Bound, BoundOutput, Budget, Definition, Kind, OwnerAttribute, Resolved, Resolver, Secrecy,
    Target, Targets, Tolerance, post_order, value_attributes,
};
use crate::stack::{ResolveError, StackLimits, TemplateFault};

/// Resolves references as far as is possible now. It uses the values and outputs that have been
/// added from the new template, and falls back to `stored` for everything else.
pub(crate) struct Precheck<'a> {
    limits: StackLimits,
    stored: &'a dyn Targets,
    values: BTreeMap<SmolStr, (Data, Secrecy)>,
    outputs: BTreeMap<SmolStr, Vec<BoundOutput>>,
    /// The kind of each group or chain, and the paths of its members.
    groups: BTreeMap<SmolStr, (Kind, Vec<SmolStr>)>,
    /// A cache of the owners' attributes that were costly to compute, by owner and name.
    readings: BTreeMap<(SmolStr, SmolStr), OwnerAttribute>,
    pub(crate) budget: Budget,
    /// Whether any reference has been followed.
    pub(crate) has_read: bool,
}

impl<'a> Precheck<'a> {
    pub(crate) fn new(limits: StackLimits, stored: &'a dyn Targets, budget: Budget) -> Self {
        Self {
            limits,
            stored,
            values: BTreeMap::new(),
            outputs: BTreeMap::new(),
            groups: BTreeMap::new(),
            readings: BTreeMap::new(),
            budget,
            has_read: false,
        }
    }

    pub(crate) fn resolve(
        &mut self,
        definition: &Definition,
        tolerance: Tolerance,
    ) -> Result<Resolved, ResolveError> {
        let mut resolver = Resolver::new(self.limits, self, tolerance);
        resolver.budget = self.budget;
        let resolved = resolver.definition(definition);
        let (budget, lookups) = (resolver.budget, resolver.lookups);
        for (owner, reading) in resolver.costly {
            self.readings.insert((owner, reading.name.clone()), reading);
        }
        (self.budget, self.has_read) = (budget, self.has_read || lookups > 0);
        resolved
    }

    /// Makes later references read these outputs of a nested template instead of the stored ones.
    pub(crate) fn add_outputs(&mut self, path: &SmolStr, outputs: Vec<BoundOutput>) {
        self.outputs.insert(path.clone(), outputs);
    }

    /// Makes later references read the owner's newly bound nested stack instead of any stored one.
    pub(crate) fn add_owner(&mut self, owner: &Definition, inside: Bound) {
        if owner.kind.has_members() {
            let members = inside.definitions.into_iter().map(|member| member.name);
            self.groups
                .insert(owner.name.clone(), (owner.kind, members.collect()));
        }
        self.add_outputs(&owner.name, inside.outputs);
    }

    /// Lets later references read an `OS::Heat::Value`.
    pub(crate) fn add_value(
        &mut self,
        path: &SmolStr,
        value: &Resolved,
    ) -> Result<(), TemplateFault> {
        let attributes = value_attributes(value.inputs.properties.data(), &mut self.budget)?;
        (self.values).insert(path.clone(), (attributes.sorted(), value.secrecy));
        Ok(())
    }
}

impl Targets for Precheck<'_> {
    fn target(&self, path: &SmolStr) -> Option<Target<'_>> {
        let stored = self.stored.target(path);
        let Some((attributes, secrecy)) = self.values.get(path) else {
            let Some(outputs) = self.outputs.get(path) else {
                return stored;
            };
            return Some(Target {
                kind: (self.groups.get(path)).map_or(Kind::Template, |(kind, _)| *kind),
                physical_id: stored.and_then(|stored| stored.physical_id),
                attributes: &Data::Null,
                secrecy: Secrecy::None,
                outputs,
                removed: stored.and_then(|stored| stored.removed),
            });
        };
        Some(Target {
            kind: Kind::Value,
            physical_id: stored.and_then(|stored| stored.physical_id),
            attributes,
            secrecy: *secrecy,
            outputs: &[],
            removed: None,
        })
    }

    fn cached(&self, owner: &SmolStr, name: &str) -> Option<OwnerAttribute> {
        self.readings.get(&(owner.clone(), name.into())).cloned()
    }

    fn members(&self, group: &SmolStr) -> Vec<SmolStr> {
        (self.groups.get(group)).map_or_else(
            || self.stored.members(group),
            |(_, members)| members.clone(),
        )
    }
}

/// The owners and values among one stack's definitions, with dependencies first.
pub(crate) fn owners_and_values<'d>(
    definitions: impl Iterator<Item = &'d Definition>,
) -> Vec<&'d Definition> {
    let served =
        definitions.filter(|definition| !matches!(definition.kind, Kind::Host | Kind::None));
    let mut served = Vec::from_iter(served);
    served.sort_by(|a, b| a.name.cmp(&b.name));
    let index = |name: &SmolStr| served.binary_search_by(|other| other.name.cmp(name)).ok();
    let indexes = |definition: &&Definition| definition.requires.iter().filter_map(index).collect();
    let order = post_order(&Vec::from_iter(served.iter().map(indexes)));
    order
        .into_iter()
        .filter_map(|at| served.get(at).copied())
        .collect()
}
