//! `OS::Heat::ResourceGroup`.

use std::collections::BTreeSet;

use smol_str::{SmolStr, ToSmolStr};

use super::value::known_keys;
use crate::stack::data::Data;
use crate::stack::template::declare::number;
use crate::stack::template::error::malformed;
use crate::stack::template::eval::owned::{OF_GROUP, member_in, path_in};
use crate::stack::template::eval::{
    Definition, Inputs, Kind, Owner, PropertyMap, Scope, Secrecy, Served,
};
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::functions::{CallFault, Pattern};
use crate::stack::template::{AttributesRead, TemplateFault};

/// A group's properties. `None` is what is not known yet.
pub(crate) struct Group<'a> {
    pub(crate) count: Option<usize>,
    pub(crate) index_var: Option<SmolStr>,
    member: &'a Data,
    /// The names and ids of the members to remove.
    pub(crate) removals: Option<BTreeSet<SmolStr>>,
    /// Whether only those are removed, and none that was before.
    pub(crate) resets_removals: bool,
    /// How many members are made at once in a new group, and how many are updated at once.
    pub(crate) create_batch: Option<usize>,
    pub(crate) update_batch: Option<usize>,
}

impl<'a> Group<'a> {
    pub(crate) fn new(inputs: &'a Inputs) -> Result<Self, TemplateFault> {
        let (properties, policy) = (inputs.properties.data(), inputs.traits.update_policy.data());
        known_keys(
            properties,
            "its properties",
            &[
                "count",
                "index_var",
                "resource_def",
                "removal_policies",
                "removal_policies_mode",
            ],
        )?;
        known_keys(
            policy,
            "its update_policy",
            &["rolling_update", "batch_create"],
        )?;
        let member = field(properties, "resource_def").ok_or(TemplateFault::MissingKey {
            key: "resource_def",
        })?;
        known_keys(member, "resource_def", &["type", "properties", "metadata"])?;
        let count = whole(properties, "count", 1)?;
        let index_var = match field(properties, "index_var") {
            None => Some("%index%".into()),
            Some(Data::Unknown) => None,
            Some(it) => Some(
                it.as_str()
                    .filter(|it| it.chars().count() >= 3)
                    .cloned()
                    .ok_or(malformed("index_var", "text of three characters or more"))?,
            ),
        };
        let mode = field(properties, "removal_policies_mode");
        let resets_removals = match mode
            .filter(|it| it.is_known())
            .map(|it| it.as_str().map(SmolStr::as_str))
        {
            None | Some(Some("append")) => false,
            Some(Some("update")) => true,
            _ => return Err(malformed("removal_policies_mode", "append or update")),
        };
        let batch = |key, known| {
            let Some(policy) = field(policy, key) else {
                return Ok(None);
            };
            known_keys(policy, key, known)?;
            let most = whole(policy, "max_batch_size", 1)?.unwrap_or(1);
            let spare = count
                .unwrap_or(0)
                .saturating_sub(whole(policy, "min_in_service", 0)?.unwrap_or(0));
            Ok::<_, TemplateFault>(Some(most.min(spare).max(1)))
        };
        Ok(Self {
            count,
            index_var,
            member,
            removals: removals(properties)?.filter(|_| mode.is_none_or(Data::is_known)),
            resets_removals,
            create_batch: batch("batch_create", &["max_batch_size", "pause_time"])?,
            update_batch: batch(
                "rolling_update",
                &["max_batch_size", "min_in_service", "pause_time"],
            )?,
        })
    }

    /// The first `count` numbers that are not removed.
    pub(crate) fn names(count: usize, removed: &BTreeSet<SmolStr>) -> Vec<SmolStr> {
        let numbers = (0_u64..).map(|number| number.to_smolstr());
        numbers
            .filter(|name| !removed.contains(name))
            .take(count)
            .collect()
    }

