//! Two stack workers, users' requests for stacks, and what must hold of stacks.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::stack::ClaimSpec;
use orchstate::testing::{Blueprint, CallId, Cloud, Remote, Reply, Request, check_no_secret, pick};
use orchstate::{
    Action, ActionId, ActionKind, Error, Operation, Outcome, Phase, Progress, Resource,
    ResourceFilter, Stack, StackError, StackId, Timestamp, View,
};

use super::bell::Bell;
use super::history::{StackRequest, Wanted};
use super::host::{Failure, Host};
use super::must;
use super::tally::{Seen, Situation::*};

/// It is well over the time that a worker waits for the cloud.
const LEASE: Duration = Duration::from_secs(600);

pub struct Stacks {
    pub cloud: Remote<Cloud>,
    workers: Vec<Worker>,
    // The rest is the oracle's, and survives a crash.
    /// Every template that was submitted, by its parameter `number`.
    blueprints: Vec<Blueprint>,
    /// When each stack's last request is to time out, where the test knows that.
    deadlines: BTreeMap<StackId, Option<Timestamp>>,
    /// Until when each action is some worker's.
    held: BTreeMap<ActionId, Timestamp>,
    last_reported: Option<Action>,
}

struct Worker {
    bell: Bell,
    jobs: Vec<(Action, CallId)>,
}

impl Worker {
    fn new(host: &Host) -> Self {
        let (bell, jobs) = (host.bell(host.state.watch_actions()), Vec::new());
        Self { bell, jobs }
    }
}

impl Stacks {
    pub fn new(host: &Host) -> Self {
        Self {
            cloud: Remote::new(Cloud::new(), &host.clock),
            workers: Vec::new(),
            blueprints: vec![Blueprint::default()],
            deadlines: BTreeMap::new(),
            held: BTreeMap::new(),
            last_reported: None,
        }
    }

    /// Starts the workers, which share out what was in flight and do it again.
    pub fn restart(&mut self, host: &mut Host) {
        self.cloud.hang_up(|_| true);
        self.workers = vec![Worker::new(host), Worker::new(host)];
        for (n, action) in host.view().actions_in_flight().enumerate() {
            host.seen.note(ActionRedoneAfterCrash);
            self.send(host, n % 2, action.clone());
        }
    }

    /// What it had comes back when the leases end.
    pub fn lose_worker(&mut self, host: &mut Host, which: usize) {
        let dead = std::mem::replace(&mut self.workers[which], Worker::new(host));
        (self.cloud).hang_up(|call| dead.jobs.iter().any(|(_, own)| *own == call));
        host.seen.note_if(!dead.jobs.is_empty(), StackWorkerDied);
    }

    /// Calls reach the cloud well within their leases, as the manual asks of a host.
    pub fn deliver_all(&mut self) {
        while self.cloud.deliver(0_u8).is_some() {}
    }

    fn send(&mut self, host: &Host, which: usize, action: Action) {
        let call = must(self.cloud.send(&host.view(), action.clone()));
        self.workers[which].jobs.push((action, call));
    }

    pub fn worker_turn(&mut self, host: &mut Host, which: usize, pick: u8) -> Option<()> {
        let me = &mut self.workers[which];
        let replied = (me.jobs.iter().enumerate())
            .find_map(|(at, (_, call))| Some((at, self.cloud.receive(*call)?)));
        let Some((at, reply)) = replied else {
            // One claim for each event, however many it leaves behind.
            me.bell.rang().then_some(())?;
            self.claim(host, which, 1 + usize::from(pick % 3));
            return Some(());
        };
        let (action, _) = me.jobs.remove(at);
        match reply {
            Reply::Answered(outcome) => self.report(host, action, outcome),
            Reply::TimedOut if pick.is_multiple_of(2) => {
                host.seen.note(ActionDoneButReportedFailed);
                // No call of before a crash is still on its way by now.
                self.deliver_all();
                self.report(host, action, Outcome::failed("no answer"));
            }
            Reply::TimedOut if pick.is_multiple_of(3) => {
                self.report(host, action, Outcome::unanswered("no answer"));
            }
            Reply::TimedOut => {
                host.seen.note(ActionRepeatedUnderItsKey);
                self.send(host, which, action);
            }
        }
        Some(())
    }

    fn claim(&mut self, host: &mut Host, which: usize, limit: usize) {
        let spec = ClaimSpec::new().lease(LEASE);
        for action in host
            .must(|tx| tx.claim_actions_with(&spec, limit))
            .unwrap_or_default()
        {
            let rival = self.held.insert(*action.id(), host.now() + LEASE);
            assert!(
                rival.is_none_or(|until| until <= host.now()),
                "{action:?} is claimed twice"
            );
            host.seen
                .note_if(rival.is_some(), ActionTakenOverFromADeadWorker);
            host.seen
                .note_if(action.follows_failure(), UpdateFollowsFailure);
            host.seen
                .note_if(action.replaces().is_some(), ResourceReplaced);
            host.seen
                .note_if(action.path() != action.name(), NestedResourceActedOn);
            let is_unnamed = action.kind() == ActionKind::Delete && action.physical_id().is_none();
            host.seen.note_if(is_unnamed, UnreportedObjectDeleted);
            if !host.has_restarted {
                self.send(host, which, action);
            }
        }
    }

