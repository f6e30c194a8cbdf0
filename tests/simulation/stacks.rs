//! Two stack workers, users' requests for stacks, and what must hold of stacks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::{
    Action, ActionId, ActionKind, DeletionPolicy, Error, ListedResource, Operation, Outcome, Phase,
    Progress, Resource, ResourceId, Stack, StackError, StackId, StackSpec, Timestamp, View,
};

use super::bell::Bell;
use super::blueprint::Blueprint;
use super::history::StackRequest;
use super::host::{Failure, Host};
use super::line::{Reply, Ticket};
use super::objects::{Answer, Cloud};
use super::pick;
use super::tally::{Seen, Situation::*};

#[derive(Default)]
pub struct Stacks {
    pub cloud: Cloud,
    workers: Vec<Worker>,
    // The rest is the oracle's, and survives a crash.
    wishes: BTreeMap<StackId, Wish>,
    in_flight: BTreeMap<ActionId, Action>,
    last_reported: Option<ActionId>,
    /// The records for which the host has asked for a replacement.
    given_up: BTreeSet<ResourceId>,
}

struct Worker {
    bell: Bell,
    jobs: Vec<(Action, Ticket)>,
}

/// What a stack's user last asked for.
#[derive(Default)]
struct Wish {
    blueprint: Blueprint,
    /// The last one that was reached before it, until a rollback to that begins.
    previous: Option<Blueprint>,
    is_reached: bool,
    deadline: Option<Timestamp>,
    is_verified: bool,
}

impl Stacks {
    /// Starts the workers, which share out what was in flight and do it again.
    pub fn restart(&mut self, host: &mut Host) {
        self.cloud.line.hang_up();
        self.workers = Vec::from([(); 2].map(|()| Worker {
            bell: host.bell(host.state.watch_actions()),
            jobs: Vec::new(),
        }));
        for (n, action) in host.view().actions_in_flight().enumerate() {
            host.seen.note(ActionRedoneAfterCrash);
            let ticket = self.cloud.line.send(action.clone());
            self.workers[n % 2].jobs.push((action.clone(), ticket));
        }
    }

    pub fn worker_turn(&mut self, host: &mut Host, which: usize, pick: u8) -> Option<()> {
        let (me, line) = (&mut self.workers[which], &mut self.cloud.line);
        let replied = (me.jobs.iter().enumerate())
            .find_map(|(at, (_, ticket))| Some((at, line.receive(*ticket, host.now())?)));
        let Some((at, reply)) = replied else {
            // One claim for each event, however many it leaves behind.
            me.bell.rang().then_some(())?;
            self.claim(host, which, 1 + usize::from(pick % 3));
            return Some(());
        };
        let (action, _) = me.jobs.remove(at);
        match reply {
            Reply::Answered(answer) => self.report(host, &action, answer),
            Reply::TimedOut { gives_up: true } => {
                host.seen.note(ActionDoneButReportedFailed);
                self.report(host, &action, Answer::Outcome(Outcome::failed("no answer")));
            }
            Reply::TimedOut { gives_up: false } => {
                me.jobs.push((action.clone(), line.send(action)));
            }
        }
        Some(())
    }

    fn claim(&mut self, host: &mut Host, which: usize, limit: usize) {
        let before = host.view();
        for action in host.must(|tx| tx.claim_actions(limit)).unwrap_or_default() {
            let stack = before.stack(action.stack()).unwrap();
            assert!(stack.state().is_in_progress(), "{stack:?} starts work");
            let record = before.get::<Resource>(action.resource()).unwrap();
            let old = record.replaces().and_then(|id| before.get::<Resource>(id));
            if let (ActionKind::Create, Some(old)) = (action.kind(), old) {
                let is_past_use = old.state() == Phase::CREATE_FAILED
                    || old.state().operation == Operation::Delete;
                let is_retyped = old.resource_type() != action.resource_type();
                let was_asked = self.given_up.contains(old.id());
                assert!(
                    is_past_use || is_retyped || was_asked,
                    "{old:?} is replaced"
                );
                host.seen.note_if(was_asked, ResourceReplaced);
            }
            if action.deletion_policy() == DeletionPolicy::Retain {
                self.cloud.retained.insert(*action.resource());
            }
            (host.seen).note_if(action.follows_failure(), UpdateFollowsFailure);
            let earlier = self.in_flight.insert(*action.id(), action.clone());
            assert_eq!(earlier, None, "claimed twice");
            if !host.has_restarted {
                let ticket = self.cloud.line.send(action.clone());
                self.workers[which].jobs.push((action, ticket));
            }
        }
    }