    /// Sorted by path.
    pub(super) fn members(
        &self,
        names: &[SmolStr],
        owner: Owner<'_>,
        scope: &Scope<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<Definition>, TemplateFault> {
        let written =
            field(self.member, "type").ok_or(TemplateFault::MissingKey { key: "type" })?;
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let section = |key| {
            let section = field(self.member, key)
                .cloned()
                .unwrap_or_else(|| Data::map([]));
            let is_map = section.entries().is_some() || section == Data::Unknown;
            is_map.then_some(section).ok_or(malformed(key, "a map"))
        };
        let (properties, metadata) = (section("properties")?, section("metadata")?.sorted());
        let properties = match (properties.entries(), &self.index_var) {
            (Some(entries), Some(_)) => {
                Data::map(entries.iter().filter(|(_, it)| *it != Data::Null).cloned())
            }
            _ => Data::Unknown,
        };
        let pattern = Pattern::of_member(
            &properties,
            self.index_var.as_deref().unwrap_or("%index%"),
            budget,
        )?;
        let is_secret = owner.is_secret(&"resource_def".into());
        let of_all = read_of_all(&owner.definition.attributes_read);
        let mut members = Vec::with_capacity(names.len());
        for name in names {
            let path = path_in(scope.path(), name);
            if *written == Data::Unknown {
                members.push(Definition::unknown(path));
                continue;
            }
            let written = written
                .as_str()
                .filter(|it| !it.is_empty())
                .ok_or(malformed("type", "a string"))?;
            let served: Served = scope.serve(name, written)?;
            let read = of_all.names().map(footprint::label).sum::<usize>();
            budget.spend(
                footprint::RESOURCE
                    + footprint::label(&path)
                    + footprint::label(written)
                    + footprint::shared(&metadata)
                    + read,
            )?;
            let mut member = Definition::new(path, written, served);
            if member.kind != Kind::None {
                let properties = pattern.for_member(name, budget)?;
                if let Some(nesting) = member.nesting.as_mut().filter(|_| is_secret) {
                    let are_computed = owner
                        .definition
                        .nesting
                        .iter()
                        .any(|it| it.has_computed_names);
                    nesting.has_computed_names = are_computed || member.kind == Kind::Group;
                    nesting.secret_properties = properties
                        .written_entries()
                        .map(|it| it.0.clone())
                        .collect();
                }
                (member.properties, member.metadata) = (
                    PropertyMap::constant(properties),
                    PropertyMap::constant(metadata.clone()),
                );
            }
            member.secrecy = if is_secret {
                Secrecy::Values
            } else {
                Secrecy::None
            };
            member.attributes_read = of_all.clone();
            members.push(member);
        }
        members.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(members)
    }
}

/// The attribute of every member that an attribute of their group stands for, if it does.
pub(super) fn of_members(attribute: &str) -> Option<&str> {
    let is_own = OF_GROUP.contains(&attribute) || member_in(attribute).is_some();
    (!is_own).then(|| attribute.strip_prefix("attributes.").unwrap_or(attribute))
}

fn read_of_all(of_group: &AttributesRead) -> AttributesRead {
    let mut read = AttributesRead::default();
    of_group
        .names()
        .filter_map(of_members)
        .for_each(|name| read.add(Some(name.into())));
    read
}

fn field<'a>(map: &'a Data, key: &str) -> Option<&'a Data> {
    if *map == Data::Unknown {
        Some(map)
    } else {
        map.get(key).filter(|it| **it != Data::Null)
    }
}

fn whole(map: &Data, key: &'static str, default: usize) -> Result<Option<usize>, TemplateFault> {
    match field(map, key).map(|it| (it, number(it))) {
        None => Ok(Some(default)),
        Some((Data::Unknown, _)) => Ok(None),
        Some((_, Some(Data::Unsigned(number)))) => {
            Ok(Some(usize::try_from(number).unwrap_or(usize::MAX)))
        }
        Some((_, Some(Data::Float(number)))) if number >= 0.0 && number.fract() == 0.0 => {
            Ok(Some(number as usize))
        }
        Some(_) => Err(malformed(key, "a whole number, of 0 or more")),
    }
}

fn removals(properties: &Data) -> Result<Option<BTreeSet<SmolStr>>, TemplateFault> {
    let refused = || {
        malformed(
            "removal_policies",
            "a list of maps, each with a `resource_list`",
        )
    };
    let Some(policies) = field(properties, "removal_policies") else {
        return Ok(Some(BTreeSet::new()));
    };
    if !policies.is_known() {
        return Ok(None);
    }
    let mut names = BTreeSet::new();
    for policy in policies.items().ok_or_else(refused)? {
        known_keys(policy, "a removal policy", &["resource_list"])?;
        let list = field(policy, "resource_list")
            .map_or(Some(&[][..]), Data::items)
            .ok_or_else(refused)?;
        names.extend(list.iter().filter_map(Data::as_text).map(SmolStr::from));
    }
    Ok(Some(names))
}

impl From<CallFault> for TemplateFault {
    fn from(fault: CallFault) -> Self {
        match fault {
            CallFault::Arguments(expected) => malformed("resource_def", expected),
            CallFault::Exhausted(exhausted) => exhausted.into(),
        }
    }
}
