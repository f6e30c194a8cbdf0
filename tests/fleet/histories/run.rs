//! Takes each step on the engine and on the model, and compares them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::testing::FleetOperation::{
    self, AddUnit, Configure, DestroyApplication, DestroyMachine, DestroyUnit, Place, Resolve,
};
use orchstate::testing::pick;
use orchstate::{
    Entity, Error, Hook, HookKind, HookOutcome, RelationId, Row, Snapshot, State, Transaction,
    Unit, UnitId, Watcher,
};

use super::model::Model;
use super::order::Order;
use super::{Step, Write, checks};
use crate::world::*;

const MAX_UNITS: usize = 14;

pub struct Run {
    pub world: World,
    pub model: Model,
    follower: State,
    orders: BTreeMap<UnitId, Order>,
    agents: BTreeMap<UnitId, Watcher>,
    worker: Watcher,
    /// The view as of the last comparison.
    before: Snapshot,
}

/// What a step may do to units that were Alive and wanted.
#[derive(Clone, Copy, PartialEq)]
enum Harm {
    None,
    Destroys,
    Forces,
}

impl Run {
    pub fn new() -> Self {
        let follower = State::builder().replica().build().unwrap();
        let replica = follower.clone();
        let journaled = State::builder().journal(move |changes| replica.apply(changes).map(drop));
        let world = World::built_from(journaled);
        for application in 0..5 {
            assert!(world.ok(|tx| FleetOperation::Deploy { application }.apply(tx)));
        }
        Self {
            model: Model::default(),
            follower,
            orders: BTreeMap::new(),
            agents: BTreeMap::new(),
            worker: world.state.watch_hooks(),
            before: world.view(),
            world,
        }
    }

    pub fn take(&mut self, step: Step) {
        let harm = |force| if force { Harm::Forces } else { Harm::Destroys };
        if self.perform(step).is_none() && self.world.view().revision() == self.before.revision() {
            return;
        }
        (self.world.view().check_invariants()).unwrap_or_else(|broken| panic!("{broken}"));
        self.compare(match step {
            Step::Ask(DestroyUnit { force, .. }) => harm(force),
            Step::Ask(
                DestroyApplication { force: true, .. } | DestroyMachine { force: true, .. },
            ) => Harm::Forces,
            _ => Harm::None,
        });
    }

    /// Gives up, with `None`, if there is nothing to pick from or the engine refuses.
    fn perform(&mut self, step: Step) -> Option<()> {
        let view = self.world.view();
        match step {
            Step::Ask(operation) => self.ask(operation),
            Step::Provision => {
                let waiting = (view.machines())
                    .filter(|machine| machine.life().is_alive() && machine.instance().is_none());
                waiting.for_each(|machine| self.world.provision(machine.id()));
                Some(())
            }
            Step::Wait { seconds, expire } => {
                self.world.advance(Duration::from_secs(seconds));
                expire.then(|| self.world.ok(|tx| tx.expire().map(drop)))
            }
            Step::Claim(n) => self.claim(pick(view.units_with_hook_due(), n)?).map(drop),
            Step::Interrupt(n) => self.interrupt(n),
            Step::Report { hook, fails, write } => {
                let hook = pick(view.hooks_in_flight(), hook)?;
                match fails {
                    true => self.attempt(|tx| tx.report_hook(hook.id(), HookOutcome::failed("no"))),
                    false => self.report(hook, write),
                }
            }
            Step::Work {
                first,
                hooks,
                chatty,
            } => (0..hooks).try_for_each(|_| {
                let unit = pick(self.before.units_with_hook_due(), first)?.clone();
                self.run_one(&unit, chatty);
                Some(())
            }),
            Step::Pester { unit, trouble } => self.pester(pick(view.units(), unit)?.id(), trouble),
            Step::Restart => {
                let mut image = Vec::new();
                view.write_image(&mut image).unwrap();
                self.world.state.restore(image.as_slice()).unwrap();
                Some(())
            }
        }
    }

    /// An operation may be refused, but only by the fleet's rules, and without a trace.
    fn attempt<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Option<()> {
        let before = self.world.view().revision();
        let result = self.world.ok(|tx| Ok(work(tx).map(drop)));
        if result.is_err() {
            refusal(result.clone());
            assert_eq!(self.world.view().revision(), before);
        }
        result.ok()
    }

