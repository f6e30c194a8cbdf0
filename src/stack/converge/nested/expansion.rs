//! What an owner's nested stack is to hold. A survey, a preview and an update node all decide that here.

use std::collections::BTreeSet;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::stack::converge::update::node::Resolved;
use crate::stack::model::held::is_small_number;
use crate::stack::model::template::items::{Previous, Submission};
use crate::stack::model::template::member::{Member, Removals};
use crate::stack::template::owned::{ID_OUTPUT, name_of};
use crate::stack::template::{
    Bound, Budget, Definition, Group, Identity, Kind, Library, Owner, Purpose, Scope,
};
use crate::stack::{
    Phase, Resource, ResourceValues, Stack, StackLimits, TemplateError, TemplateFault,
};
use crate::store::{Row, View};

pub(crate) struct Expansion {
    pub(crate) bound: Bound,
    pub(crate) removals: Option<Arc<Removals>>,
    /// Whether it may turn out to have members that `bound` lacks.
    pub(crate) is_partial: bool,
}

pub(crate) struct Expander<'a> {
    pub(crate) view: &'a View,
    pub(crate) stack: &'a Stack,
    pub(crate) is_rollback: bool,
    pub(crate) definition: &'a Definition,
    pub(crate) resolved: &'a Resolved,
    /// The owner's, if it has one yet.
    pub(crate) record: Option<&'a Resource>,
    pub(crate) identity: Identity,
}

impl Expander<'_> {
    pub(crate) fn expand(self, budget: &mut Budget) -> Result<Expansion, TemplateError> {
        let (inputs, none) = (&self.resolved.inputs, Library::default());
        let submission = self
            .stack
            .template
            .and_then(|id| self.view.peek::<Submission>(&id));
        let owner = Owner {
            definition: self.definition,
            inputs,
            secrecy: self.resolved.secrecy,
            secret_properties: &self.resolved.secret_properties,
        };
        let is_known = [
            &self.identity.id,
            inputs.properties.data(),
            inputs.metadata.data(),
        ]
        .iter()
        .all(|it| it.is_known());
        let scope = Scope {
            purpose: if is_known {
                Purpose::Deployment
            } else {
                Purpose::Foresight
            },
            library: submission.map_or(&none, |it| &it.library),
            limits: self.view.setting::<StackLimits>(),
            identity: self.identity.clone(),
            owner: Some(owner),
            stays_with_host: &|_, _| false,
        };
        if self.definition.kind != Kind::Group {
            let bound = scope.bind_nested(owner, None, budget)?;
            return Ok(Expansion {
                bound,
                removals: None,
                is_partial: false,
            });
        }
        let group = Group::new(inputs).map_err(|fault| scope.refuse(fault))?;
        let (limit, removals) = (scope.limits.resources, self.removals(&group));
        let names = match group.count {
            Some(count) if count > limit => {
                return Err(scope.refuse(TemplateFault::TooManyResources { count, limit }));
            }
            Some(count) => Group::names(
                count,
                removals.as_ref().map_or(&BTreeSet::new(), |it| &it.names),
            ),
            None => Member::inside(self.view, self.stack.id, &self.definition.name)
                .map(|it| name_of(it.name()).into())
                .collect(),
        };
        let mut bound = scope.bind_nested(owner, Some((&group, &names)), budget)?;
        let is_partial = group.count.is_none() || group.removals.is_none();
        bound
            .definitions
            .iter_mut()
            .for_each(|member| member.is_uncertain |= is_partial);
        Ok(Expansion {
            bound,
            removals,
            is_partial,
        })
    }

    /// Only a template that was reached has removed a name for good. So a member that is listed by mistake
    /// comes back with a rollback, or with the old template.
    fn removals(&self, group: &Group<'_>) -> Option<Arc<Removals>> {
        let key = (self.stack.id, self.definition.name.clone());
        let current = self
            .view
            .peek::<Member>(&key)
            .and_then(|it| it.removals.as_ref());
        let Some(listed) = &group.removals else {
            return current.cloned();
        };
        let reached = match self.view.peek::<Previous<Member>>(&key) {
            _ if self.is_rollback => current,
            Some(previous) => previous.part.as_ref().and_then(|it| it.removals.as_ref()),
            None => self.stack.previous_template.and(current),
        };
        let (id, resets) = (self.record.map(|it| it.id), group.resets_removals);
        let [reached, current] = [reached, current].map(|it| it.filter(|it| it.group == id));
        if let Some(same) = reached
            .into_iter()
            .chain(current)
            .find(|it| (&it.listed, it.resets) == (listed, resets))
        {
            return Some(Arc::clone(same));
        }
        let mut names = reached
            .filter(|_| !resets)
            .map(|it| it.names.clone())
            .unwrap_or_default();
        match self.record.filter(|it| it.state != Phase::INIT_COMPLETE) {
            // A new group takes any name.
            None => names.extend(listed.iter().cloned()),
            Some(record) => {
                let was_removed = |name: &&SmolStr| {
                    reached
                        .into_iter()
                        .chain(current)
                        .any(|it| it.names.contains(*name))
                };
                names.extend(
                    listed
                        .iter()
                        .filter(was_removed)
                        .cloned()
                        .chain(self.members_in(listed, record)),
                );
            }
        }
        (!names.is_empty() || !listed.is_empty()).then(|| {
            Arc::new(Removals {
                names,
                group: id,
                listed: listed.clone(),
                resets,
            })
        })
    }

    /// The names of a group's members that are listed, by name or by id.
    fn members_in(
        &self,
        listed: &BTreeSet<SmolStr>,
        group: &Resource,
    ) -> impl Iterator<Item = SmolStr> {
        let has_listed_id = |values: &ResourceValues| {
            let output = values
                .attributes
                .data()
                .get(ID_OUTPUT)
                .filter(|_| values.kind == Kind::Template);
            let id = output.map_or(values.physical_id.as_ref(), |it| it.as_str());
            // What could be a member's name is taken for one.
            id.is_some_and(|id| listed.contains(id) && !is_small_number(id))
        };
        let members = self
            .view
            .lookup(Resource::LIVE_BY_OWNER, &group.id)
            .take_while(|_| !listed.is_empty());
        let is_listed = move |it: &&Row<Resource>| {
            listed.contains(it.name())
                || self
                    .view
                    .peek::<ResourceValues>(&it.id)
                    .is_some_and(|it| has_listed_id(it))
        };
        members.filter(is_listed).map(|it| it.name().into())
    }
}
