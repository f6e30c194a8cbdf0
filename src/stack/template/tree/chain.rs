//! `OS::Heat::ResourceChain`.

use std::collections::BTreeMap;

use smol_str::{SmolStr, ToSmolStr};

use super::member::{MemberSettings, field, section};
use super::value::known_keys;
use crate::stack::data::Data;
use crate::stack::template::TemplateFault;
use crate::stack::template::declare::boolean;
use crate::stack::template::error::malformed;
use crate::stack::template::eval::owned::{name_of, path_in};
use crate::stack::template::eval::{Definition, Inputs, Kind, Owner, Purpose, Scope};
use crate::stack::template::footprint::{self, Budget};

/// A chain's parsed properties. A field is `None` if its value is not known yet.
pub(super) struct Chain<'a> {
    types: Option<&'a [Data]>,
    properties: Data,
    is_concurrent: Option<bool>,
}

impl<'a> Chain<'a> {
    pub(super) fn new(inputs: &'a Inputs) -> Result<Self, TemplateFault> {
        let properties = inputs.properties.data();
        known_keys(
            properties,
            "its properties",
            &["resources", "concurrent", "resource_properties"],
        )?;
        let types = match field(properties, "resources") {
            None => return Err(TemplateFault::MissingKey { key: "resources" }),
            Some(Data::Unknown) => None,
            Some(types) => Some(
                types
                    .items()
                    .ok_or(malformed("resources", "a list of types"))?,
            ),
        };
        let is_concurrent = match field(properties, "concurrent") {
            None => Some(false),
            Some(Data::Unknown) => None,
            Some(flag) => Some(boolean(flag).ok_or(malformed("concurrent", "a boolean"))?),
        };
        Ok(Self {
            types,
            properties: section(properties, "resource_properties")?,
            is_concurrent,
        })
    }

    /// The number of members. It is unknown while any item is, because that item may turn out to be
    /// omitted.
    pub(super) fn count(&self) -> Option<usize> {
        let types = self.types.filter(|types| !types.contains(&Data::Unknown));
        types.map(<[_]>::len)
    }

    /// Defines the members with these names. A name past the end of the list belongs to a member
    /// that is being removed.
    pub(super) fn members(
        &self,
        names: &[SmolStr],
        owner: Owner<'_>,
        scope: &Scope<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<Definition>, TemplateFault> {
        let has_secret_types = owner.is_secret(&"resources".into());
        let is_secret = has_secret_types || owner.is_secret(&"resource_properties".into());
        // If a member is itself a group, its properties contain the types of its own members.
        let public_types = is_secret.then_some(u8::from(!has_secret_types));
        let settings = MemberSettings::new(owner, Data::map([]), is_secret, public_types);
        let members = names.iter().map(|name| {
            let index = name.parse::<usize>().ok();
            let written = self
                .types
                .zip(index)
                .and_then(|(types, index)| types.get(index));
            let properties = |budget: &mut Budget| {
                let entries = self.properties.entries().unwrap_or_default();
                budget.spend(
                    entries.len() * footprint::VALUE + footprint::shared(self.properties.plain()),
                )?;
                Ok(self.properties.clone())
            };
            let mut member = settings.member(
                name,
                written.unwrap_or(&Data::Unknown),
                scope,
                budget,
                properties,
            )?;
            member.is_uncertain |= self.is_concurrent.is_none();
            let before = index.and_then(|index| index.checked_sub(1));
            if let Some(before) = before.filter(|_| self.is_concurrent == Some(false)) {
                let before = before.to_smolstr();
                member.requires = vec![path_in(scope.path(), &before)];
                member.traits.depends_on = vec![before];
            }
            Ok(member)
        });
        members.collect()
    }

    /// The template of each member that the list makes a nested stack, by path.
    pub(super) fn listed_templates(&self, scope: &Scope<'_>) -> BTreeMap<SmolStr, SmolStr> {
        // A scope for policies would serve a member that is switched off with its former template.
        let scope = Scope {
            purpose: Purpose::Precheck,
            identity: scope.identity.clone(),
            ..*scope
        };
        let listed = (0_u64..).zip(self.types.unwrap_or_default());
        let templates = listed.filter_map(|(index, written)| {
            let name = index.to_smolstr();
            let served = scope.serve(&name, written.as_str()?).ok()?;
            (served.kind == Kind::Template)
                .then(|| (path_in(scope.path(), &name), served.resource_type))
        });
        templates.collect()
    }

    /// Defines the members that had another template, with the type that their records have. A
    /// member is left out if the request lacks that template.
    pub(super) fn former_members(
        &self,
        members: &[Definition],
        owner: Owner<'_>,
        scope: &Scope<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<Definition>, TemplateFault> {
        let had_other_template = |member: &&Definition| {
            let name = name_of(&member.name);
            let former =
                (scope.history.former_type(name)).filter(|old| *old != member.resource_type);
            let served = former.and_then(|former| scope.serve(name, &former).ok());
            served.is_some_and(|served| served.kind == Kind::Template)
        };
        let changed = members.iter().filter(had_other_template);
        let names = Vec::from_iter(changed.map(|member| name_of(&member.name).into()));
        let unlisted = Self {
            types: None,
            properties: self.properties.clone(),
            is_concurrent: Some(true),
        };
        unlisted.members(&names, owner, scope, budget)
    }
}