    fn ask(&mut self, operation: FleetOperation) -> Option<()> {
        let view = self.world.view();
        if matches!(operation, AddUnit { .. }) && view.units().count() >= MAX_UNITS {
            return None;
        }
        let is_done = self.world.ok(|tx| operation.apply(tx));
        assert!(is_done || self.world.view().revision() == view.revision());
        match (operation, operation.target(&view)) {
            (
                FleetOperation::Write {
                    relation,
                    as_leader,
                    value,
                    ..
                },
                Some(Entity::Unit(unit)),
            ) => {
                let write = Write {
                    relation: relation.into(),
                    as_leader,
                    value,
                };
                let (relation, is_allowed) = self.target(&unit, write)?;
                assert_eq!(is_done, is_allowed);
                is_done.then(|| self.note_write(&unit, relation, write))
            }
            (Resolve { skip, .. }, Some(Entity::Unit(unit))) => {
                assert!(is_done);
                match skip {
                    true => self.note_finished(&view.failed_hook(&unit).unwrap()),
                    false => {
                        self.model.units.get_mut(&unit)?.claimed = None;
                        self.orders.get_mut(&unit)?.was_retried = true;
                    }
                }
                Some(())
            }
            _ => is_done.then(|| self.model.follow(&view, operation)),
        }
    }

    /// The relation that a write is for, and whether the unit may make it.
    fn target(&self, unit: &UnitId, write: Write) -> Option<(RelationId, bool)> {
        let view = self.world.view();
        let relation = pick(view.relations_of(unit.application()), write.relation)?.id();
        let allowed = match write.as_leader {
            true => (view.lease(unit.application()))
                .is_some_and(|lease| lease.holder() == unit && self.world.now() < lease.expires()),
            false => self.model.units[unit].scopes.contains_key(relation),
        };
        Some((*relation, allowed))
    }

    fn note_write(&mut self, unit: &UnitId, relation: RelationId, write: Write) {
        match write.as_leader {
            true => self.model.write(relation, unit.application(), write.value),
            false => self.model.write(relation, unit, write.value),
        }
    }

    fn claim(&mut self, unit: &UnitId) -> Option<Hook> {
        let lease = self.before.lease(unit.application());
        let lapsed = lease.is_some_and(|l| l.holder() == unit && l.expires() <= self.world.now());
        let expected = self.before.next_hook(unit).unwrap();
        let hook = self.world.ok(|tx| tx.claim_hook(unit));
        let kind = hook.as_ref().map(Hook::kind);
        match expected {
            Some(HookKind::LeaderElected) if lapsed => {
                assert_ne!(kind, expected.as_ref())
            }
            _ => assert_eq!(kind, expected.as_ref()),
        }
        self.model.claim(&self.before, unit, kind?);
        hook
    }

    fn interrupt(&mut self, n: usize) -> Option<()> {
        let view = self.world.view();
        let changes = view
            .units()
            .filter_map(|row| match view.next_hook(row.id()) {
                Ok(Some(HookKind::Changed { relation, unit })) => Some((row.id(), relation, unit)),
                _ => None,
            });
        let (reader, relation, writer) = pick(changes, n)?;
        self.claim(reader);
        let value = ["x", "y"][n % 2];
        self.attempt(|tx| tx.set_unit_settings(&writer, &relation, [("key", value)]))?;
        self.model.write(relation, &writer, value);
        Some(())
    }

    fn report(&mut self, hook: &Hook, write: Option<Write>) -> Option<()> {
        let write = write.and_then(|write| Some((write, self.target(hook.unit(), write)?)));
        let mut outcome = HookOutcome::succeeded();
        if let Some((write, (relation, _))) = write {
            outcome = match write.as_leader {
                true => outcome.application_settings(&relation, [("key", write.value)]),
                false => outcome.unit_settings(&relation, [("key", write.value)]),
            };
        }
        let result = self.attempt(|tx| tx.report_hook(hook.id(), outcome));
        assert_eq!(
            result.is_some(),
            write.is_none_or(|(_, (_, allowed))| allowed)
        );
        result?;
        if let Some((write, (relation, _))) = write {
            self.note_write(hook.unit(), relation, write);
        }
        self.note_finished(hook);
        Some(())
    }

    fn note_finished(&mut self, hook: &Hook) {
        let is_peer = |relation| self.before.relation(&relation).unwrap().is_peer();
        (self.orders.get_mut(hook.unit()).unwrap()).observe(hook.kind(), is_peer);
        self.model.finish(hook.unit());
    }

    fn run_one(&mut self, unit: &UnitId, chatty: bool) {
        if let Some(hook) = self.claim(unit) {
            if chatty {
                self.chatter(unit);
            }
            self.report(&hook, None).unwrap();
        }
        self.compare(Harm::None);
    }

    /// Has a unit write something new in each of its relations.
    fn chatter(&mut self, unit: &UnitId) {
        let view = self.world.view();
        let value = view.revision().get().to_string();
        for relation in view.entered_relations(unit) {
            self.world.publish(&unit.to_string(), *relation, &value);
            self.model.write(*relation, unit, &value);
        }
    }

