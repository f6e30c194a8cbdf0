//! Two stack workers, and what must hold of stacks.

mod going_back;
mod requests;

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::stack::ClaimSpec;
use orchstate::testing::{Blueprint, CallId, Cloud, Remote, Reply, check_no_secret};
use orchstate::{
    Action, ActionId, ActionKind, ListedResource, Operation, Outcome, Phase, Progress, Resource,
    ResourceFilter, Stack, StackId, View,
};

use super::bell::Bell;
use super::host::{Failure, Host};
use super::must;
use super::tally::{Excuse::*, Seen, Situation::*};
use super::time::End;
pub use going_back::Backup;
use going_back::Losses;

const CHAIN: &str = "OS::Heat::ResourceChain";

/// It is well over the time that a worker waits for the cloud.
const LEASE: Duration = Duration::from_secs(600);

pub struct Stacks {
    pub cloud: Remote<Cloud>,
    workers: Vec<Worker>,
    // The rest is the judge's, and survives a crash.
    /// Every template that was submitted, by its parameter `number`.
    blueprints: Vec<Blueprint>,
    /// When each stack's last request is to time out, where the test knows that.
    deadlines: BTreeMap<StackId, Option<End>>,
    /// Until when each action is some worker's.
    held: BTreeMap<ActionId, End>,
    last_reported: Option<Action>,
    losses: Losses,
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
            cloud: Remote::new(Cloud::new(), &host.time.truth),
            workers: Vec::new(),
            blueprints: vec![Blueprint::default()],
            deadlines: BTreeMap::new(),
            held: BTreeMap::new(),
            last_reported: None,
            losses: Losses::default(),
        }
    }

    /// Starts the workers, which share out what was in flight and do it again while its lease surely holds.
    pub fn restart(&mut self, host: &mut Host) {
        self.cloud.hang_up(|_| true);
        self.workers = vec![Worker::new(host), Worker::new(host)];
        for (n, action) in host.view().actions_in_flight().enumerate() {
            if host.time.is_over(self.held[action.id()]) == Some(false) {
                host.seen.note(ActionRedoneAfterCrash);
                self.send(host, n % 2, action.clone());
            }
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
        let actions = host
            .must(|tx| tx.claim_actions_with(&spec, limit))
            .unwrap_or_default();
        (actions.iter()).for_each(|action| self.excuse_unheard_delete(action, &mut host.seen));
        for action in actions {
            let rival = self.held.insert(*action.id(), host.lease_of(LEASE));
            assert!(
                rival.is_none_or(|end| host.is_over(end, ActionsLeaseMayBeOver) != Some(false)),
                "{action:?} is claimed twice"
            );
            self.losses.judge_claim(&action, &mut host.seen);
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

    /// A stack checks an object whose delete has failed. If that delete took effect after all, the object is gone behind
    /// the stack's back, and the cloud's judge must be told so.
    fn excuse_unheard_delete(&mut self, action: &Action, seen: &mut Seen) {
        let Some(id) = action
            .physical_id()
            .filter(|_| action.kind() == ActionKind::Check)
        else {
            return;
        };
        let is_gone = !self.cloud.service.objects().contains_key(id);
        if seen.excuses(
            is_gone && self.losses.was_delete_claimed(id),
            CheckedObjectWentWithAnUnheardDelete,
        ) {
            self.cloud.service.lose(id);
        }
    }

    fn report(&mut self, host: &mut Host, action: Action, outcome: Outcome) {
        let is_late = match is_in_flight(&host.view(), &action) {
            true => host.is_over(self.held[action.id()], ActionsLeaseMayBeOver),
            false => Some(true),
        };
        let result = host.commit(|tx| tx.report_attempt(action.id(), action.attempt(), outcome));
        let is_refused = matches!(result, Err(Failure::Refused(_)));
        assert!(
            is_late.is_none_or(|is_late| is_late == is_refused),
            "{result:?}"
        );
        if result.is_ok() {
            self.held.remove(action.id());
            self.last_reported = Some(action);
        }
    }

    pub fn repeat_reports(&self, host: &mut Host) {
        self.losses.repeat_reports(host);
        if let Some(action) = &self.last_reported {
            let again = Outcome::failed("again");
            let result = host.commit(|tx| tx.report_attempt(action.id(), action.attempt(), again));
            assert!(matches!(result, Err(Failure::Refused(_))));
            host.seen.note(SecondReportRefused);
        }
    }

    pub fn check(&mut self, view: &View, seen: &mut Seen) {
        must(self.cloud.service.check(view));
        assert!(
            view.actions_in_flight()
                .all(|action| self.held.contains_key(action.id()))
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
            let is_withheld = |record: &ListedResource| record.reason().contains("withheld");
            seen.note_if(records.iter().any(is_withheld), ReasonWithheld);
            for chain in records
                .iter()
                .filter(|record| record.resource_type() == CHAIN)
            {
                let inside = format!("{}/", chain.path());
                let is_made = |record: &ListedResource| {
                    record.path().starts_with(&inside) && record.physical_id().is_some()
                };
                seen.note_if(records.iter().any(is_made), ChainMemberActedOn);
            }
            if !seen.excuses(
                records.iter().all(|record| record.reason().is_empty()),
                ListingHadNoReasonToShow,
            ) {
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
    pub fn deadlines(&self, view: &View) -> impl Iterator<Item = End> {
        timed(view).filter_map(|row| *self.deadlines.get(row.id())?)
    }

    /// Each request in progress with whether it is overdue, where the judge can tell.
    pub fn timeouts(&self, view: &View, host: &mut Host) -> Vec<(Stack, bool)> {
        let running = view.stacks().filter(|row| row.state().is_in_progress());
        let judge = |stack: &Stack| {
            let is_rollback = stack.state().operation == Operation::Rollback;
            let known = self.deadlines.get(stack.id()).filter(|_| !is_rollback);
            let is_overdue = match *host.seen.needs(known, RetryOrRollbackHadNoKnownTimeout)? {
                Some(end) => host.is_over(end, StacksTimeoutMayBeOver)?,
                None => false,
            };
            Some((stack.clone(), is_overdue))
        };
        running.map(|row| &**row).filter_map(judge).collect()
    }

    /// After `expire`, a request has timed out if it was overdue, and never before.
    pub fn check_expiry(timeouts: Vec<(Stack, bool)>, host: &mut Host) {
        let after = host.view();
        for (old, is_overdue) in timeouts {
            let new = after.stack(old.id()).ok();
            let timed_out = (new.as_ref()).is_some_and(|new| new.reason().contains("imed out"));
            let goes_on = new.is_some_and(|new| new.state() == old.state());
            assert!(!is_overdue || !goes_on, "{old:?} times out late");
            assert!(is_overdue || !timed_out, "{old:?} times out early");
            host.seen.note_if(is_overdue, StackTimedOut);
        }
    }

    pub fn check_at_rest(&mut self, view: &View) {
        must(self.cloud.service.check_at_rest(view));
        let unfinished = view
            .stacks()
            .find(|row| row.state().progress != Progress::Complete);
        assert_eq!(unfinished, None);
    }
}

fn timed(view: &View) -> impl Iterator<Item = &Stack> {
    let running = view.stacks().filter(|row| row.state().is_in_progress());
    (running.filter(|row| row.state().operation != Operation::Rollback)).map(|row| &**row)
}

fn is_in_flight(view: &View, action: &Action) -> bool {
    (view.actions_in_flight())
        .any(|held| (held.id(), held.attempt()) == (action.id(), action.attempt()))
}
