//! Unit agents, which claim hooks, call their tools and report them.

mod judge;

use std::collections::{BTreeSet, VecDeque};

use orchstate::fleet::SecretOwner;
use orchstate::testing::{SECRET, check_no_secret};
use orchstate::{Hook, HookId, HookKind, HookOutcome, Unit, UnitId, View};

use super::bell::Bell;
use super::history::{Script, SecretCall, Write};
use super::host::{Failure, Host};
use super::leases::leads;
use super::must;
use super::secrets::{self, Secrets, Session};
use super::tally::{Excuse::*, Situation::*};
pub use judge::{Judge, check_status};

/// It is for the newest relation of an application that has up to five.
const ANNOUNCEMENT: Write = Write {
    relation: 59,
    as_leader: true,
    value: "elected",
};

pub struct Units {
    pub scripts: VecDeque<Script>,
    /// Tells of new units, which need an agent each. With pooled hooks there is none.
    supervisor: Option<Bell>,
    agents: Vec<Agent>,
    pub judge: Judge,
    pub secrets: Secrets,
    /// The id of every hook that any history has claimed.
    claimed: BTreeSet<HookId>,
    last_reported: Option<HookId>,
    /// The hooks that were in flight when a history was lost. Their agents keep reporting them.
    lost: Vec<HookId>,
}

struct Agent {
    /// The pool's worker serves any unit.
    unit: Option<UnitId>,
    bell: Bell,
    is_awake: bool,
    running: Vec<Run>,
}

/// A hook that an agent has, with what its charm has done so far.
struct Run {
    hook: Hook,
    /// The calls of tools, and whether the charm failed after them.
    called: Option<(Session, bool)>,
}

impl Agent {
    fn new(host: &Host, unit: Option<&UnitId>) -> Self {
        let view = host.view();
        let mine =
            (view.hooks_in_flight()).filter(|hook| unit.is_none_or(|unit| hook.unit() == unit));
        Self {
            unit: unit.cloned(),
            bell: host.bell(match unit {
                Some(unit) => host.state.watch_hooks_of(unit),
                None => host.state.watch_hooks(),
            }),
            is_awake: false,
            running: mine.cloned().map(Run::new).collect(),
        }
    }

    fn has_work(&mut self) -> bool {
        self.is_awake |= self.bell.rang();
        self.is_awake || !self.running.is_empty()
    }
}

impl Run {
    fn new(hook: Hook) -> Self {
        Self { hook, called: None }
    }
}

impl Units {
    pub fn new(host: &Host) -> Self {
        Self {
            scripts: VecDeque::new(),
            supervisor: None,
            agents: Vec::new(),
            judge: Judge::new(host.view()),
            secrets: Secrets::default(),
            claimed: BTreeSet::new(),
            last_reported: None,
            lost: Vec::new(),
        }
    }

    pub fn restart(&mut self, host: &mut Host) {
        (host.seen).note_if(!self.judge.in_flight.is_empty(), HookRedoneAfterCrash);
        (host.seen).note_if(
            !self.secrets.model.secrets.is_empty(),
            SecretSurvivedARestart,
        );
        self.agents.clear();
        match host.setup.pooled_hooks {
            true => self.agents.push(Agent::new(host, None)),
            false => self.supervisor = Some(host.bell(host.state.watch_table::<Unit>().unwrap())),
        }
    }

    /// Goes back to the judges' records as of a backup, whose hooks in flight are released.
    pub fn go_back(&mut self, host: &mut Host, judge: Judge, secrets: secrets::Model) {
        let lost = std::mem::replace(&mut self.judge, judge).in_flight;
        self.lost = Vec::from_iter(lost.values().map(|hook| hook.id().clone()));
        for (unit, hook) in self.judge.in_flight.clone() {
            self.judge.note_released(&unit);
            self.lost.push(hook.id().clone());
        }
        let latest = |model: &secrets::Model| {
            Vec::from_iter(model.secrets.values().map(|secret| secret.latest()))
        };
        let has_changed =
            !secrets.secrets.is_empty() && latest(&secrets) != latest(&self.secrets.model);
        host.seen.note_if(has_changed, SecretWentBackToABackup);
        self.secrets.model = secrets;
    }

    /// No hook fails from now on, not even one that has made its calls.
    pub fn heal(&mut self) {
        self.scripts.clear();
        let runs = self.agents.iter_mut().flat_map(|agent| &mut agent.running);
        runs.filter_map(|run| run.called.as_mut())
            .for_each(|(_, fails)| *fails = false);
    }

    pub fn turn(&mut self, host: &mut Host, n: u8) -> Option<()> {
        if self.supervisor.as_mut().is_some_and(Bell::rang) {
            for id in host.view().units().map(|unit| unit.id()) {
                if !self
                    .agents
                    .iter()
                    .any(|agent| agent.unit.as_ref() == Some(id))
                {
                    self.agents.push(Agent::new(host, Some(id)));
                }
            }
        }
        let count = self.agents.len();
        let mut order = (0..count).map(|at| (at + usize::from(n)) % count);
        let at = order.find(|at| self.agents[*at].has_work())?;
        let agent = &mut self.agents[at];
        let has_room = agent.running.len() < if agent.unit.is_some() { 1 } else { 2 };
        if agent.is_awake && has_room {
            self.claim(host, at, 1 + usize::from(n % 2));
        } else {
            let run = (agent.running).remove(usize::from(n) % agent.running.len());
            let unfinished = self.advance(host, run);
            self.agents[at].running.extend(unfinished);
        }
        Some(())
    }

