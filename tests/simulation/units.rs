//! Unit agents, held against the fleet's naive model and the promised order of hooks.

use std::collections::{BTreeMap, VecDeque};

use orchstate::testing::{FleetOperation, SECRET, check_no_secret, pick};
use orchstate::{Hook, HookId, HookKind, HookOutcome, RelationId, Snapshot, Unit, UnitId, View};

use super::bell::Bell;
use super::history::{Script, Write};
use super::host::{Failure, Host};
use super::model::{Model, gate_is_open, remote};
use super::order::Order;
use super::tally::{Seen, Situation::*};
use super::{checks, must};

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
    // The rest is the oracle's, and survives a crash.
    model: Model,
    orders: BTreeMap<UnitId, Order>,
    in_flight: BTreeMap<UnitId, Hook>,
    last_reported: Option<HookId>,
    /// The view as of the last check.
    before: Snapshot,
    /// Whether a user has forced anything since then.
    pub is_forced: bool,
}

struct Agent {
    /// The pool's worker serves any unit.
    unit: Option<UnitId>,
    bell: Bell,
    is_awake: bool,
    running: Vec<Hook>,
}

impl Agent {
    fn new(host: &Host, unit: Option<&UnitId>) -> Self {
        let in_flight = Vec::from_iter(host.view().hooks_in_flight().cloned());
        let is_mine = |hook: &Hook| unit.is_none_or(|unit| hook.unit() == unit);
        Self {
            unit: unit.cloned(),
            bell: host.bell(match unit {
                Some(unit) => host.state.watch_hooks_of(unit),
                None => host.state.watch_hooks(),
            }),
            is_awake: false,
            running: in_flight.into_iter().filter(is_mine).collect(),
        }
    }

    fn has_work(&mut self) -> bool {
        self.is_awake |= self.bell.rang();
        self.is_awake || !self.running.is_empty()
    }
}

impl Units {
    pub fn new(host: &Host) -> Self {
        Self {
            scripts: VecDeque::new(),
            supervisor: None,
            agents: Vec::new(),
            model: Model::default(),
            orders: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            last_reported: None,
            before: host.view(),
            is_forced: false,
        }
    }

    pub fn restart(&mut self, host: &mut Host) {
        (host.seen).note_if(!self.in_flight.is_empty(), HookRedoneAfterCrash);
        self.agents.clear();
        match host.setup.pooled_hooks {
            true => self.agents.push(Agent::new(host, None)),
            false => self.supervisor = Some(host.bell(host.state.watch_table::<Unit>().unwrap())),
        }
    }

