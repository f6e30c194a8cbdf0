//! Takes each step on the engine and on the model, and compares them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::{
    ApplicationName, Error, Hook, HookKind, HookOutcome, RelationId, Row, Snapshot, State,
    Transaction, Unit, UnitId, Watcher,
};

use super::charms::{NAMES, RELATIONS, application, charm};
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
        NAMES
            .iter()
            .for_each(|name| world.deploy(application(name), 0));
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
        self.compare(match step {
            Step::DestroyUnit { force, .. } => harm(force),
            Step::DestroyApplication { force: true, .. } => Harm::Forces,
            Step::DestroyMachine { force: true, .. } => Harm::Forces,
            _ => Harm::None,
        });
    }

    /// Gives up, with `None`, if there is nothing to pick from or the engine refuses.
    fn perform(&mut self, step: Step) -> Option<()> {
        let view = self.world.view();
        match step {
            Step::Deploy(n) => {
                self.attempt(|tx| tx.add_application(application(NAMES[n % NAMES.len()])))
            }
            Step::AddUnit { .. } if view.units().count() >= MAX_UNITS => None,
            Step::AddUnit {
                application,
                placed,
            } => {
                let name = ["db", "web"][application % 2];
                view.application(&id(name))
                    .ok()
                    .filter(|row| row.life().is_alive())?;
                if !placed {
                    return self.attempt(|tx| tx.add_unit(&id(name)));
                }
                self.world.add_unit(name);
                Some(())
            }
            Step::Place(n) => self.place(n),
            Step::Relate(n) => {
                let (one, other) = RELATIONS[n % RELATIONS.len()];
                self.attempt(|tx| tx.add_relation(one, other))
            }
            Step::Lead(n) => {
                let unit = pick(view.units(), n)?;
                self.attempt(|tx| tx.claim_leadership(unit.id(), MINUTE))
            }
            Step::Wait { seconds, expire } => {
                self.world.advance(Duration::from_secs(seconds));
                expire.then(|| self.world.ok(|tx| tx.expire().map(drop)))
            }
            Step::Write { unit, write } => self.write_outside_a_hook(unit, write),
            Step::Claim(n) => self.claim(pick(view.units_with_hook_due(), n)?).map(drop),
            Step::Interrupt(n) => self.interrupt(n),
            Step::Report { hook, fails, write } => {
                let hook = pick(view.hooks_in_flight(), hook)?;
                match fails {
                    true => self.attempt(|tx| tx.report_hook(hook.id(), HookOutcome::failed("no"))),
                    false => self.report(hook, write),
                }
            }
            Step::Resolve { hook, skip } => self.resolve(pick(view.failed_hooks(), hook)?, skip),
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
            Step::Configure { application, level } => {
                self.configure(pick(view.applications(), application)?.name(), level)
            }
            Step::Refresh {
                application,
                revision,
            } => {
                let row = pick(view.applications(), application)?;
                let (name, old) = (row.name(), row.charm().map(|it| it.revision()));
                self.attempt(|tx| tx.refresh_application(name, charm(name.as_str(), revision)))?;
                let level = old.and_then(|old| *self.model.levels.get(&(name.clone(), old))?);
                self.model.configure(name, revision, level);
                Some(())
            }
            Step::DestroyUnit { unit, force } => {
                let unit = pick(view.units(), unit)?.id();
                self.attempt(|tx| {
                    if force {
                        tx.force_unit(unit)
                    } else {
                        tx.destroy_unit(unit)
                    }
                })
            }
            Step::DestroyApplication { application, force } => {
                let name = pick(view.applications(), application)?.name();
                self.attempt(|tx| match force {
                    true => tx.force_application(name),
                    false => tx.destroy_application(name),
                })
            }
            Step::DestroyMachine { machine, force } => {
                let id = pick(view.machines(), machine)?.id();
                self.attempt(|tx| {
                    if force {
                        tx.force_machine(id)
                    } else {
                        tx.destroy_machine(id)
                    }
                })
            }
            Step::DestroyRelation(n) => {
                let relation = pick(view.relations(), n)?.id();
                self.attempt(|tx| tx.destroy_relation(relation))
            }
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

    fn place(&self, n: usize) -> Option<()> {
        let view = self.world.view();
        let machine_of = |unit: &orchstate::Unit| view.machine(unit.machine()?).ok();
        let waiting =
            (view.units()).filter(|unit| machine_of(unit).is_none_or(|m| m.instance().is_none()));
        let unit = pick(waiting, n)?;
        match unit.machine() {
            Some(machine) => self.world.provision(machine),
            None => {
                let shared = pick(view.machines().filter(|m| m.life().is_alive()), n);
                let shared = shared
                    .filter(|_| n.is_multiple_of(2))
                    .map(|m| m.id().clone());
                let machine = shared.unwrap_or_else(|| self.world.add_machine());
                self.world.ok(|tx| tx.assign_unit(unit.id(), &machine));
            }
        }
        Some(())
    }

    fn write_outside_a_hook(&mut self, n: usize, write: Write) -> Option<()> {
        let view = self.world.view();
        let leads = |id: &UnitId| {
            view.lease(id.application())
                .is_some_and(|l| l.holder() == id)
        };
        let writers = view
            .units()
            .filter(|unit| !write.as_leader || leads(unit.id()));
        let unit = pick(writers, n)?.id();
        let (relation, allowed) = self.target(unit, write)?;
        let values = [("key", write.value)];
        let result = self.attempt(|tx| match write.as_leader {
            true => tx.set_application_settings(unit, &relation, values),
            false => tx.set_unit_settings(unit, &relation, values),
        });
        assert_eq!(result.is_some(), allowed);
        result.map(|()| self.note_write(unit, relation, write))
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

    fn resolve(&mut self, hook: &Hook, skip: bool) -> Option<()> {
        if skip {
            self.world.ok(|tx| tx.skip_hook(hook.id()));
            self.note_finished(hook);
        } else {
            self.world.ok(|tx| tx.retry_hook(hook.id()));
            self.model.units.get_mut(hook.unit())?.claimed = None;
        }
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

    fn configure(&mut self, name: &ApplicationName, level: Option<i64>) -> Option<()> {
        let revision = self.before.application(name).ok()?.charm()?.revision();
        self.world.ok(|tx| match level {
            Some(level) => tx.set_options(name, [("level", level)]),
            None => tx.reset_options(name, ["level"]),
        });
        self.model.configure(name, revision, level);
        Some(())
    }

    /// Each bit of `trouble` is one kind of thing that could keep a unit from the rest of its work.
    fn pester(&mut self, unit: &UnitId, trouble: usize) -> Option<()> {
        let is_visitor =
            |it: &&Row<Unit>| it.id().application().as_str() == "db" && it.id() != unit;
        let mut visitor = None;
        for round in 0..120 {
            if trouble & 1 != 0 {
                self.configure(unit.application(), Some(10 + round));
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
        while self.place(1).is_some() {}
        self.compare(Harm::None);
        let view = self.world.view();
        for hook in view.rows::<Hook>().map(Row::as_ref) {
            match hook.failure() {
                Some(_) => self.resolve(hook, false),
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
        for machine in view.machines() {
            self.world.ok(|tx| tx.destroy_machine(machine.id()));
        }
    }

    pub fn remove_machines(&self) {
        for machine in self.world.view().plan_provisioning([]).mark_dead() {
            self.world.ok(|tx| tx.mark_machine_dead(machine));
        }
        for machine in self.world.view().plan_provisioning([]).remove() {
            self.world.ok(|tx| tx.remove_machine(machine));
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
        (self.model.levels).retain(|(name, _), _| view.application(name).is_ok());
        self.model.catch_up(&view);
        checks::always(&view, &self.model);
        self.before = view;
    }
}

fn pick<T>(items: impl Iterator<Item = T>, n: usize) -> Option<T> {
    let mut items: Vec<_> = items.collect();
    let at = n.checked_rem(items.len())?;
    Some(items.swap_remove(at))
}