    pub fn repeat_reports(&self, host: &mut Host) {
        for hook in self.lost.iter().chain(&self.last_reported) {
            let result = host.commit(|tx| tx.report_hook(hook, HookOutcome::succeeded()));
            assert!(
                matches!(result, Err(Failure::Refused(_))),
                "{hook} is over, and its report counts"
            );
        }
        (host.seen).note_if(!self.lost.is_empty(), HookOfALostHistoryRefused);
    }

    pub fn write(&mut self, host: &mut Host, unit: &UnitId, write: Write) -> Option<()> {
        let (relation, is_allowed) = self.judge.target(host, unit, write)?;
        let values = [("key", write.value)];
        let result = host.commit(|tx| match write.as_leader {
            true => tx.set_application_settings(unit, &relation, values),
            false => tx.set_unit_settings(unit, &relation, values),
        });
        assert_eq!(matches!(result, Err(Failure::Refused(_))), !is_allowed);
        (result.ok()).map(|()| self.judge.note_write(unit, relation, write))
    }

    /// Has every unit but one write something new wherever it can.
    pub fn chatter(&mut self, host: &mut Host, but: &UnitId) -> Option<()> {
        let view = host.view();
        let value = view.revision().get().to_string();
        let others = view
            .units()
            .map(|unit| unit.id())
            .filter(|unit| *unit != but);
        let writes = Vec::from_iter(others.flat_map(|unit| {
            view.entered_relations(unit)
                .map(move |relation| (unit, relation))
        }));
        host.must(|tx| {
            (writes.iter()).try_for_each(|(unit, relation)| {
                tx.set_unit_settings(unit, relation, [("key", &value)])
            })
        })?;
        (writes.iter())
            .for_each(|(unit, relation)| self.judge.model.write(**relation, unit, &value));
        (!host.has_restarted).then_some(())
    }

    /// Runs a unit's next hook, if it has one, without its agent.
    pub fn run_directly(&mut self, host: &mut Host, unit: &UnitId) -> Option<()> {
        let before = host.view();
        let hook = host.must(|tx| tx.claim_hook(unit))??;
        self.note_claim(&before, &hook);
        (!host.has_restarted).then_some(())?;
        self.report(host, Run::new(hook), None, false);
        (!host.has_restarted).then_some(())
    }

    pub fn resolve(&mut self, host: &mut Host, hook: &Hook, skip: bool) -> Option<()> {
        if skip {
            let editor = self.judge.editor(host, hook.unit());
            host.must(|tx| tx.skip_hook(hook.id()))?;
            (self.judge).note_finished(hook, &editor, &mut self.secrets, &mut host.seen);
        } else {
            host.must(|tx| tx.retry_hook(hook.id()))?;
            self.judge.note_released(hook.unit());
        }
        host.seen.note(if skip { HookSkipped } else { HookRetried });
        Some(())
    }

    fn claim(&mut self, host: &mut Host, at: usize, limit: usize) {
        let (agent, before) = (&mut self.agents[at], host.view());
        let leaders = Vec::from_iter(
            before
                .units()
                .map(|unit| unit.id())
                .filter(|unit| leads(host, &before, unit)),
        );
        let hooks = match &agent.unit {
            Some(unit) if before.unit(unit).is_err() => return drop(self.agents.remove(at)),
            Some(unit) => host.must(|tx| tx.claim_hook(unit).map(Vec::from_iter)),
            None => host.must(|tx| tx.claim_hooks(limit)),
        };
        let hooks = hooks.unwrap_or_default();
        agent.is_awake = !hooks.is_empty();
        for (place, hook) in hooks.into_iter().enumerate() {
            // A claim can change what is due for the next, and a view takes a lapsed lease as held.
            if !host.seen.excuses(place > 0, SecondHookOfAClaimNotForeseen) {
                let foreseen = before.next_hook(hook.unit()).unwrap();
                let needs_lease = foreseen
                    .as_ref()
                    .is_some_and(|kind| self.is_for_the_leader(kind));
                match host.seen.excuses(
                    needs_lease && !leaders.contains(&hook.unit()),
                    ForeseenHookNeededALapsedLease,
                ) {
                    true => assert_ne!(Some(hook.kind()), foreseen.as_ref()),
                    false => assert_eq!(Some(hook.kind()), foreseen.as_ref()),
                }
            }
            self.note_claim(&before, &hook);
            self.agents[at].running.push(Run::new(hook));
        }
    }

    fn is_for_the_leader(&self, kind: &HookKind) -> bool {
        match kind {
            HookKind::SecretRemove { secret, .. } => {
                matches!(
                    self.secrets.model.secrets[secret].owner,
                    SecretOwner::Application(_)
                )
            }
            _ => *kind == HookKind::LeaderElected,
        }
    }

