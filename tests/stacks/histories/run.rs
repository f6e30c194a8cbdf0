//! Plays a history as a host would, and has the kit's cloud judge every commit.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::stack::ActionStage;
use orchstate::testing::{Cloud, Design, Fault, ManualClock, Request, Service, pick};
use orchstate::{Action, ActionId, ActionKind, Error, ListedResource, Operation, Outcome, Phase};
use orchstate::{Progress, ResourceFilter, StackError, StackId, State, Transaction};

use super::replay::Log;
use super::steps::{Ask, Script, Step, TO_THE_END};

/// What ends a history: a finding, an error of the engine, or a broken expectation.
pub type Verdict<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub fn ensure(holds: bool, what: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(what().into()) }
}

pub struct History<'a> {
    pub state: State,
    pub stack: StackId,
    pub cloud: Cloud,
    /// The design of each request so far.
    pub designs: Vec<Design>,
    /// The stack that has adopted an object, if there is one.
    pub adopter: Option<StackId>,
    /// How many actions have failed or had to be deleted first, and how many requests have timed out.
    pub setbacks: usize,
    pub timeouts: usize,
    pub log: &'a Log,
    clock: ManualClock,
    /// The actions that workers have.
    held: Vec<Action>,
    /// The answers that are on their way, with their actions.
    answers: BTreeMap<ActionId, (Action, Outcome)>,
    commits: usize,
    shown: Option<Phase>,
}

/// The invariants are checked after one commit in this many. They cost as much as all the rest.
const AUDIT_STRIDE: usize = 8;

impl<'a> History<'a> {
    /// Plays a script, and deletes the stack.
    pub fn play(script: &Script, restarts: bool, log: &'a Log) -> Verdict<Self> {
        let clock = ManualClock::new();
        let state = restarted(&clock, &State::new())?;
        let spec = script
            .first
            .spec()?
            .rollback(script.steps.len().is_multiple_of(2));
        log.note(|| format!("create {:?}", script.first));
        let mut history = Self {
            stack: state.transact(|tx| tx.create_stack("test", spec))?,
            state,
            cloud: Cloud::new(),
            designs: vec![script.first.clone()],
            adopter: None,
            setbacks: 0,
            timeouts: 0,
            log,
            clock,
            held: Vec::new(),
            answers: BTreeMap::new(),
            commits: 0,
            shown: None,
        };
        history.check(Some(Request::Submit(script.first.clone())))?;
        for step in &script.steps {
            if restarts || !matches!(step, Step::Restart) {
                history.take(step)?;
            }
        }
        history.follow(&Ask::Delete)?;
        if history.adopter.is_some() {
            history.disown()?;
            history.follow(&Ask::Delete)?;
        }
        let (view, phase) = (history.state.snapshot(), history.phase()?);
        ensure(phase == Phase::DELETE_COMPLETE, || {
            format!("the last delete fails: {phase}")
        })?;
        view.check_invariants()?;
        history.cloud.check_at_rest(&view)?;
        Ok(history)
    }

    fn take(&mut self, step: &Step) -> Verdict {
        let held = |which: &u8| pick(&self.held, *which).cloned();
        match step {
            Step::Ask(ask) => self.ask(ask).map(drop),
            Step::Follow(ask) => self.follow(ask),
            Step::Claim(limit) => self.claim(*limit),
            Step::Perform(which) => match held(which) {
                Some(action) => self.perform(&action, None),
                None => self.claim(1),
            },
            Step::Report(which) => match held(which) {
                Some(action) => self.report(&action, None),
                None => self.claim(1),
            },
            Step::Fail { which, half } => {
                let fault = if *half {
                    Fault::FailsHalfway
                } else {
                    Fault::Fails
                };
                self.fail(*which, fault)
            }
            Step::TryAgain(which) => self.fail(*which, Fault::Busy),
            Step::FailNext(kind, spared) => self.work_until(TO_THE_END, Some((*kind, *spared))),
            Step::Work(turns) => self.work_until(*turns, None),
            Step::LoseWorkers => {
                self.held.clear();
                self.change("lose the workers", |tx, _| tx.release_actions().map(drop))
            }
            Step::Cancel => self.change("cancel", |tx, stack| tx.cancel_stack(stack)),
            Step::Check => self.change("check for drift", |tx, stack| tx.check_stack(stack)),
            Step::Mark(which) => self.settled_object(*which)?.map_or(Ok(()), |(record, id)| {
                self.change(&format!("mark {id}"), |tx, _| {
                    tx.mark_for_replacement(record.id(), true)
                })
            }),
            Step::Lose(which) => {
                if let Some((_, id)) = self.settled_object(*which)? {
                    self.log.note(|| format!("lose {id}"));
                    self.cloud.lose(&id);
                }
                Ok(())
            }
            Step::Adopt(which) => self.adopt(*which),
            Step::Disown => self.disown(),
            Step::Wait(seconds) => self.wait(*seconds),
            Step::Restart => {
                self.log.note(|| "restart from an image".into());
                self.state = restarted(&self.clock, &self.state)?;
                self.check(None)
            }
        }
    }