    fn report(&mut self, host: &mut Host, action: &Action, answer: Answer) {
        let outcome = match &answer {
            Answer::Outcome(outcome) => outcome.clone(),
            Answer::NeedsReplacement => Outcome::needs_replacement(),
        };
        if host.must(|tx| tx.report(action.id(), outcome)).is_none() {
            return;
        }
        self.in_flight.remove(action.id());
        self.last_reported = Some(*action.id());
        if let Answer::NeedsReplacement = answer {
            self.given_up.insert(*action.resource());
        }
    }

    pub fn repeat_report(&self, host: &mut Host) {
        let Some(action) = self.last_reported else {
            return;
        };
        let result = host.commit(|tx| tx.report(&action, Outcome::failed("again")));
        let expected = Error::Stack(StackError::NotInFlight { action });
        assert!(matches!(result, Err(Failure::Refused(error)) if error == expected));
        host.seen.note(SecondReportRefused);
    }

    pub fn request(&mut self, host: &mut Host, request: &StackRequest) -> Option<()> {
        let view = host.view();
        let seconds = |timeout: &Option<u8>| timeout.map(|t| Duration::from_secs(t.into()));
        match request {
            StackRequest::Submit {
                name,
                blueprint,
                rollback,
                timeout,
            } => self.submit(host, name, blueprint, *rollback, seconds(timeout))?,
            StackRequest::Cancel(n) => {
                let stack = pick(view.stacks(), *n)?;
                host.commit(|tx| tx.cancel_stack(stack.id())).ok()?;
                host.seen.note(StackCancelled);
            }
            StackRequest::RollBack(n) => {
                let stack = pick(view.stacks(), *n)?;
                host.commit(|tx| tx.roll_back_stack(stack.id())).ok()?;
            }
            StackRequest::Delete { stack, timeout } => {
                self.delete(host, pick(view.stacks(), *stack)?.id(), seconds(timeout))?;
            }
        }
        Some(())
    }

    fn submit(
        &mut self,
        host: &mut Host,
        name: &str,
        blueprint: &Blueprint,
        rollback: bool,
        timeout: Option<Duration>,
    ) -> Option<()> {
        let spec = StackSpec::new(blueprint.template()).rollback(rollback);
        let spec = timeout.into_iter().fold(spec, StackSpec::timeout);
        let id = match host.view().stack_named(name) {
            Ok(stack) => {
                let records = host.view().resources(stack.id()).unwrap();
                let retained = records
                    .iter()
                    .filter(|record| blueprint.retains(record.name()));
                self.cloud
                    .retained
                    .extend(retained.map(|record| *record.id()));
                let result = host.commit(|tx| tx.update_stack(stack.id(), spec));
                let is_refused = matches!(result, Err(Failure::Refused(_)));
                assert_eq!(is_refused, stack.state().operation == Operation::Delete);
                result.ok()?;
                (host.seen).note_if(self.is_busy(stack.id()), UpdateOverActionsInFlight);
                *stack.id()
            }
            Err(_) => host.must(|tx| tx.create_stack(name, spec))?,
        };
        let last = self.wishes.remove(&id).unwrap_or_default();
        let wish = Wish {
            blueprint: blueprint.clone(),
            previous: last
                .previous
                .filter(|_| !last.is_reached)
                .or(Some(last.blueprint)),
            is_reached: false,
            deadline: timeout.map(|timeout| host.now() + timeout),
            is_verified: false,
        };
        self.wishes.insert(id, wish);
        Some(())
    }

    pub fn delete(&mut self, host: &mut Host, id: &StackId, limit: Option<Duration>) -> Option<()> {
        host.must(|tx| match limit {
            Some(timeout) => tx.delete_stack_within(id, timeout),
            None => tx.delete_stack(id),
        })?;
        (host.seen).note_if(self.is_busy(id), DeleteOverActionsInFlight);
        let wish = Wish {
            deadline: limit.map(|timeout| host.now() + timeout),
            ..Wish::default()
        };
        self.wishes.insert(*id, wish);
        Some(())
    }

    /// Asks again for what a stack has failed to become.
    pub fn insist(&mut self, host: &mut Host, stack: &Stack) {
        host.seen.note(FailedStackRepaired);
        if stack.state().operation == Operation::Delete {
            self.delete(host, stack.id(), None);
        } else {
            let blueprint = self.wishes[stack.id()].blueprint.clone();
            self.submit(host, stack.name(), &blueprint, false, None);
        }
    }

    fn is_busy(&self, stack: &StackId) -> bool {
        self.in_flight.values().any(|a| a.stack() == stack)
    }

