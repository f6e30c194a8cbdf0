//! What must hold after each step, at each claim, at rest and at the end.

use std::collections::{BTreeMap, VecDeque};

use orchstate::fleet::{Scope, SecretOwner, TaskState};
use orchstate::{Hook, HookKind, Life, Snapshot, State, UnitId, Watcher};

use crate::model::Due;
use crate::run::{HIDDEN, Run};

pub struct Watchers {
    /// Each unit's watcher, and whether its agent found nothing to claim when it last looked.
    agents: BTreeMap<UnitId, (Watcher, bool)>,
    worker: (Watcher, bool),
    all: Watcher,
    /// The watchers of the newest tasks.
    pub tasks: VecDeque<Watcher>,
}

impl Watchers {
    pub fn new(state: &State) -> Self {
        Self {
            agents: BTreeMap::new(),
            worker: (state.watch_hooks(), true),
            all: state.watch_all(),
            tasks: VecDeque::new(),
        }
    }
}

impl Run {
    pub fn check(&mut self) {
        self.check_quickly();
        let view = self.view();
        view.check_invariants().unwrap();
        self.check_secrets(&view);
        self.check_tasks(&view);
    }

    /// The checks that are cheap enough to follow each of the many hooks within one step.
    pub fn check_quickly(&mut self) {
        let view = self.view();
        self.model.prune(&view);
        self.lose_hooks(|running| view.unit(running.hook.unit()).is_err());
        self.check_wakeups();
        self.check_units(&view);
    }

    pub fn check_wakeups(&mut self) {
        let view = self.view();
        let mut any_can_claim = false;
        for unit in view.units().map(|unit| unit.id()) {
            let (watcher, asleep) = self
                .watchers
                .agents
                .entry(unit.clone())
                .or_insert_with(|| (self.state.watch_hooks_of(unit), true));
            let (woke, next) = (drain(watcher), view.next_hook(unit).unwrap());
            assert!(
                woke || !*asleep || next.is_none(),
                "{unit} sleeps through {next:?}"
            );
            *asleep &= !woke;
            // An agent sleeps only once a claim has given it nothing. It is not always quick to make that claim.
            if !*asleep && next.is_none() && !view.revision().get().is_multiple_of(3) {
                assert!(
                    self.state
                        .transact(|tx| tx.claim_hook(unit))
                        .unwrap()
                        .is_none()
                );
                drain(watcher);
                *asleep = true;
            }
            any_can_claim |= next.is_some();
        }
        self.watchers.agents.retain(|unit, (watcher, _)| {
            assert!(
                view.unit(unit).is_ok() || drain(watcher),
                "{unit} sleeps through its removal"
            );
            view.unit(unit).is_ok()
        });
        let (worker, asleep) = &mut self.watchers.worker;
        assert!(
            drain(worker) || !*asleep || !any_can_claim,
            "the worker sleeps through a hook"
        );
        *asleep = !any_can_claim;
        drain(&mut self.watchers.all);
        for watcher in &mut self.watchers.tasks {
            drain(watcher);
        }
    }

    /// Holds a hook against the view from before its claim.
    pub fn check_claim(&self, view: &Snapshot, hook: &Hook) {
        let (unit, kind, now) = (hook.unit(), hook.kind(), self.clock.now());
        let is_task = matches!(kind, HookKind::Task { .. });
        assert!(
            is_task || view.failed_hook(unit).is_none(),
            "{hook} runs behind a failed hook"
        );
        if kind.secret().is_some() {
            assert!(
                self.model.units[unit].installed && view.unit(unit).unwrap().life() == Life::Alive
            );
            let due = self.model.secret_hooks(view, unit, now, Due::May);
            assert!(
                due.contains(kind),
                "{kind:?} is not due on {unit}: {:?}",
                self.model.secrets.0.get(kind.secret().unwrap())
            );
        }
        match kind {
            HookKind::Task { .. } => {
                // A task may still repair a unit whose `remove` has failed.
                let is_repair = view.failed_hook(unit).is_some();
                assert!(
                    is_repair || !self.model.units[unit].stopped,
                    "{hook} runs after stop"
                )
            }
            HookKind::UpdateStatus => {
                assert!(self.model.status_is_due(unit, now), "{hook} is early")
            }
            HookKind::ApplicationChanged {
                relation,
                application,
            } => {
                let record = view.relation(relation).unwrap();
                let nobody_to_wait_for = record.scope() == Scope::Global
                    && view
                        .units_of(application)
                        .all(|unit| unit.life() != Life::Alive);
                let has_joined = view.joined_units(unit, relation).next().is_some();
                assert!(
                    record.is_peer() || has_joined || nobody_to_wait_for,
                    "{hook} passes a closed gate"
                );
            }
            _ => {}
        }
    }

    pub fn check_at_rest(&self) {
        let view = self.view();
        assert!(
            view.tasks().all(|task| task.state().is_finished()),
            "a task is left waiting"
        );
        for unit in view.units() {
            assert_eq!(unit.life(), Life::Alive, "{} is left Dying", unit.id());
            let machine = view.machine(unit.machine().unwrap()).unwrap();
            for relation in view.entered_relations(unit.id()) {
                let settings = view.unit_settings(unit.id(), relation, unit.id()).unwrap();
                assert_eq!(
                    settings.get("private-address"),
                    machine.private_address(),
                    "{} in {relation}",
                    unit.id()
                );
            }
        }
    }

