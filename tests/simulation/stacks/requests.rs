//! What users ask of stacks. The cloud's judge is told of each request that is accepted.

use std::time::Duration;

use orchstate::testing::{Blueprint, Request, check_no_secret, pick};
use orchstate::{Error, Operation, Progress, Stack, StackError, StackId, View};

use super::super::history::{StackRequest, Wanted};
use super::super::host::{Failure, Host};
use super::super::must;
use super::super::tally::Situation::*;
use super::Stacks;

impl Stacks {
    pub fn request(&mut self, host: &mut Host, request: &StackRequest) -> Option<()> {
        let view = host.view();
        let seconds =
            |timeout: &Option<u8>| timeout.map(|seconds| Duration::from_secs(seconds.into()));
        let stack = |n: &u8| pick(view.stacks(), *n).map(|row| row.id());
        match request {
            StackRequest::Submit {
                name,
                template,
                rollback,
                timeout,
            } => {
                let blueprint = match template {
                    Wanted::New(blueprint) => blueprint.clone(),
                    Wanted::Edited(edit) => self.blueprints.last()?.clone().edited(*edit),
                };
                self.submit(host, name, blueprint, *rollback, seconds(timeout))?;
            }
            StackRequest::Cancel(n) => {
                let stack = stack(n)?;
                host.commit(|tx| tx.cancel_stack(stack)).ok()?;
                host.seen.note(StackCancelled);
            }
            StackRequest::RollBack(n) => {
                let stack = stack(n)?;
                host.commit(|tx| tx.roll_back_stack(stack)).ok()?;
                self.tell(host, stack, Request::RollBack);
            }
            StackRequest::Retry(n) => {
                let stack = stack(n)?;
                host.commit(|tx| tx.retry_stack(stack)).ok()?;
                self.tell(host, stack, Request::Retry);
                self.deadlines.remove(stack);
            }
            StackRequest::Delete { stack: n, timeout } => {
                self.delete(host, stack(n)?, seconds(timeout))?
            }
        }
        Some(())
    }

    fn submit(
        &mut self,
        host: &mut Host,
        name: &str,
        blueprint: Blueprint,
        rollback: bool,
        timeout: Option<Duration>,
    ) -> Option<()> {
        let spec = blueprint
            .spec()
            .unwrap()
            .parameter("number", self.blueprints.len());
        let spec =
            (timeout.into_iter()).fold(spec.rollback(rollback), |spec, limit| spec.timeout(limit));
        let request = Request::Submit(blueprint.design());
        self.blueprints.push(blueprint);
        let view = host.view();
        let id = match view.stack_named(name) {
            Ok(stack) => {
                let preview = view.preview_update(stack.id(), &spec);
                must(check_no_secret(&format!("{preview:?} {spec:?}")));
                let result = host.commit(|tx| tx.update_stack(stack.id(), spec));
                let is_refused = matches!(
                    result,
                    Err(Failure::Refused(Error::Stack(
                        StackError::WrongState { .. }
                    )))
                );
                assert_eq!(
                    is_refused,
                    stack.state().operation == Operation::Delete,
                    "{result:?}"
                );
                result.ok()?;
                (host.seen).note_if(is_busy(&view, stack.id()), UpdateOverActionsInFlight);
                *stack.id()
            }
            Err(_) => host.must(|tx| tx.create_stack(name, spec))?,
        };
        self.tell(host, &id, request);
        self.deadlines
            .insert(id, timeout.map(|length| host.lease_of(length)));
        Some(())
    }

    pub fn delete(&mut self, host: &mut Host, id: &StackId, limit: Option<Duration>) -> Option<()> {
        host.must(|tx| match limit {
            Some(timeout) => tx.delete_stack_within(id, timeout),
            None => tx.delete_stack(id),
        })?;
        self.tell(host, id, Request::Delete);
        (host.seen).note_if(
            is_busy(&host.state.snapshot(), id),
            DeleteOverActionsInFlight,
        );
        self.deadlines
            .insert(*id, limit.map(|length| host.lease_of(length)));
        Some(())
    }

    fn tell(&mut self, host: &Host, stack: &StackId, request: Request) {
        must(self.cloud.service.tell(&host.view(), stack, request));
    }

    /// Asks again for what a stack has failed to become.
    pub fn insist(&mut self, host: &mut Host, stack: &Stack) {
        host.seen.note(FailedStackRepaired);
        if stack.state().operation == Operation::Delete {
            self.delete(host, stack.id(), None);
        } else {
            let blueprint = self.blueprint_of(&host.view(), stack.id()).clone();
            self.submit(host, stack.name(), blueprint, false, None);
        }
    }

    /// Whether a stack cannot become what was asked of it. No request can have a retained object
    /// deleted first, or shift a member of a chain that has such an object.
    pub fn is_stuck(&self, view: &View, id: &StackId) -> bool {
        let Ok(stack) = view.stack(id) else {
            return false;
        };
        let is_refused = stack.state().progress == Progress::Failed
            && stack.reason().contains("has an object to keep");
        assert!(
            !is_refused
                || (self.cloud.service).may_refuse(view, id, &self.blueprint_of(view, id).design()),
            "{stack:?} is refused, and has nothing to lose"
        );
        is_refused || stack.reason().contains("deleted first")
    }

    fn blueprint_of(&self, view: &View, stack: &StackId) -> &Blueprint {
        let number = view.stack_parameter(stack, "number");
        &self.blueprints[number.map_or(0, |number| number.as_u64().unwrap() as usize)]
    }
}

fn is_busy(view: &View, stack: &StackId) -> bool {
    view.actions_in_flight()
        .any(|action| action.stack() == stack)
}
