//! Binding the stack that a resource owns.

use smol_str::SmolStr;

use super::group::Group;
use crate::stack::template::eval::owned::{member_in, name_of, owner_of, path_in};
use crate::stack::template::eval::{Bound, Covers, Kind, Owner, Scope, StoredNames};
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::{TemplateError, TemplateFault, TemplateSite};

impl Scope<'_> {
    /// Computes the covers that an owner's nested stack gives to its stored resources.
    pub(crate) fn covers_nested(
        &self,
        owner: Owner<'_>,
        stored: &StoredNames,
        budget: &mut Budget,
    ) -> Result<Covers, TemplateError> {
        if owner.definition.kind == Kind::Template {
            let template = self.library.template(&self.file().into(), self.limits)?;
            return template.covers(owner.inputs.properties.data(), self, stored, budget);
        }
        let mut covers = Covers::default();
        let group = Group::of_member_definition(owner.definition.kind, owner.inputs);
        covers.has_guessed_types = !group.as_ref().is_some_and(Group::has_known_types);
        if let Some(group) = group {
            // Members other than owners matter only if something reads the group.
            let wanted = |name: &&SmolStr| stored.is_read || stored.owners.contains_key(*name);
            // The stored names may be those of a nested template that the group is to replace.
            let numbers = stored
                .names
                .iter()
                .filter(|name| name.parse::<u64>().is_ok());
            let names = Vec::from_iter(numbers.filter(wanted).cloned());
            let members = group.members(&names, owner, self, budget);
            covers.resources = members.map_err(|fault| self.refuse(fault))?;
            if let Some(chain) = group.as_chain() {
                let former = chain.former_members(&covers.resources, owner, self, budget);
                covers.former = former.map_err(|fault| self.refuse(fault))?;
                covers.listed = chain.listed_templates(self);
            }
        }
        Ok(covers)
    }

    /// Binds an owner's nested stack. If the owner is a group or a chain, `group` has its
    /// properties and the names of its members.
    pub(crate) fn bind_nested(
        &self,
        owner: Owner<'_>,
        group: Option<(&Group<'_>, &[SmolStr])>,
        budget: &mut Budget,
    ) -> Result<Bound, TemplateError> {
        let limit = self.limits.nesting;
        if self.path().split('/').count() > limit {
            return Err(self.refuse(TemplateFault::TooDeeplyNested { limit }));
        }
        let mut bound = match group {
            Some((group, names)) => Bound {
                definitions: group
                    .members(names, owner, self, budget)
                    .map_err(|fault| self.refuse(fault))?,
                ..Bound::default()
            },
            None => {
                let template = self.library.template(&self.file().into(), self.limits);
                let bound = template
                    .and_then(|file| file.bind(owner.inputs.properties.data(), self, budget));
                bound.map_err(|error| error.within(owner.shown_file(), self.path()))?
            }
        };
        (budget.spend(bound.definitions.len().saturating_mul(footprint::VALUE)))
            .map_err(|exhausted| self.refuse(exhausted.into()))?;
        for (name, attribute) in owner
            .definition
            .attributes_read
            .names()
            .filter_map(member_in)
        {
            let path = path_in(self.path(), name);
            let index = bound
                .definitions
                .binary_search_by(|member| member.name.cmp(&path));
            if let Some(member) = index
                .ok()
                .filter(|_| attribute.is_some())
                .and_then(|at| bound.definitions.get_mut(at))
            {
                member.attributes_read.add(attribute.map(SmolStr::from));
            }
        }
        Ok(bound)
    }

    /// Makes an error that blames the owner itself, and not its nested stack.
    pub(crate) fn refuse(&self, fault: TemplateFault) -> TemplateError {
        let group = self
            .owner
            .filter(|owner| owner.definition.kind.has_members());
        fault.in_resource(self.path(), group.map_or("", |group| group.shown_file()))
    }
}

impl<'a> Owner<'a> {
    /// Parses the owner's properties, if it is a group or a chain.
    pub(crate) fn group(&self) -> Result<Option<Group<'a>>, TemplateError> {
        let kind = self.definition.kind;
        let group = kind.has_members().then(|| Group::new(kind, self.inputs));
        (group.transpose())
            .map_err(|fault| fault.in_resource(&self.definition.name, self.shown_file()))
    }
}

impl TemplateFault {
    /// The fault for too many resources. It omits the count if that may come from a hidden
    /// parameter.
    pub(crate) fn too_many(count: usize, limit: usize, may_be_hidden: bool) -> Self {
        match may_be_hidden {
            true => Self::TooManyToShow { limit },
            false => Self::TooManyResources { count, limit },
        }
    }

    /// Makes an error for the resource at `path`, which is declared in `file`.
    pub(crate) fn in_resource(self, path: &str, file: &str) -> TemplateError {
        self.at(TemplateSite::Resource(name_of(path).into()))
            .within(file, owner_of(path).unwrap_or_default())
    }
}
