//! `OS::Heat::ResourceGroup`.

use std::collections::BTreeSet;
use std::time::Duration;

use smol_str::{SmolStr, ToSmolStr};

use super::value::known_keys;
use crate::stack::data::Data;
use crate::stack::template::declare::number;
use crate::stack::template::error::malformed;
use crate::stack::template::eval::owned::{of_members, path_in};
use crate::stack::template::eval::{Definition, Inputs, Kind, Owner, PropertyMap, Scope, Secrecy};
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::functions::{CallFault, Pattern};
use crate::stack::template::{AttributesRead, TemplateFault};

/// A group's properties. `None` is what is not known yet.
pub(crate) struct Group<'a> {
    pub(crate) count: Option<usize>,
    pub(crate) index_var: Option<SmolStr>,
    member: &'a Data,
    /// The names and ids of the members to remove, as they are listed.
    pub(crate) removals: Option<Vec<SmolStr>>,
    /// Whether only those are removed, and none that was before.
    pub(crate) resets_removals: bool,
    /// The pace at which a new group is made, and that at which a group is updated.
    create_pace: Option<Pace>,
    update_pace: Option<Pace>,
}

/// How many members are worked on at once, and how long the next batch waits.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) size: usize,
    pub(crate) pause: Duration,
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
        let index_var = index_var(properties)?;
        let mode = field(properties, "removal_policies_mode");
        let resets_removals = match mode
            .filter(|it| it.is_known())
            .map(|it| it.as_str().map(SmolStr::as_str))
        {
            None | Some(Some("append")) => false,
            Some(Some("update")) => true,
            _ => return Err(malformed("removal_policies_mode", "append or update")),
        };
        let pace = |key, known| {
            let Some(policy) = field(policy, key) else {
                return Ok(None);
            };
            known_keys(policy, key, known)?;
            let most = whole(policy, "max_batch_size", 1)?.unwrap_or(1);
            let spare = count
                .unwrap_or(0)
                .saturating_sub(whole(policy, "min_in_service", 0)?.unwrap_or(0));
            let (size, pause) = (most.min(spare).max(1), pause(policy)?);
            Ok::<_, TemplateFault>(Some(Pace { size, pause }))
        };
        Ok(Self {
            count,
            index_var,
            member,
            removals: removals(properties)?.filter(|_| mode.is_none_or(Data::is_known)),
            resets_removals,
            create_pace: pace("batch_create", &["max_batch_size", "pause_time"])?,
            update_pace: pace(
                "rolling_update",
                &["max_batch_size", "min_in_service", "pause_time"],
            )?,
        })
    }

    /// Just what defines the members, for a group whose other properties may be wrong.
    pub(crate) fn of_member_definition(inputs: &'a Inputs) -> Option<Self> {
        let properties = inputs.properties.data();
        Some(Self {
            count: None,
            index_var: index_var(properties).ok()?,
            member: field(properties, "resource_def")?,
            removals: None,
            resets_removals: false,
            create_pace: None,
            update_pace: None,
        })
    }

    pub(crate) fn pace(&self, is_new: bool) -> Option<Pace> {
        match is_new {
            true => self.create_pace,
            false => self.update_pace,
        }
    }

    /// Whether it is not known yet which members it has.
    pub(crate) fn is_partial(&self) -> bool {
        self.count.is_none() || self.removals.is_none() || self.index_var.is_none()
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
    pub(crate) fn members(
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
        let secret_types = (owner.definition.nesting.as_ref())
            .and_then(|nesting| nesting.public_types)
            .filter(|_| is_secret);
        let has_secret_type = secret_types == Some(0);
        let of_all = read_of_all(&owner.definition.attributes_read);
        let mut members = Vec::with_capacity(names.len());
        for name in names {
            let path = path_in(scope.path(), name);
            let written = match (written, written.as_str().filter(|text| !text.is_empty())) {
                (Data::Unknown, _) => scope.history.former_type(name),
                (_, text) => Some(text.ok_or(malformed("type", "a string"))?.clone()),
            };
            let Some(written) = &written else {
                members.push(Definition::unknown(path));
                continue;
            };
            let served = scope
                .serve(name, written)
                .map_err(|fault| match has_secret_type {
                    true => malformed("type", "a type, or a file of the request"),
                    false => fault,
                })?;
            let read = of_all.names().map(footprint::label).sum::<usize>();
            budget.spend(
                footprint::RESOURCE
                    + footprint::label(&path)
                    + footprint::label(written)
                    + footprint::shared(&metadata)
                    + read,
            )?;
            let mut member = Definition::new(path, written, served);
            member.has_secret_type = has_secret_type;
            if member.kind != Kind::None {
                let properties = pattern.for_member(name, budget)?;
                if let Some(nesting) = member.nesting.as_mut().filter(|_| is_secret) {
                    let are_computed = owner
                        .definition
                        .nesting
                        .iter()
                        .any(|it| it.has_computed_names);
                    nesting.has_computed_names = are_computed || member.kind == Kind::Group;
                    nesting.public_types = secret_types.map(|levels| levels.saturating_sub(1));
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

fn index_var(properties: &Data) -> Result<Option<SmolStr>, TemplateFault> {
    match field(properties, "index_var") {
        None => Ok(Some("%index%".into())),
        Some(Data::Unknown) => Ok(None),
        Some(given) => (given.as_str().filter(|text| text.chars().count() >= 3))
            .map(|text| Some(text.clone()))
            .ok_or(malformed("index_var", "text of three characters or more")),
    }
}

fn pause(policy: &Data) -> Result<Duration, TemplateFault> {
    match field(policy, "pause_time").map(number) {
        None => Ok(Duration::ZERO),
        Some(Some(Data::Unsigned(seconds))) => Ok(Duration::from_secs(seconds)),
        Some(Some(Data::Float(seconds))) if seconds >= 0.0 => {
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        Some(_) => Err(malformed("pause_time", "a number of seconds, of 0 or more")),
    }
}

fn removals(properties: &Data) -> Result<Option<Vec<SmolStr>>, TemplateFault> {
    let refused = || {
        malformed(
            "removal_policies",
            "a list of maps, each with a `resource_list`",
        )
    };
    let Some(policies) = field(properties, "removal_policies") else {
        return Ok(Some(Vec::new()));
    };
    if !policies.is_known() {
        return Ok(None);
    }
    let mut names = Vec::new();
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
