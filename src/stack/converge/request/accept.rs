//! Which requests a stack takes, and which template each makes the current one.

use std::borrow::Cow;
use std::time::Duration;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::converge::nested::survey::without_refusals;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::request::Request;
use crate::stack::model::rows::owned_by;
use crate::stack::model::secrecy::withheld::WithheldReason;
use crate::stack::model::template::items::{Submission, check_immutable};
use crate::stack::model::template::member::Member;
use crate::stack::template::{Budget, Identity, Kind, Purpose, Scope};
use crate::stack::{Operation, Phase, Progress, Resource, StackLimits, StackSpec};

pub(in crate::stack::converge) const CANCELLED: SmolStr = SmolStr::new_static("it was cancelled");

/// A request, to be made or only previewed.
pub(crate) enum RequestKind<'s> {
    Create(Cow<'s, StackSpec>),
    Update(Cow<'s, StackSpec>),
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
            Self::RollBack => "roll back",
            Self::Retry => "retry",
            Self::Repair => "repair",
            Self::Delete(_) => "delete",
        }
    }
}

impl Traversal<'_, '_> {
    /// Starts a traversal, and runs none of it.
    pub(crate) fn accept(&mut self, ask: RequestKind<'_>) -> Result<(), Error> {
        use {Operation::*, Progress::*};

        let Phase {
            operation,
            progress,
        } = self.request.state;
        let verb = ask.verb();
        match (ask, operation, progress) {
            (RequestKind::Delete(timeout), ..) => self.delete(timeout),
            (RequestKind::Retry, Delete, Failed) => self.delete(self.stack.timeout),
            (_, Delete, _) => Err(self.stack.refuse(verb)),
            (RequestKind::Create(spec), ..) => self.apply(Create, spec),
            (RequestKind::Update(spec), ..) => self.apply(Update, spec),
            (RequestKind::RollBack, Create | Update, InProgress) => self.roll_back(CANCELLED),
            (RequestKind::RollBack, _, Failed) | (RequestKind::Retry, Rollback, Failed) => {
                self.roll_back(self.request.reason.clone())
            }
            (RequestKind::Retry, _, Failed) => self.reapply(operation),
            (RequestKind::Retry, Rollback, Complete) if self.stack.previous_template.is_some() => {
                let operation = self.stack.template.map_or(Create, |_| Update);
                self.swap_templates()?;
                if let Some(it) =
                    (self.stack.template).and_then(|id| self.tx.get::<Submission>(&id))
                {
                    self.protect_absent(&it.absent)?;
                }
                let budget = Budget::new(self.tx.setting::<StackLimits>().template_bytes);
                without_refusals(self.survey(budget))?;
                self.begin(operation)
            }
            (RequestKind::Repair, _, Complete) => self.reapply(Update),
            _ => Err(self.stack.refuse(verb)),
        }?;
        WithheldReason::purge(self.tx, &self.stack)
    }

    fn apply(&mut self, operation: Operation, spec: Cow<'_, StackSpec>) -> Result<(), Error> {
        let (view, id, limits) = (&*self.tx, self.stack.id, self.tx.setting::<StackLimits>());
        let mut budget = Budget::new(limits.template_bytes);
        let (library, given) = spec.assemble(&mut budget)?;
        // Format 1 left every type to the host. To take one over would replace its objects.
        let stays_with_host = |name: &str, written: &str| {
            let is_hosts = |it: &Resource| it.notes.kind == Kind::Host && it.resolved() == written;
            Resource::named(view, id, &name.into())
                .any(|it| is_hosts(it) && it.state != Phase::INIT_COMPLETE)
        };
        let scope = Scope {
            purpose: Purpose::Deployment,
            library: &library,
            limits,
            identity: Identity::of(id, &self.stack.name),
            owner: None,
            stays_with_host: &stays_with_host,
        };
        let bound = spec.template.bind(&given, &scope, &mut budget)?;
        if let Some(current) = self
            .stack
            .template
            .and_then(|id| view.peek::<Submission>(&id))
        {
            check_immutable(&current.immutable, &current.parameters, &bound)?;
        }
        let is_flat = bound.definitions.iter().all(|it| it.kind == Kind::Host);
        (self.stack.rollback, self.stack.timeout) = (spec.rollback, spec.timeout);
        // A large template need not be held while it is stored.
        drop(spec);
        self.set_fallback()?;
        self.submit(Some((bound, library)))?;
        self.request.tree.is_counted = !is_flat && self.survey(budget)?;
        self.begin(operation)
    }

    fn reapply(&mut self, operation: Operation) -> Result<(), Error> {
        self.set_fallback()?;
        self.begin(operation)
    }

    fn delete(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        (self.stack.rollback, self.stack.timeout) = (false, timeout);
        self.forget_previous()?;
        self.submit(None)?;
        self.begin(Operation::Delete)
    }

    /// Makes the previous template the last one that was reached.
    fn set_fallback(&mut self) -> Result<(), Error> {
        if self.request.is_reached || self.request.is_rollback() {
            self.forget_previous()?;
            self.stack.previous_template = self.stack.template;
        }
        Ok(())
    }

    fn begin(&mut self, operation: Operation) -> Result<(), Error> {
        self.moved.clear(self.tx)?;
        let state = operation.at(Progress::InProgress);
        self.start(Request {
            is_going_back: self.templates_agree(),
            ..Request::new(self.stack.id, state, self.next_number())
        })
    }

    /// Starts to undo the request, or goes on with a rollback that failed.
    pub(in crate::stack::converge) fn roll_back(&mut self, reason: SmolStr) -> Result<(), Error> {
        let id = self.stack.id;
        if !self.request.is_rollback() {
            let members = owned_by::<Member, _, _>(self.tx, &id);
            let done = members.filter(|member| !self.pending.contains(self.tx, member.slot));
            let done: Vec<_> = done.cloned().collect();
            self.swap_templates()?;
            for before in done {
                let now = Member::of(self.tx, id, before.name());
                if now.is_some_and(|now| now.serving == before.serving) {
                    self.moved.insert(self.tx, before.slot);
                }
            }
        }
        let first_traversal = self.request.first_traversal;
        self.start(Request {
            reason,
            is_going_back: true,
            ..Request::new(id, Phase::ROLLBACK_IN_PROGRESS, first_traversal)
        })
    }
}