    fn note_claim(&mut self, before: &View, hook: &Hook) {
        assert!(
            self.claimed.insert(hook.id().clone()),
            "the id of {hook:?} repeats"
        );
        self.judge.note_claim(before, hook, &self.secrets);
    }

    /// Has a hook call its tools or report. Gives the hook back if it needs another turn.
    fn advance(&mut self, host: &mut Host, mut run: Run) -> Option<Run> {
        let mut script = None;
        if run.called.is_none() {
            script = self.scripts.pop_front();
            let (calls, fails) = match &script {
                Some(Script::UsesSecrets { calls, fails }) => (calls.clone(), *fails),
                None if host.setup.charms_share_secrets => (self.secrets.habit(&run.hook), false),
                _ => (Vec::new(), false),
            };
            if !calls.is_empty() {
                run.called = Some((self.call_tools(host, &run.hook, &calls)?, fails));
                return Some(run);
            }
        }
        // A new leader announces itself, which is what puts the gate to work.
        let is_elected = *run.hook.kind() == HookKind::LeaderElected
            && leads(host, &host.view(), run.hook.unit());
        let (write, fails) = match (script, &run.called) {
            (Some(Script::Writes(write)), _) => (Some(write), false),
            (Some(Script::Fails), _) | (_, Some((_, true))) => (None, true),
            _ => (is_elected.then_some(ANNOUNCEMENT), false),
        };
        self.report(host, run, write, fails)
    }

    /// Makes a hook's calls in one transaction. There is no session for a forced unit's hook.
    fn call_tools(
        &mut self,
        host: &mut Host,
        hook: &Hook,
        calls: &[SecretCall],
    ) -> Option<Session> {
        let (editor, mut seen) = (self.judge.editor(host, hook.unit()), Default::default());
        let result = host.commit(|tx| {
            let (context, edits) = (tx.hook_context(hook.id())?, Vec::new());
            let mut session = Session { context, edits };
            (calls.iter()).for_each(|call| {
                self.secrets
                    .call(tx, (&mut session, &editor), *call, &mut seen)
            });
            Ok(session)
        });
        host.seen.merge(&seen);
        let is_refused = matches!(result, Err(Failure::Refused(_)));
        assert_eq!(
            is_refused,
            self.judge.in_flight.get(hook.unit()) != Some(hook)
        );
        result.ok()
    }

    /// Gives the hook back if its report is refused or lost while it is still in flight.
    fn report(
        &mut self,
        host: &mut Host,
        run: Run,
        write: Option<Write>,
        fails: bool,
    ) -> Option<Run> {
        let (hook, unit) = (&run.hook, run.hook.unit());
        let session = run.called.as_ref().map(|(session, _)| session);
        let reason = format!("{SECRET} was refused");
        let mut outcome = match (session, fails) {
            (Some(session), true) => session.context.failed(reason),
            (Some(session), false) => session.context.succeeded(),
            (None, true) => HookOutcome::failed(reason),
            (None, false) => HookOutcome::succeeded(),
        };
        let write = write.and_then(|write| Some((write, self.judge.target(host, unit, write)?)));
        if let Some((write, (relation, _))) = write {
            outcome = match write.as_leader {
                true => outcome.application_settings(&relation, [("key", write.value)]),
                false => outcome.unit_settings(&relation, [("key", write.value)]),
            };
        }
        let edits = session.map_or(&[][..], |session| &session.edits);
        if let Some(session) = session.filter(|_| fails) {
            must(check_no_secret(&format!(
                "{:?} {outcome:?}",
                session.context
            )));
        }
        let editor = self.judge.editor(host, unit);
        let edits_fit =
            fails || edits.is_empty() || self.secrets.model.edited(&editor, edits).is_some();
        let is_allowed = edits_fit && write.is_none_or(|(_, (_, is_allowed))| is_allowed);
        let is_in_flight = self.judge.in_flight.get(unit) == Some(hook);

        let result = host.commit(|tx| tx.report_hook(hook.id(), outcome));
        let is_refused = matches!(result, Err(Failure::Refused(_)));
        assert_eq!(is_refused, !(is_in_flight && is_allowed), "{result:?}");
        host.seen.note_if(!is_in_flight, HookOfForcedUnitReported);
        (host.seen).note_if(is_in_flight && !is_allowed, HookWritesRefused);
        if result.is_err() {
            return is_in_flight.then(|| Run::new(hook.clone()));
        }
        self.judge.in_flight.remove(unit);
        self.last_reported = Some(hook.id().clone());
        if let Some((write, (relation, _))) = write {
            self.judge.note_write(unit, relation, write);
        }
        (host.seen).note_if(fails && !edits.is_empty(), FailedHooksSecretEditsDropped);
        if !fails {
            (self.judge).note_finished(hook, &editor, &mut self.secrets, &mut host.seen);
        }
        if !fails && !edits.is_empty() {
            let edited = self.secrets.model.edited(&editor, edits).unwrap();
            self.secrets.adopt(edited, &mut host.seen);
        }
        None
    }
}