    fn report(&mut self, host: &mut Host, action: Action, outcome: Outcome) {
        let is_held = host
            .view()
            .actions_in_flight()
            .any(|it| (it.id(), it.attempt()) == (action.id(), action.attempt()));
        let is_late = !is_held || self.held[action.id()] <= host.now();
        let result = host.commit(|tx| tx.report_attempt(action.id(), action.attempt(), outcome));
        assert_eq!(
            matches!(result, Err(Failure::Refused(_))),
            is_late,
            "{result:?}"
        );
        if result.is_ok() {
            self.held.remove(action.id());
            self.last_reported = Some(action);
        }
    }

    pub fn repeat_report(&self, host: &mut Host) {
        if let Some(action) = &self.last_reported {
            let again = Outcome::failed("again");
            let result = host.commit(|tx| tx.report_attempt(action.id(), action.attempt(), again));
            assert!(matches!(result, Err(Failure::Refused(_))));
            host.seen.note(SecondReportRefused);
        }
    }

    pub fn request(&mut self, host: &mut Host, request: &StackRequest) -> Option<()> {
        let view = host.view();
        let seconds = |timeout: &Option<u8>| timeout.map(|t| Duration::from_secs(t.into()));
        let stack = |n: &u8| pick(view.stacks(), *n).map(|it| it.id());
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
        let spec = (timeout.into_iter()).fold(spec.rollback(rollback), |spec, it| spec.timeout(it));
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
        self.deadlines.insert(id, timeout.map(|it| host.now() + it));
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
        self.deadlines.insert(*id, limit.map(|it| host.now() + it));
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

    fn blueprint_of(&self, view: &View, stack: &StackId) -> &Blueprint {
        let number = view.stack_parameter(stack, "number");
        &self.blueprints[number.map_or(0, |it| it.as_u64().unwrap() as usize)]
    }

    pub fn check(&mut self, view: &View, seen: &mut Seen) {
        must(self.cloud.service.check(view));
        assert!(
            view.actions_in_flight()
                .all(|it| self.held.contains_key(it.id()))
        );
        for stack in view.stacks() {
            let state = stack.state();
            seen.note_if(state == Phase::ROLLBACK_COMPLETE, RollbackCompleted);
            seen.note_if(state == Phase::ROLLBACK_FAILED, RollbackFailed);
            seen.note_if(state == Phase::DELETE_FAILED, DeleteFailed);
        }
    }

    /// A listing shows every stored record at any moment, and no secret.
    pub fn check_listings(&self, view: &View, seen: &mut Seen) {
        let (mut listed, tree) = (0, ResourceFilter::new().nested_depth(3));
        for stack in view.stacks() {
            let records = view.find_resources(stack.id(), &tree).unwrap();
            let is_withheld = |it: &orchstate::ListedResource| it.reason().contains("withheld");
            seen.note_if(records.iter().any(is_withheld), ReasonWithheld);
            if records.iter().any(|it| !it.reason().is_empty()) {
                must(check_no_secret(&format!(
                    "{records:?} {:?}",
                    view.blockers(stack.id())
                )));
            }
            listed += records.len();
        }
        assert_eq!(listed, view.count::<Resource>());
    }

    /// When each request in progress must end. A rollback's time is of the engine's choosing.
    pub fn deadlines(&self, view: &View) -> impl Iterator<Item = Timestamp> {
        timed(view).filter_map(|row| *self.deadlines.get(row.id())?)
    }

    /// After `expire`, a request has timed out if it was overdue, and never before.
    pub fn check_expiry(&self, before: &View, host: &mut Host) {
        let after = host.view();
        for (old, deadline) in
            timed(before).filter_map(|it| Some((it, self.deadlines.get(it.id())?)))
        {
            let is_overdue = deadline.is_some_and(|it| it <= host.now());
            let new = after.stack(old.id()).ok();
            let timed_out = new
                .as_ref()
                .is_some_and(|it| it.reason().contains("imed out"));
            let goes_on = new.is_some_and(|new| new.state() == old.state());
            assert!(if is_overdue { !goes_on } else { !timed_out }, "{old:?}");
            host.seen.note_if(is_overdue, StackTimedOut);
        }
    }

    pub fn check_at_rest(&mut self, view: &View) {
        must(self.cloud.service.check_at_rest(view));
        assert!(
            view.stacks()
                .all(|it| it.state().progress == Progress::Complete)
        );
    }
}

fn timed(view: &View) -> impl Iterator<Item = &Stack> {
    let running = view.stacks().filter(|row| row.state().is_in_progress());
    (running.filter(|row| row.state().operation != Operation::Rollback)).map(|row| &**row)
}

fn is_busy(view: &View, stack: &StackId) -> bool {
    view.actions_in_flight().any(|it| it.stack() == stack)
}