    /// Each bit of `trouble` is one kind of thing that could keep a unit from the rest of its work.
    fn pester(&mut self, unit: &UnitId, trouble: usize) -> Option<()> {
        let is_visitor =
            |it: &&Row<Unit>| it.id().application().as_str() == "db" && it.id() != unit;
        let mut visitor = None;
        for round in 0..120 {
            if trouble & 1 != 0 {
                let application = self
                    .before
                    .applications()
                    .position(|it| it.name() == unit.application());
                self.ask(Configure {
                    application: application? as u8,
                    level: Some(10 + round),
                });
            }
            for other in self
                .world
                .view()
                .units()
                .step_by(2)
                .filter(|_| trouble & 2 != 0)
            {
                self.chatter(other.id());
            }
            self.compare(Harm::None);
            if trouble & 4 != 0 && round % 3 == 0 && self.before.units().any(|it| is_visitor(&it)) {
                if let Some(old) = visitor.take() {
                    self.world.ok(|tx| tx.force_unit(&old));
                    self.compare(Harm::Forces);
                }
                self.before
                    .application(&id("db"))
                    .ok()
                    .filter(|it| it.life().is_alive())?;
                let new = visitor.insert(self.world.add_unit("db")).clone();
                self.compare(Harm::None);
                while self.before.next_hook(&new).unwrap().is_some()
                    && !self.model.units[&new].finished.contains("start")
                {
                    self.run_one(&new, false);
                }
            }
            self.before.next_hook(unit).ok()??;
            self.run_one(unit, trouble & 8 != 0);
        }
        Some(())
    }

    /// Places every unit, ends every claim, and runs hooks until none is due.
    pub fn settle(&mut self) {
        while self
            .ask(Place {
                unit: 0,
                machine: None,
            })
            .is_some()
        {}
        self.take(Step::Provision);
        let view = self.world.view();
        for hook in view.rows::<Hook>().map(Row::as_ref) {
            match hook.failure() {
                Some(_) => self.ask(Resolve {
                    hook: 0,
                    skip: false,
                }),
                None => self.report(hook, None),
            };
            self.compare(Harm::None);
        }
        for hooks in 0.. {
            let Some(unit) = self.before.units_with_hook_due().next().cloned() else {
                break;
            };
            assert!(hooks < 10_000, "the hooks never end");
            self.run_one(&unit, false);
        }
    }

    pub fn destroy_everything(&mut self) {
        let view = self.world.view();
        for application in view.applications() {
            self.world
                .ok(|tx| tx.destroy_application(application.name()));
            self.compare(Harm::None);
        }
        self.destroy_empty_machines();
    }

    fn destroy_empty_machines(&self) {
        let view = self.world.view();
        for machine in view
            .machines()
            .filter(|it| view.containers(it.id()).next().is_none())
        {
            self.world.ok(|tx| tx.destroy_machine(machine.id()));
        }
    }

    /// Each pass takes a layer of containers.
    pub fn remove_machines(&self) {
        for _ in 0..=self.world.view().machines().count() {
            self.world.ok(|tx| FleetOperation::Provision.apply(tx));
            self.destroy_empty_machines();
        }
    }

    /// A follower has had nothing but the encoded commits.
    pub fn check_follower(&self) {
        let view = self.follower.snapshot();
        assert_eq!(view.digest().unwrap(), self.world.view().digest().unwrap());
        checks::always(&view, &self.model);
    }

    fn compare(&mut self, harm: Harm) {
        let view = self.world.view();
        let had_work: BTreeSet<_> = self.before.units_with_hook_due().collect();
        let has_work: BTreeSet<_> = view.units_with_hook_due().collect();
        assert!(woke(&mut self.worker) || has_work.is_subset(&had_work));

        for old in self.before.units() {
            let (id, new) = (old.id(), view.unit(old.id()).ok());
            let died = old.life().is_alive() && !new.as_ref().is_some_and(|u| u.life().is_alive());
            assert!(!died || harm != Harm::None || !checks::has_reason_to_live(&view, old));
            let gained_work = has_work.contains(id) && !had_work.contains(id);
            let agent_woke = woke(self.agents.get_mut(id).unwrap());
            assert!(
                agent_woke || (new.is_some() && !gained_work),
                "{id} slept on"
            );
            if new.is_none() {
                let unclaimed = self.model.units.remove(id).unwrap().claimed.is_none();
                assert!(harm == Harm::Forces || (unclaimed && self.orders[id].is_complete()));
            }
        }
        for id in view.units().map(|unit| unit.id()) {
            if self.before.unit(id).is_err() {
                assert!(self.orders.insert(id.clone(), Order::default()).is_none());
                self.model.units.entry(id.clone()).or_default();
                let mut watcher = self.world.state.watch_hooks_of(id);
                assert!(woke(&mut watcher));
                self.agents.insert(id.clone(), watcher);
            }
        }
        self.model.catch_up(&view);
        checks::always(&view, &self.model);
        self.before = view;
    }
}
