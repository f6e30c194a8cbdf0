//! Works out the members of an owner's nested stack. The survey and the owner's update node share
//! this code.

use crate::stack::converge::nested::history::StoredHistory;
use crate::stack::converge::nested::removals::roll_of;
use crate::stack::converge::nested::shift::harmful_change;
use crate::stack::model::{Member, NestedStack};
use crate::stack::template::{
    Bound, Budget, Group, Identity, Kind, Library, Owner, Purpose, Removals, Scope, Secrecy,
    name_of,
};
use crate::stack::{Stack, TemplateError, TemplateFault};
use crate::store::View;

pub(crate) struct Expansion {
    pub(crate) bound: Bound,
    pub(crate) removals: Removals,
    /// Why the new members might cost an object: a group's removal list could remove the wrong
    /// member, or a chain's member could lose its protection with its template.
    pub(crate) refusal: Option<TemplateError>,
}

pub(crate) struct Expander<'a> {
    pub(crate) view: &'a View,
    pub(crate) stack: &'a Stack,
    pub(crate) owner: Owner<'a>,
    /// The owner's existing nested stack, or `None` if the stack is new.
    pub(crate) nested: Option<&'a NestedStack>,
    pub(crate) identity: Identity,
}

impl Expander<'_> {
    pub(crate) fn expand(
        self,
        group: Option<&Group<'_>>,
        budget: &mut Budget,
    ) -> Result<Expansion, TemplateError> {
        let (owner, none) = (self.owner, Library::default());
        let template = self.stack.submission(self.view);
        let scope = Scope {
            purpose: match self.identity.id.is_known() && owner.inputs.is_known() {
                true => Purpose::Deployment,
                false => Purpose::Precheck,
            },
            library: template.map_or(&none, |template| &template.library),
            limits: self.view.setting(),
            identity: self.identity,
            owner: Some(owner),
            history: &StoredHistory {
                view: self.view,
                root: self.stack.id,
                owner: &owner.definition.name,
            },
        };
        let Some(group) = group else {
            return Ok(Expansion {
                bound: scope.bind_nested(owner, None, budget)?,
                removals: Removals::default(),
                refusal: None,
            });
        };
        let (removals, refusal) = match self.nested {
            Some(own) => {
                group.next_removals(&own.removed, own.removals(), || roll_of(self.view, own))
            }
            None => (group.first_removals(), None),
        };
        let limit = scope.limits.resources;
        let names = match group.count {
            Some(count) if count > limit => {
                let is_hidden = owner.secrecy != Secrecy::None;
                return Err(scope.refuse(TemplateFault::too_many(count, limit, is_hidden)));
            }
            Some(count) => Group::names(count, &removals.names),
            None => (Member::of(self.view, self.stack.id, &owner.definition.name).into_iter())
                .flat_map(|group| group.inside(self.view))
                .map(|member| name_of(member.name()).into())
                .collect(),
        };
        let mut bound = scope.bind_nested(owner, Some((group, &names)), budget)?;
        (bound.definitions.iter_mut()).for_each(|member| member.is_uncertain |= group.is_partial());
        let chain = self.nested.filter(|_| owner.definition.kind == Kind::Chain);
        let change = || harmful_change(self.view, &scope, chain?, &bound.definitions);
        let refusal = refusal.or_else(change);
        Ok(Expansion {
            bound,
            removals,
            refusal: refusal.map(|fault| scope.refuse(fault)),
        })
    }
}