    pub fn turn(&mut self, host: &mut Host, n: u8) -> Option<()> {
        if self.supervisor.as_mut().is_some_and(Bell::rang) {
            for id in host.view().units().map(|unit| unit.id()) {
                if !self.agents.iter().any(|a| a.unit.as_ref() == Some(id)) {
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
            let hook = (agent.running).remove(usize::from(n) % agent.running.len());
            if !self.run(host, &hook) {
                self.agents[at].running.push(hook);
            }
        }
        Some(())
    }

    fn claim(&mut self, host: &mut Host, at: usize, limit: usize) {
        let (agent, before) = (&mut self.agents[at], host.view());
        let hooks = match &agent.unit {
            Some(unit) if before.unit(unit).is_err() => return drop(self.agents.remove(at)),
            Some(unit) => host.must(|tx| tx.claim_hook(unit).map(Vec::from_iter)),
            None => host.must(|tx| tx.claim_hooks(limit)),
        };
        let hooks = hooks.unwrap_or_default();
        agent.is_awake = !hooks.is_empty();
        // A claim can change what is due for the next, and a view takes a lapsed lease as held.
        if let Some(first) = hooks.first() {
            let foreseen = before.next_hook(first.unit()).unwrap();
            let is_lapsed = !leads(host, &before, first.unit());
            match foreseen == Some(HookKind::LeaderElected) && is_lapsed {
                true => assert_ne!(Some(first.kind()), foreseen.as_ref()),
                false => assert_eq!(Some(first.kind()), foreseen.as_ref()),
            }
        }
        for hook in hooks {
            let unit = hook.unit();
            self.model.units.entry(unit.clone()).or_default();
            self.model.claim(&before, unit, hook.kind());
            assert_eq!(self.in_flight.insert(unit.clone(), hook.clone()), None);
            agent.running.push(hook);
        }
    }

    /// Runs a hook and reports it. It is false if the hook must be reported again.
    fn run(&mut self, host: &mut Host, hook: &Hook) -> bool {
        let (unit, script) = (hook.unit(), self.scripts.pop_front());
        // A new leader announces itself, which is what puts the gate to work.
        let is_elected = *hook.kind() == HookKind::LeaderElected && leads(host, &host.view(), unit);
        let script = script.or(is_elected.then_some(Script::Writes(ANNOUNCEMENT)));
        let fails = matches!(script, Some(Script::Fails));
        let write = match script {
            Some(Script::Writes(write)) => self.target(host, unit, write),
            _ => None,
        };
        let mut outcome = HookOutcome::succeeded();
        if let Some((relation, write, _)) = write {
            outcome = match write.as_leader {
                true => outcome.application_settings(&relation, [("key", write.value)]),
                false => outcome.unit_settings(&relation, [("key", write.value)]),
            };
        } else if fails {
            outcome = HookOutcome::failed(format_args!("{SECRET} was refused"));
        }
        let is_in_flight = self.in_flight.get(unit) == Some(hook);
        let is_allowed = write.is_none_or(|(_, _, is_allowed)| is_allowed);
        let result = host.commit(|tx| tx.report_hook(hook.id(), outcome));
        let is_refused = matches!(result, Err(Failure::Refused(_)));
        assert_eq!(is_refused, !(is_in_flight && is_allowed), "{result:?}");
        host.seen.note_if(!is_in_flight, HookOfForcedUnitReported);
        (host.seen).note_if(is_in_flight && !is_allowed, HookWritesRefused);
        if result.is_err() {
            return !is_in_flight;
        }
        self.in_flight.remove(unit);
        self.last_reported = Some(hook.id().clone());
        if let Some((relation, write, _)) = write {
            self.note_write(unit, relation, write);
        }
        if !fails {
            self.note_finished(hook, &mut host.seen);
        }
        true
    }

    pub fn repeat_report(&self, host: &mut Host) {
        if let Some(hook) = &self.last_reported {
            let result = host.commit(|tx| tx.report_hook(hook, HookOutcome::succeeded()));
            assert!(matches!(result, Err(Failure::Refused(_))));
        }
    }

    pub fn write(&mut self, host: &mut Host, unit: &UnitId, write: Write) -> Option<()> {
        let (relation, _, is_allowed) = self.target(host, unit, write)?;
        let values = [("key", write.value)];
        let result = host.commit(|tx| match write.as_leader {
            true => tx.set_application_settings(unit, &relation, values),
            false => tx.set_unit_settings(unit, &relation, values),
        });
        assert_eq!(matches!(result, Err(Failure::Refused(_))), !is_allowed);
        result.ok().map(|()| self.note_write(unit, relation, write))
    }

    /// The relation that a write is for, and whether the unit may make it.
    fn target(&self, host: &Host, unit: &UnitId, w: Write) -> Option<(RelationId, Write, bool)> {
        let (view, record) = (host.view(), self.model.units.get(unit)?);
        let relation = pick(view.relations_of(unit.application()), w.relation)?.id();
        match w.as_leader {
            true => Some((*relation, w, leads(host, &view, unit))),
            false => Some((*relation, w, record.scopes.contains_key(relation))),
        }
    }

    fn note_write(&mut self, unit: &UnitId, relation: RelationId, write: Write) {
        match write.as_leader {
            true => self.model.write(relation, unit.application(), write.value),
            false => self.model.write(relation, unit, write.value),
        }
    }

    pub fn follow(&mut self, before: &View, operation: FleetOperation) {
        self.model.follow(before, operation);
    }

    pub fn catch_up(&mut self, view: &View) {
        self.model.catch_up(view);
    }

    /// Has every unit but one write something new wherever it can.
    pub fn chatter(&mut self, host: &mut Host, but: &UnitId) -> Option<()> {
        let view = host.view();
        let value = view.revision().get().to_string();
        let others = view.units().map(|it| it.id()).filter(|it| *it != but);
        let writes = Vec::from_iter(
            others.flat_map(|unit| view.entered_relations(unit).map(move |it| (unit, it))),
        );
        host.must(|tx| {
            writes
                .iter()
                .try_for_each(|(unit, it)| tx.set_unit_settings(unit, it, [("key", &value)]))
        })?;
        (writes.iter()).for_each(|(unit, it)| self.model.write(**it, unit, &value));
        (!host.has_restarted).then_some(())
    }

    /// Runs a unit's next hook, if it has one, without its agent.
    pub fn run_directly(&mut self, host: &mut Host, unit: &UnitId) -> Option<()> {
        let before = host.view();
        let hook = host.must(|tx| tx.claim_hook(unit))??;
        self.model.claim(&before, unit, hook.kind());
        self.in_flight.insert(unit.clone(), hook.clone());
        (!host.has_restarted).then_some(())?;
        host.must(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))?;
        self.in_flight.remove(unit);
        self.note_finished(&hook, &mut host.seen);
        (!host.has_restarted).then_some(())
    }

    /// What an operator sees of the fleet has no secret.
    pub fn check_status(view: &View) {
        if view.failed_hooks().next().is_some() {
            let hooks = Vec::from_iter(view.failed_hooks());
            must(check_no_secret(&format!(
                "{} {hooks:?}",
                view.model_status()
            )));
        }
    }

    pub fn resolve(&mut self, host: &mut Host, hook: &Hook, skip: bool) -> Option<()> {
        if skip {
            host.must(|tx| tx.skip_hook(hook.id()))?;
            self.note_finished(hook, &mut host.seen);
        } else {
            host.must(|tx| tx.retry_hook(hook.id()))?;
            self.model.units.get_mut(hook.unit())?.claimed = None;
            self.orders.get_mut(hook.unit())?.was_retried = true;
        }
        host.seen.note(if skip { HookSkipped } else { HookRetried });
        Some(())
    }

    fn note_finished(&mut self, hook: &Hook, seen: &mut Seen) {
        let is_peer = |relation| self.before.relation(&relation).unwrap().is_peer();
        (self.orders.get_mut(hook.unit()).unwrap()).observe(hook.kind(), is_peer);
        self.model.finish(hook.unit());
        match hook.kind() {
            HookKind::UpgradeCharm => seen.note(CharmUpgraded),
            HookKind::ConfigChanged => seen.note(OptionsDelivered),
            HookKind::LeaderElected => seen.note(LeaderElected),
            HookKind::ApplicationChanged { .. } => seen.note(ApplicationSettingsDelivered),
            HookKind::Departed { .. } => seen.note(CounterpartDeparted),
            HookKind::Broken { .. } => seen.note(RelationBroken),
            _ => {}
        }
    }

    pub fn check(&mut self, view: &Snapshot, seen: &mut Seen) {
        let is_forced = std::mem::take(&mut self.is_forced);
        for id in self.before.units().map(|unit| unit.id()) {
            if view.unit(id).is_err() {
                let is_idle = self.model.units.remove(id).unwrap().claimed.is_none();
                let is_wound_up = is_idle && self.orders[id].is_complete();
                assert!(is_forced || is_wound_up, "{id} went too soon");
                self.in_flight.remove(id);
            }
        }
        for unit in view.units().filter(|u| self.before.unit(u.id()).is_err()) {
            let namesake = self.orders.insert(unit.id().clone(), Order::default());
            assert!(namesake.is_none(), "{unit:?} reuses an id");
            self.model.units.entry(unit.id().clone()).or_default();
            seen.note_if(unit.principal().is_some(), SubordinateCreated);
        }
        let in_flight = view.hooks_in_flight();
        assert!(in_flight.eq(self.in_flight.values()));
        self.model.catch_up(view);
        checks::always(view, &self.model);
        self.before = view.clone();
    }

    pub fn is_gate_holding_back(&self, view: &View) -> bool {
        view.units().any(|unit| {
            (self.model.units[unit.id()].scopes.iter()).any(|(id, scope)| {
                let relation = view.relation(id).unwrap();
                !gate_is_open(view, unit, &relation, scope)
                    && self.model.version(*id, remote(unit, &relation)) > scope.application_version
            })
        })
    }

    pub fn check_at_rest(&self, view: &View) {
        let due = view.units_with_hook_due().next();
        assert_eq!(due, None, "its agent slept on");
        assert_eq!(view.count::<Hook>(), 0);
        checks::at_rest(view, &self.model);
    }
}

fn leads(host: &Host, view: &View, unit: &UnitId) -> bool {
    (view.lease(unit.application()))
        .is_some_and(|lease| lease.holder() == unit && host.now() < lease.expires())
}