    pub fn check_nothing_is_left(&mut self) {
        let view = self.view();
        for secret in view.secrets() {
            assert_eq!(*secret.owner(), SecretOwner::Model);
            self.attempt(|tx| tx.remove_secret(secret.id(), None))
                .unwrap();
        }
        for task in view.tasks() {
            self.attempt(|tx| tx.forget_task(task.id())).unwrap();
        }
        // This covers the private tables too. The queues' table holds only counts.
        let mut left = self.state.stats().rows;
        left.retain(|table, rows| {
            *rows > 0
                && !["counters", "orchstate.queues"].contains(&&**table)
                && !(table.ends_with("model") && *rows == 1)
        });
        assert!(left.is_empty(), "{left:?}");
    }

    pub fn machine_is_free(&self, unit: &UnitId) -> bool {
        self.neighbours(unit).iter().all(|other| {
            self.running
                .get(other)
                .is_none_or(|running| !running.holds_machine)
        })
    }

    pub fn port_is_taken(&self, unit: &UnitId, port: &str) -> bool {
        self.neighbours(unit)
            .iter()
            .any(|other| self.model.units[other].ports.contains(port))
    }

    fn neighbours(&self, unit: &UnitId) -> Vec<UnitId> {
        let view = self.view();
        let own = view.unit(unit).unwrap();
        let others = view
            .units()
            .filter(|other| other.id() != unit && other.machine() == own.machine());
        others.map(|other| other.id().clone()).collect()
    }

    fn check_secrets(&self, view: &Snapshot) {
        assert!(
            view.secrets()
                .map(|secret| secret.id())
                .eq(self.model.secrets.0.keys()),
            "the secrets differ"
        );
        for (id, expected) in &self.model.secrets.0 {
            let secret = view.secret(id).unwrap();
            assert_eq!(
                (secret.owner(), secret.label()),
                (&expected.owner, expected.label.as_deref())
            );
            assert_eq!(
                (secret.latest_revision(), secret.next_rotation().is_some()),
                (expected.latest(), expected.rotates)
            );
            let found: Vec<_> = view
                .secret_revisions(id)
                .map(|revision| {
                    (
                        revision.number(),
                        revision.content().get("password").unwrap(),
                        revision.expires(),
                    )
                })
                .collect();
            let wanted: Vec<_> = expected
                .revisions
                .iter()
                .map(|(number, revision)| (*number, revision.content.as_str(), revision.expires))
                .collect();
            assert_eq!(found, wanted, "the revisions of {id} differ");
            assert_hidden(&format!(
                "{secret:?} {:?}",
                view.secret_revisions(id).next_back()
            ));
        }
    }

    fn check_tasks(&self, view: &Snapshot) {
        assert_eq!(view.tasks().count(), self.model.tasks.len());
        for (id, expected) in &self.model.tasks {
            let task = view.task(id).unwrap();
            assert_eq!(task.state(), expected.state, "task {id}");
            assert_eq!(
                task.results()["out"].as_str(),
                expected.result.as_deref(),
                "task {id}"
            );
            assert!(
                view.task_log(id).map(|line| line.text()).eq(&expected.log),
                "the log of task {id} differs"
            );
        }
        assert_hidden(&format!(
            "{:?}",
            view.tasks().rev().take(3).collect::<Vec<_>>()
        ));
    }

    fn check_units(&self, view: &Snapshot) {
        let now = self.clock.now();
        for (id, expected) in &self.model.units {
            let unit = view.unit(id).unwrap();
            let ports: Vec<_> = unit.ports().map(|port| port.range().to_string()).collect();
            assert!(ports.iter().eq(&expected.ports), "{id} has {ports:?} open");
            assert!(
                ports.iter().all(|port| !self.port_is_taken(id, port)),
                "{id} shares a port"
            );
            assert_eq!(unit.workload_version(), expected.version);
            let leader_value = self.model.leader_settings.get(id.application());
            assert_eq!(
                view.leader_settings(id.application()).unwrap().get("key"),
                leader_value.map(String::as_str)
            );

            // A unit that could run a hook and is offered none must be owed none.
            if self.running.contains_key(id)
                || !self.machine_is_free(id)
                || view.next_hook(id).unwrap().is_some()
            {
                continue;
            }
            let has_task = self
                .model
                .tasks
                .values()
                .any(|task| task.unit == *id && task.state == TaskState::Pending);
            assert!(
                !has_task || expected.stopped || !expected.installed,
                "{id} is not offered its task"
            );
            if expected.installed && unit.life() == Life::Alive && view.failed_hook(id).is_none() {
                let owed = self.model.secret_hooks(view, id, now, Due::Must);
                let about = owed
                    .first()
                    .map(|kind| &self.model.secrets.0[kind.secret().unwrap()]);
                assert!(owed.is_empty(), "{id} is owed {owed:?}: {about:?}");
                assert!(
                    !self.model.status_is_owed(id, now),
                    "{id} is owed update-status"
                );
                assert_eq!(
                    expected.heard.as_ref(),
                    leader_value,
                    "{id} is owed leader-settings-changed"
                );
            }
        }
    }
}

#[track_caller]
pub fn assert_hidden(text: &str) {
    assert!(!text.contains(HIDDEN), "hidden text shows in {text}");
}

/// Reads all of a watcher's events, none of which may show hidden text, and tells whether there were any.
fn drain(watcher: &mut Watcher) -> bool {
    let mut woke = false;
    while let Some(event) = watcher.try_recv().unwrap() {
        let mut json = Vec::new();
        event.write_json(&mut json).unwrap();
        assert_hidden(&String::from_utf8(json).unwrap());
        assert_hidden(&format!("{event:?}"));
        woke = true;
    }
    woke
}
