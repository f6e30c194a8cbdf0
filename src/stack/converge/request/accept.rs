//! Decides whether a stack accepts a request, and which template the request makes current.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::nested::history::StoredHistory;
use crate::stack::converge::traversal::Traversal;
use crate::stack::data::Data;
use crate::stack::model::WithheldReason;
use crate::stack::template::{
    Bound, Budget, Cover, Identity, Inherited, Kind, Purpose, Scope, StoredNames,
};
use crate::stack::{
    Operation, Progress, Resource, StackLimits, StackPatch, StackSpec, Template, TemplateError,
};

pub(super) const CANCELLED: SmolStr = SmolStr::new_static("it was cancelled");

/// A request, to be made or only previewed.
pub(crate) enum RequestKind<'s> {
    Create(Cow<'s, StackSpec>),
    Update(Cow<'s, StackSpec>),
    Patch(Cow<'s, StackPatch>),
    RollBack,
    Retry,
    Repair,
    Delete(Option<Duration>),
}

impl RequestKind<'_> {
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Update(_) => "update",
            Self::Patch(_) => "patch",
            Self::RollBack => "roll back",
            Self::Retry => "retry",
            Self::Repair => "repair",
            Self::Delete(_) => "delete",
        }
    }
}

impl Traversal<'_, '_> {
    /// Checks a request and starts its traversal, without running any node.
    pub(crate) fn accept(&mut self, kind: RequestKind<'_>) -> Result<(), Error> {
        use {Operation::*, Progress::*};

        let (state, verb) = (self.request.state, kind.verb());
        if !self.request.is_reached() {
            // The previous request may have stored attributes that its own adoptions and policies
            // read.
            if !matches!(kind, RequestKind::RollBack) && self.may_adopt() {
                self.survey_again()?;
            }
            self.reevaluate_policies()?;
        }
        match (kind, state.operation, state.progress) {
            (RequestKind::Delete(timeout), ..) => self.delete(timeout),
            (RequestKind::Retry, Delete, Failed) => self.delete(self.stack.timeout),
            (_, Delete, _) => Err(self.stack.refuse(verb)),
            (RequestKind::Create(spec), ..) => self.apply(Create, spec, Inherited::default()),
            (RequestKind::Update(spec), ..) => self.apply(Update, spec, Inherited::default()),
            (RequestKind::Patch(patch), ..) => self.patch(patch.into_owned()),
            (RequestKind::RollBack, Create | Update, InProgress) => self.roll_back(CANCELLED),
            (RequestKind::RollBack, _, Failed) | (RequestKind::Retry, Rollback, Failed) => {
                self.roll_back(self.request.reason.clone())
            }
            (RequestKind::Retry, _, Failed) => self.reapply(state.operation),
            (RequestKind::Retry, Rollback, Complete) if self.stack.previous_template.is_some() => {
                self.undo_rollback()
            }
            (RequestKind::Repair, _, Complete) => self.reapply(Update),
            _ => Err(self.stack.refuse(verb)),
        }?;
        WithheldReason::purge(self.tx, &self.stack)
    }

    /// Applies a patch to the current request, and starts an update to the result.
    fn patch(&mut self, patch: StackPatch) -> Result<(), Error> {
        let mut inherited = (self.stack.submission(self.tx))
            .map(|current| current.inherited())
            .unwrap_or_default();
        let spec = patch.into_spec(self.tx, &self.stack, &mut inherited)?;
        self.apply(Operation::Update, Cow::Owned(spec), inherited)
    }

    fn apply(
        &mut self,
        operation: Operation,
        spec: Cow<'_, StackSpec>,
        inherited: Inherited,
    ) -> Result<(), Error> {
        let limits = self.tx.setting::<StackLimits>();
        let mut budget = Budget::new(limits.template_bytes);
        let (library, given) =
            (spec.overlay()).assemble(&spec.template, inherited, limits, &mut budget)?;
        let scope = Scope {
            purpose: Purpose::Deployment,
            library: &library,
            limits,
            identity: Identity::of(self.stack.id, &self.stack.name),
            owner: None,
            history: &StoredHistory {
                view: self.tx,
                root: self.stack.id,
                owner: "",
            },
        };
        let bound = spec.template.bind(&given, &scope, &mut budget)?;
        let mut secrets = BTreeSet::new();
        if let Some(current) = self.stack.submission(self.tx) {
            bound.check_immutable(&current.immutable, &current.parameters)?;
            secrets = (spec.template).newly_hidden(&current.hidden, &current.parameters);
        }
        let dormant = self.dormant(&spec.template, &given, &bound, scope, &mut budget)?;
        let source = spec.template.to_source(&mut budget)?;
        (self.stack.rollback, self.stack.timeout) = (spec.rollback, spec.timeout);
        // Free the spec early, so that a large template is not in memory twice.
        drop(spec);
        let earlier = self.possible_adoptions();
        self.set_fallback()?;
        self.submit(bound, library, (source, given), dormant)?;
        if !secrets.is_empty() {
            // A definition that reads the parameter directly is now due, because at least its
            // secrecy has changed. So unchanged records are not suspects.
            let is_unchanged = |record: &Resource| {
                let root = self.member(&record.name.split('/').next().unwrap_or_default().into());
                record.is_serving(self.tx) && root.is_some_and(|root| !self.is_due(root))
            };
            let suspects = self.records().filter(|record| !is_unchanged(record));
            self.hide_former_values(secrets, suspects.cloned().collect())?;
        }
        let failure = self.survey(budget)?;
        self.inherit_possible_adoptions(&earlier)?;
        self.begin_request(operation, failure)
    }

