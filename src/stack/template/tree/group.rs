//! `OS::Heat::ResourceGroup`. A chain converges as a group that has no removals and no batches.

use std::collections::BTreeSet;
use std::time::Duration;

use smol_str::{SmolStr, ToSmolStr};

use super::chain::Chain;
use super::member::{MemberSettings, field, section};
use super::value::known_keys;
use crate::stack::data::Data;
use crate::stack::template::declare::number;
use crate::stack::template::error::malformed;

use crate::stack::template::eval::{Definition, Inputs, Kind, Owner, Scope};
use crate::stack::template::footprint::Budget;
use crate::stack::template::functions::{CallFault, Substitution};
use crate::stack::template::{ResolveError, TemplateFault};

/// A group's parsed properties. `count`, `index_var` and `removals` are `None` if they are not
/// known yet.
pub(crate) struct Group<'a> {
    pub(crate) count: Option<usize>,
    pub(crate) index_var: Option<SmolStr>,
    source: MemberSource<'a>,
    /// The names and ids of the members to remove, as they are listed.
    pub(crate) removals: Option<Vec<SmolStr>>,
    /// Whether `removals` replaces the earlier removals instead of adding to them.
    pub(crate) resets_removals: bool,
    /// The batching from `batch_create`. `update_pace` has the batching from `rolling_update`.
    create_pace: Option<Pace>,
    update_pace: Option<Pace>,
}

/// The source of the members' definitions.
enum MemberSource<'a> {
    /// A group's `resource_def`.
    Copies(&'a Data),
    Chain(Chain<'a>),
}

/// How many members are worked on at once, and how long the next batch waits.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) size: usize,
    pub(crate) pause: Duration,
}

impl<'a> Group<'a> {
    pub(crate) fn new(kind: Kind, inputs: &'a Inputs) -> Result<Self, TemplateFault> {
        if kind == Kind::Chain {
            let chain = Chain::new(inputs)?;
            return Ok(Self {
                count: chain.count(),
                removals: Some(Vec::new()),
                ..Self::from_source(MemberSource::Chain(chain), Some(SmolStr::default()))
            });
        }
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
        let count = whole_number(properties, "count", 1)?;
        let index_var = index_var(properties)?;
        let mode = field(properties, "removal_policies_mode");
        let resets_removals = match mode
            .filter(|mode| mode.is_known())
            .map(|mode| mode.as_str().map(SmolStr::as_str))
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
            let most = whole_number(policy, "max_batch_size", 1)?.unwrap_or(1);
            let spare = count
                .unwrap_or(0)
                .saturating_sub(whole_number(policy, "min_in_service", 0)?.unwrap_or(0));
            let (size, pause) = (most.min(spare).max(1), pause(policy)?);
            Ok::<_, TemplateFault>(Some(Pace { size, pause }))
        };
        Ok(Self {
            count,
            index_var,
            source: MemberSource::Copies(member),
            removals: removals(properties)?.filter(|_| mode.is_none_or(Data::is_known)),
            resets_removals,
            create_pace: pace("batch_create", &["max_batch_size", "pause_time"])?,
            update_pace: pace(
                "rolling_update",
                &["max_batch_size", "min_in_service", "pause_time"],
            )?,
        })
    }

    /// Parses only the members' definition, so that errors in the group's other properties are
    /// ignored.
    pub(crate) fn of_member_definition(kind: Kind, inputs: &'a Inputs) -> Option<Self> {
        if kind == Kind::Chain {
            return Self::new(kind, inputs).ok();
        }
        let properties = inputs.properties.data();
        let member = field(properties, "resource_def")?;
        Some(Self::from_source(
            MemberSource::Copies(member),
            index_var(properties).ok()?,
        ))
    }

    fn from_source(source: MemberSource<'a>, index_var: Option<SmolStr>) -> Self {
        Self {
            count: None,
            index_var,
            source,
            removals: None,
            resets_removals: false,
            create_pace: None,
            update_pace: None,
        }
    }

    pub(crate) fn pace(&self, is_new: bool) -> Option<Pace> {
        match is_new {
            true => self.create_pace,
            false => self.update_pace,
        }
    }

    /// Whether the set of members is not fully known yet.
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

    /// Defines the members with these names, and returns them sorted by path.
    pub(crate) fn members(
        &self,
        names: &[SmolStr],
        owner: Owner<'_>,
        scope: &Scope<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<Definition>, TemplateFault> {
        let mut members = match &self.source {
            MemberSource::Copies(member) => self.copies(member, names, owner, scope, budget),
            MemberSource::Chain(chain) => chain.members(names, owner, scope, budget),
        }?;
        members.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(members)
    }

    pub(super) fn has_known_types(&self) -> bool {
        match &self.source {
            MemberSource::Copies(member) => field(member, "type").is_none_or(Data::is_known),
            MemberSource::Chain(chain) => chain.count().is_some(),
        }
    }

    pub(super) fn as_chain(&self) -> Option<&Chain<'_>> {
        match &self.source {
            MemberSource::Copies(_) => None,
            MemberSource::Chain(chain) => Some(chain),
        }
    }

    fn copies(
        &self,
        member: &Data,
        names: &[SmolStr],
        owner: Owner<'_>,
        scope: &Scope<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<Definition>, TemplateFault> {
        let written = field(member, "type").ok_or(TemplateFault::MissingKey { key: "type" })?;
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let (properties, metadata) = (
            section(member, "properties")?,
            section(member, "metadata")?.sorted(),
        );
        let properties = match (properties.entries(), &self.index_var) {
            (Some(entries), Some(_)) => Data::map(
                entries
                    .iter()
                    .filter(|(_, value)| *value != Data::Null)
                    .cloned(),
            ),
            _ => Data::Unknown,
        };
        let substitution = Substitution::of_member(
            &properties,
            self.index_var.as_deref().unwrap_or("%index%"),
            budget,
        )?;
        let is_secret = owner.is_secret(&"resource_def".into());
        let public_types =
            (owner.definition.nesting.as_ref()).and_then(|nesting| nesting.public_types);
        let settings = MemberSettings::new(
            owner,
            metadata,
            is_secret,
            public_types.filter(|_| is_secret),
        );
        let members = names.iter().map(|name| {
            settings.member(name, written, scope, budget, |budget| {
                Ok(substitution.for_member(name, budget)?)
            })
        });
        members.collect()
    }
}

fn whole_number(
    map: &Data,
    key: &'static str,
    default: usize,
) -> Result<Option<usize>, TemplateFault> {
    match field(map, key).map(|value| (value, number(value))) {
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
            CallFault::Yaql(error) => Self::Unresolvable(ResolveError::Yaql(error)),
            CallFault::Exhausted(exhausted) => exhausted.into(),
        }
    }
}