    /// Makes a commit that the cloud needs no word of, if the stack's state allows it.
    pub fn change(
        &mut self,
        what: &str,
        change: impl FnOnce(&mut Transaction<'_>, &StackId) -> Result<(), Error>,
    ) -> Verdict {
        match self.state.transact(|tx| change(tx, &self.stack)) {
            Err(Error::Stack(StackError::WrongState { .. })) => return Ok(()),
            result => result?,
        }
        self.log.note(|| what.into());
        self.check(None)
    }

    /// Claims and reports, the newest action first so that old ones linger. With `doomed` it lets so many actions
    /// of a kind succeed, fails the next, and stops. A run to the end also waits out any pause.
    pub fn work_until(&mut self, turns: usize, mut doomed: Option<(ActionKind, usize)>) -> Verdict {
        for _ in 0..turns {
            self.claim(3)?;
            let Some(action) = self.held.last().cloned() else {
                let blockers = self.state.snapshot().blockers(&self.stack)?;
                if blockers.is_empty() || turns < TO_THE_END {
                    return Ok(());
                }
                self.wait(5)?;
                continue;
            };
            match doomed.as_mut().filter(|(kind, _)| *kind == action.kind()) {
                Some((_, 0)) => return self.report(&action, Some(Fault::Fails)),
                Some((_, spared)) => *spared -= 1,
                None => {}
            }
            self.report(&action, None)?;
        }
        ensure(turns < TO_THE_END, || "the request never ends".into())
    }

    /// Claims until another stack's action comes up, and does that one alone.
    pub fn serve_stack(&mut self, stack: &StackId) -> Verdict {
        while self.state.snapshot().has_actions_to_claim() {
            self.claim(1)?;
            if let Some(action) = self.held.iter().find(|action| action.stack() == stack) {
                return self.report(&action.clone(), None);
            }
        }
        Ok(())
    }

    fn wait(&mut self, seconds: u64) -> Verdict {
        self.clock.advance(Duration::from_secs(seconds));
        let before = self.phase()?;
        self.change(&format!("wait {seconds} s"), |tx, _| tx.expire().map(drop))?;
        let stack = self.state.snapshot().stack(&self.stack)?;
        let has_given_up =
            stack.state().operation != before.operation || stack.reason().contains("imed out");
        self.timeouts += usize::from(before.is_in_progress() && has_given_up);
        Ok(())
    }

    fn claim(&mut self, limit: usize) -> Verdict {
        if !self.state.snapshot().has_actions_to_claim() {
            return Ok(());
        }
        let was_running = self.phase()?.is_in_progress();
        let actions = self.state.transact(|tx| tx.claim_actions(limit))?;
        let view = self.state.snapshot();
        for action in actions {
            self.log.note(|| format!("  claim {}", label(&action)));
            let is_unanswered = action.kind() == ActionKind::Create && action.attempt() > 1;
            ensure(
                was_running || is_unanswered || *action.stack() != self.stack,
                || "a stack that has stopped issues an action".into(),
            )?;
            self.cloud.judge(&view, &action)?;
            self.held.push(action);
        }
        self.held.sort_by_key(|action| *action.id());
        Ok(())
    }

    fn fail(&mut self, which: u8, fault: Fault) -> Verdict {
        if self.held.is_empty() {
            self.claim(2)?;
        }
        let action = pick(&self.held, which).cloned();
        action.map_or(Ok(()), |action| self.report(&action, Some(fault)))
    }

    fn perform(&mut self, action: &Action, fault: Option<Fault>) -> Verdict {
        if self.answers.contains_key(action.id()) {
            return Ok(());
        }
        // What is said of one object is heard in order, though a delete may overtake it.
        let is_earlier = |other: &&Action| {
            let deletes = [other, action].map(|action| action.kind() == ActionKind::Delete);
            Cloud::object_of(other) == Cloud::object_of(action) && deletes == [false; 2]
        };
        let earlier = self
            .answers
            .values()
            .map(|(other, _)| other)
            .find(is_earlier);
        if let Some(id) = earlier.map(|earlier| *earlier.id()) {
            // Its answer may have been lost with its worker.
            self.claim(usize::MAX)?;
            match self.held.iter().find(|other| *other.id() == id).cloned() {
                Some(earlier) => self.report(&earlier, None)?,
                None => drop(self.answers.remove(&id)),
            }
        }
        let mut outcome = self.cloud.serve(action, fault);
        if outcome == Outcome::retry("too many requests") {
            outcome = Outcome::retry_after(Duration::ZERO, "too many requests");
        }
        self.setbacks += usize::from(fault.is_some() || outcome == Outcome::delete_first());
        self.log
            .note(|| format!("  do {}: {}", label(action), said(&outcome, fault)));
        self.answers.insert(*action.id(), (action.clone(), outcome));
        Ok(())
    }

    fn report(&mut self, action: &Action, fault: Option<Fault>) -> Verdict {
        self.perform(action, fault)?;
        let (_, outcome) = self.answers.remove(action.id()).unwrap();
        self.held.retain(|other| other.id() != action.id());
        self.log.note(|| format!("  report {}", label(action)));
        self.state.transact(|tx| tx.report(action.id(), outcome))?;
        self.check(None)
    }

    pub fn phase(&self) -> Verdict<Phase> {
        Ok(self.state.snapshot().stack(&self.stack)?.state())
    }

    pub fn records(&self) -> Verdict<Vec<ListedResource>> {
        let tree = ResourceFilter::new().nested_depth(usize::MAX);
        Ok(self.state.snapshot().find_resources(&self.stack, &tree)?)
    }

    /// A record with no action in flight, and the id of its object.
    pub fn settled_object(&self, which: u8) -> Verdict<Option<(ListedResource, String)>> {
        let settled = self.records()?.into_iter().filter_map(|record| {
            let id = record.physical_id()?.to_owned();
            let is_settled =
                !record.state().is_in_progress() && record.state() != Phase::DELETE_COMPLETE;
            (is_settled && self.cloud.objects().contains_key(&id)).then_some((record, id))
        });
        Ok(pick(settled, which))
    }

    /// Shows the cloud a commit, with the request that it made.
    pub fn check(&mut self, request: Option<Request>) -> Verdict {
        let view = self.state.snapshot();
        let stack = view.stack(&self.stack)?;
        if self.shown.replace(stack.state()) != Some(stack.state()) {
            let reason = String::from_iter(stack.reason().chars().take(110));
            self.log.note(|| format!("  => {} {reason}", stack.state()));
        }
        self.commits += 1;
        if self.log.is_kept() || (self.commits + self.designs.len()).is_multiple_of(AUDIT_STRIDE) {
            view.check_invariants()?;
            self.check_listing()?;
        }
        match request {
            Some(request) => self.cloud.tell(&view, &self.stack, request)?,
            None => self.cloud.check(&view)?,
        }
        Ok(())
    }

    /// Listings and blockers agree with what the workers have.
    fn check_listing(&self) -> Verdict {
        let (view, records, phase) = (self.state.snapshot(), self.records()?, self.phase()?);
        let blockers = view.blockers(&self.stack)?;
        ensure(view.actions_in_flight().eq(&self.held), || {
            "the actions in flight are not those of the workers".into()
        })?;
        for record in &records {
            let (path, is_busy) = (record.path(), record.state().is_in_progress());
            let owner =
                (records.iter()).find(|owner| owner.nested_stack() == Some(record.own_stack()));
            ensure(
                owner.map(|owner| owner.name()) == record.parent_resource(),
                || format!("a record's owner is not listed: {path}"),
            )?;
            let is_held = self
                .held
                .iter()
                .any(|action| action.resource() == record.id());
            let is_awaited = blockers
                .iter()
                .any(|blocker| blocker.resource == *record.id());
            let is_right = match ["Thing", "Other"].contains(&record.resolved_type()) {
                true => {
                    if is_busy {
                        is_awaited
                    } else {
                        !is_held
                    }
                }
                false => !is_busy || phase.is_in_progress(),
            };
            ensure(is_right, || {
                format!("a record has the wrong state: {path} is {}", record.state())
            })?;
        }
        let may_remain = |blocker: &orchstate::stack::Blocker| {
            let is_unanswered = blocker.kind == ActionKind::Create && blocker.attempt > 1;
            let is_claimed = blocker.stage == ActionStage::InFlight || is_unanswered;
            is_claimed
                && (phase.progress == Progress::Failed || phase.operation == Operation::Check)
        };
        ensure(
            phase.is_in_progress() || blockers.iter().all(may_remain),
            || format!("a stack that has stopped still has work: {blockers:?}"),
        )
    }
}

/// Every state has one seed and one restore, so a restart changes no id that follows it.
fn restarted(clock: &ManualClock, from: &State) -> Verdict<State> {
    let (state, mut image) = (clock.builder().build()?, Vec::new());
    from.snapshot().write_image(&mut image)?;
    state.restore(&image[..])?;
    Ok(state)
}

fn label(action: &Action) -> String {
    let object = Cloud::object_of(action).unwrap_or("no id".into());
    format!("{} {} ({object})", action.kind(), action.path())
}

fn said(outcome: &Outcome, fault: Option<Fault>) -> String {
    let result = serde_json::to_value(outcome).unwrap()["result"].take();
    match (result.as_str(), fault) {
        (Some(word), _) => word.into(),
        (None, Some(fault)) => format!("{fault:?}"),
        (None, None) => "failed".into(),
    }
}