    /// Repeats the request that was rolled back.
    fn undo_rollback(&mut self) -> Result<(), Error> {
        let operation = (self.stack.template).map_or(Operation::Create, |_| Operation::Update);
        self.commit_removals()?;
        self.swap_templates()?;
        self.request.is_counted = false;
        (self.survey_again()).and_then(|failure| self.begin_request(operation, failure))
    }

    /// Surveys a template that was already accepted. Template errors are ignored here, because the
    /// traversal fails when it reaches them.
    fn survey_again(&mut self) -> Result<Option<SmolStr>, Error> {
        match self.survey(Budget::new(self.tx.setting::<StackLimits>().template_bytes)) {
            Err(Error::Template(_)) => Ok(None),
            failure => failure,
        }
    }

    fn reapply(&mut self, operation: Operation) -> Result<(), Error> {
        self.set_fallback()?;
        (self.survey_again()).and_then(|failure| self.begin_request(operation, failure))
    }

    fn delete(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        (self.stack.rollback, self.stack.timeout) = (false, timeout);
        self.forget_previous()?;
        self.submit_nothing()?;
        self.begin_request(Operation::Delete, None)
    }

    /// Sets the rollback target to the last template that was reached.
    fn set_fallback(&mut self) -> Result<(), Error> {
        if self.request.is_reached() || self.request.is_rollback() {
            self.forget_previous()?;
            self.stack.previous_template = self.stack.template;
        }
        Ok(())
    }

    /// Starts the traversal. A request that is sure to fail fails at once, before a delete-first
    /// can remove anything. A preview instead continues to the resource at fault.
    fn begin_request(
        &mut self,
        operation: Operation,
        failure: Option<SmolStr>,
    ) -> Result<(), Error> {
        self.moved.clear(self.tx)?;
        self.start_traversal(operation, SmolStr::default())?;
        (failure.filter(|_| self.preview.is_none())).map_or(Ok(()), |reason| self.fail(reason))
    }

    /// Starts to undo the request, or resumes a rollback that failed.
    pub(crate) fn roll_back(&mut self, reason: SmolStr) -> Result<(), Error> {
        if !self.request.is_rollback() {
            let done = self.members().filter(|member| !self.is_pending(member));
            let done = Vec::from_iter(done.cloned());
            self.swap_templates()?;
            for before in done {
                let now = self.member(before.name());
                if now.is_some_and(|now| now.serving == before.serving) {
                    self.moved.insert(self.tx, before.slot);
                }
            }
        }
        self.start_traversal(Operation::Rollback, reason)
    }

    /// Returns the covers of the resources that a template switches off or maps to nothing. The
    /// template stores nothing else about these resources, yet a rollback to it may find objects
    /// that a later request made inside them.
    fn dormant(
        &self,
        template: &Template,
        given: &Data,
        bound: &Bound,
        scope: Scope<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<Cover>, TemplateError> {
        let is_dormant = |name: &SmolStr| {
            let index = (bound.definitions).binary_search_by(|other| other.name.cmp(name));
            let defined = index.ok().and_then(|at| bound.definitions.get(at));
            defined.is_none_or(|definition| definition.kind == Kind::None)
        };
        let (mut stored, types) = (StoredNames::default(), template.written_types());
        for (name, written) in types.filter(|(name, _)| is_dormant(name)) {
            stored.owners.insert(name.clone(), written);
            let records = Resource::named(self.tx, self.stack.id, &name);
            records.for_each(|record| stored.add(self.tx, record));
            stored.names.insert(name);
        }
        let scope = Scope {
            purpose: Purpose::Policies,
            history: &stored,
            ..scope
        };
        let mut covers = template.covers(given, &scope, &stored, budget)?.resources;
        covers.retain(|cover| is_dormant(&cover.name));
        Ok(covers)
    }
}