    pub fn check(&mut self, view: &View, seen: &mut Seen) {
        self.cloud.check(view);
        assert_eq!(view.actions_in_flight().count(), self.in_flight.len());
        assert!((view.actions_in_flight()).all(|a| self.in_flight.get(a.id()) == Some(a)));
        for record in view.rows::<Resource>() {
            let actions = (self.in_flight.values()).filter(|a| a.resource() == record.id());
            let is_busy = record.state().is_in_progress();
            assert_eq!(actions.count(), usize::from(is_busy), "{record:?}");
        }
        let queued = || view.rows::<Action>().filter(|a| a.claimed_at().is_none());
        assert_eq!(view.has_actions_to_claim(), queued().next().is_some());
        for stack in view.stacks() {
            let (id, state) = (stack.id(), stack.state());
            let is_queued = queued().any(|action| action.stack() == id);
            let has_work = is_queued || self.is_busy(id);
            let wish = self.wishes.get_mut(id).unwrap();
            if state.operation == Operation::Rollback
                && let Some(previous) = wish.previous.take()
            {
                (wish.blueprint, wish.deadline) = (previous, None);
            }
            // No delete of an earlier request is ever queued, and a stack that is reached has no other.
            let is_deleting = queued().any(|a| a.stack() == id && a.kind() == ActionKind::Delete);
            let is_updating = queued().any(|action| action.stack() == id) && !is_deleting;
            let is_settled = |record: &ListedResource| {
                record.is_current()
                    && record.state().progress != Progress::InProgress
                    && ![
                        Phase::INIT_COMPLETE,
                        Phase::CREATE_FAILED,
                        Phase::UPDATE_FAILED,
                    ]
                    .contains(&record.state())
            };
            wish.is_reached |= state.progress != Progress::Failed
                && !is_updating
                && view
                    .resources(id)
                    .unwrap()
                    .iter()
                    .filter(|r| is_settled(r))
                    .count()
                    == wish.blueprint.len();
            match state.progress {
                Progress::InProgress => assert!(has_work, "{stack:?} hangs"),
                Progress::Failed => assert!(!is_queued, "{stack:?} goes on"),
                Progress::Complete => assert!(!has_work, "{stack:?} is not done"),
            }
            if state.progress == Progress::Complete && !wish.is_verified {
                wish.is_verified = true;
                check_complete(view, stack, &wish.blueprint, &self.cloud);
                seen.note_if(state == Phase::ROLLBACK_COMPLETE, RollbackCompleted);
            }
            seen.note_if(state == Phase::ROLLBACK_FAILED, RollbackFailed);
            seen.note_if(state == Phase::DELETE_FAILED, DeleteFailed);
        }
    }

    /// A listing shows every stored record, at any moment.
    pub fn check_listings(&self, view: &View) {
        let mut listed = 0;
        for stack in view.stacks() {
            let records = view.resources(stack.id()).unwrap();
            assert!(records.is_sorted_by_key(|record| record.name()));
            assert!(records.iter().all(|record| record.stack() == stack.id()));
            listed += records.len();
        }
        assert_eq!(listed, view.count::<Resource>());
    }

    /// When each request in progress must end. A rollback's time is of the engine's choosing.
    pub fn deadlines(&self, view: &View) -> impl Iterator<Item = Timestamp> {
        (view.stacks())
            .filter(|row| row.state().is_in_progress())
            .filter(|row| row.state().operation != Operation::Rollback)
            .filter_map(|row| self.wishes[row.id()].deadline)
    }

    /// After `expire`, a request has been ended if and only if it was overdue.
    pub fn check_expiry(&self, before: &View, host: &mut Host) {
        let after = host.view();
        for old in before.stacks().filter(|row| row.state().is_in_progress()) {
            if old.state().operation != Operation::Rollback {
                let is_overdue = (self.wishes[old.id()].deadline).is_some_and(|t| t <= host.now());
                let goes_on = (after.stack(old.id())).is_ok_and(|new| new.state() == old.state());
                assert_eq!(goes_on, !is_overdue, "{old:?}");
                host.seen.note_if(is_overdue, StackTimedOut);
            }
        }
    }

    pub fn check_at_rest(&self, view: &View) {
        assert_eq!(view.count::<Action>(), 0, "the stack workers slept on");
        for stack in view.stacks() {
            assert_eq!(stack.state().progress, Progress::Complete, "{stack:?}");
            check_complete(view, stack, &self.wishes[stack.id()].blueprint, &self.cloud);
        }
    }
}

/// A complete stack is exactly its template, in the listing and in the cloud.
fn check_complete(view: &View, stack: &Stack, blueprint: &Blueprint, cloud: &Cloud) {
    let mut listed = view.resources(stack.id()).unwrap();
    // A rollback leaves what is older than its request.
    listed.retain(|record| record.is_current() || stack.state() != Phase::ROLLBACK_COMPLETE);
    assert!(listed.iter().all(|record| record.is_current()));
    let ids = listed.iter().map(|r| (r.name(), r.physical_id().unwrap()));
    let ids = BTreeMap::from_iter(ids);
    let resolved = blueprint.resolved(&ids);
    let expected = blueprint.len();
    assert_eq!(listed.len(), expected, "{listed:?}");
    for (name, properties) in resolved {
        assert_eq!(cloud.objects[ids[name]].properties, properties, "{name}");
    }
}
