//! Checks a whole tree when a request is accepted, as far as is possible without reading any
//! resource.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::nested::expansion::Expander;
use crate::stack::converge::traversal::{Traversal, failure_reason};
use crate::stack::model::{InService, Member, NestedStack};
use crate::stack::template::{
    Budget, Definition, Identity, Kind, Owner, Precheck, Secrecy, Tolerance, owners_and_values,
};
use crate::stack::{
    ActionKind, Resource, Stack, StackLimits, TemplateError, TemplateFault, TemplateSite,
};
use crate::store::View;

struct Survey<'a> {
    view: &'a View,
    stack: &'a Stack,
    precheck: Precheck<'a>,
    /// Whether the survey reads the stored attributes. The request may change them, so such a
    /// survey ignores errors.
    is_guessing: bool,
    resources: usize,
    has_hidden_count: bool,
    /// Whether every resource has been counted.
    is_complete: bool,
    secrets: BTreeSet<SmolStr>,
    /// The nested definitions that adopt an object or have a secret.
    guarding: Vec<Definition>,
    /// Why the request is sure to fail.
    failure: Option<SmolStr>,
}

impl Traversal<'_, '_> {
    /// Refuses an invalid tree. If the tree is valid but sure to fail, returns the reason.
    pub(super) fn survey(&mut self, budget: Budget) -> Result<Option<SmolStr>, Error> {
        let (view, stack) = (&**self.tx, &self.stack);
        let members = Vec::from_iter(Member::in_root(view, stack.id).cloned());
        let definitions = || members.iter().map(|member| &*member.definition);
        let start = |targets, is_guessing| Survey {
            view,
            stack,
            precheck: Precheck::new(view.setting(), targets, budget),
            is_guessing,
            resources: members.len(),
            has_hidden_count: false,
            is_complete: true,
            secrets: BTreeSet::new(),
            guarding: Vec::new(),
            failure: None,
        };
        let stored = InService::new(view, stack.id, None);
        let (mut survey, mut guess) = (start(&(), false), start(&stored, true));
        survey.visit(definitions(), "", false)?;
        if !survey.is_complete && self.may_adopt() {
            guess.visit(definitions(), "", false)?;
        }
        let (secrets, guarding, possible) = (survey.secrets, survey.guarding, guess.guarding);
        let mut certain =
            (definitions().chain(&guarding)).filter(|definition| !definition.is_uncertain);
        let unadoptable = |adopter: &Definition| {
            let why = self.why_unadoptable(adopter)?;
            Some(failure_reason(ActionKind::Create, &adopter.name, why))
        };
        let failure = survey.failure.or_else(|| certain.find_map(unadoptable));
        self.request.is_counted = survey.is_complete;
        self.add_secrets(secrets)?;
        (guarding.iter()).try_for_each(|definition| self.protect_definition(definition))?;
        self.protect_possible_adoptions(guarding.iter().chain(&possible))?;
        Ok(failure)
    }
}

impl Survey<'_> {
    /// Surveys the owners and values in `definitions`, which `file` declares. `is_new` says whether
    /// their stack has yet to be created.
    fn visit<'d>(
        &mut self,
        definitions: impl Iterator<Item = &'d Definition>,
        file: &str,
        is_new: bool,
    ) -> Result<(), TemplateError> {
        // Skip resources that may not exist. Their errors may never matter, and they may nest
        // without end.
        let certain = definitions.filter(|definition| !definition.is_uncertain);
        for definition in owners_and_values(certain) {
            let refuse = |fault: TemplateFault| fault.in_resource(&definition.name, file);
            let resolved = self.precheck.resolve(definition, Tolerance::NotReady);
            let resolved = resolved.map_err(|error| refuse(TemplateFault::Unresolvable(error)));
            let visited = resolved.and_then(|resolved| match definition.kind {
                Kind::Value => {
                    (self.precheck.add_value(&definition.name, &resolved)).map_err(refuse)
                }
                _ => self.visit_owner(Owner::new(definition, &resolved), is_new),
            });
            if !self.is_guessing {
                visited?;
            }
        }
        Ok(())
    }

    fn visit_owner(&mut self, owner: Owner<'_>, is_new: bool) -> Result<(), TemplateError> {
        let (view, path, group) = (self.view, &owner.definition.name, owner.group()?);
        let index_var = group.as_ref().and_then(|group| group.index_var.as_ref());
        let record = Member::of(view, self.stack.id, path).and_then(|member| member.record(view));
        let kept = record.filter(|record| record.is_live() && !record.marked_for_replacement);
        let nested = kept.and_then(|record| Some(&**view.peek::<NestedStack>(&record.id)?));
        let nested = nested.filter(|nested| !is_new && nested.index_var.as_ref() == index_var);
        let expander = Expander {
            view,
            stack: self.stack,
            owner,
            nested,
            identity: Identity::UNKNOWN,
        };
        let expansion = expander.expand(group.as_ref(), &mut self.precheck.budget)?;
        let is_partial = group.as_ref().is_some_and(|group| group.is_partial());
        let definitions = &expansion.bound.definitions;
        let certain = (definitions.iter().filter(|inner| !inner.is_uncertain)).count();
        self.is_complete &= !is_partial && certain == definitions.len();
        self.resources += certain;
        self.has_hidden_count |= group.is_some() && owner.secrecy != Secrecy::None;
        let limit = view.setting::<StackLimits>().resources;
        if self.resources > limit {
            let fault = TemplateFault::too_many(self.resources, limit, self.has_hidden_count);
            return Err(fault.at(TemplateSite::Template));
        }
        let refusal =
            (expansion.refusal.as_ref()).map(|why| failure_reason(ActionKind::Update, path, why));
        self.failure = self.failure.take().or(refusal);
        self.secrets.extend(expansion.bound.secrets());
        let is_stored = |path| Resource::named(view, self.stack.id, path).next().is_some();
        let guards = definitions.iter().filter(|inner| {
            inner.external_id.is_some()
                || (inner.secrecy != Secrecy::None && is_stored(&inner.name))
        });
        self.guarding.extend(guards.cloned());
        self.visit(definitions.iter(), owner.shown_file(), nested.is_none())?;
        if self.is_guessing {
            self.precheck.add_owner(owner.definition, expansion.bound);
        }
        Ok(())
    }
}
