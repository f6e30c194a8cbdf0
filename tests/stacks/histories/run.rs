//! Playing a history, with every step checked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::stack::ActionStage;
use orchstate::testing::{Blueprint, Cloud, Fault, Service};
use orchstate::{Action, ActionId, ActionKind, Error, Operation, Outcome, Phase, Progress};
use orchstate::{ListedResource, ResourceFilter, StackError, StackId, StackSpec, Transaction};
use proptest::sample::Index;
use serde_json::Value;

use super::harm::{Judge, Scene};
use super::steps::{Resources, Step};
use crate::world::World;

pub struct History {
    pub world: World,
    pub cloud: Cloud,
    /// How deep each name lies.
    pub nesting: u32,
    judge: Judge,
    /// Each template by its number, with its resources. The first is the empty one.
    pub templates: Vec<(Blueprint, Value)>,
    /// With those that are between two attempts.
    in_flight: Vec<Action>,
    /// The answers that are on their way.
    performed: BTreeMap<ActionId, Outcome>,
    /// The objects that were deleted behind the stack's back.
    pub lost: BTreeSet<String>,
    /// What was claimed since this was last emptied.
    pub claimed: Vec<Action>,
    log: Vec<String>,
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("What happened:\n{}", self.log.join("\n"));
        }
    }
}

/// A scene that leaves the judge free to be borrowed.
macro_rules! scene {
    ($history:ident) => {
        Scene {
            cloud: &$history.cloud,
            state: $history.world.phase(),
            resources: &$history.templates[$history.template()].1,
            live: $history.live(),
            in_flight: &$history.in_flight,
        }
    };
}

impl History {
    pub fn play(nesting: u32, first: &Blueprint, steps: &[Step], restarts: bool) -> Self {
        let spec = numbered(first, nesting, 1).rollback(steps.len().is_multiple_of(2));
        let mut history = Self {
            world: World::creating(spec),
            cloud: Cloud::default(),
            nesting,
            judge: Judge::default(),
            templates: Vec::from(
                [Blueprint::default(), first.clone()].map(|it| (it.clone(), it.resources())),
            ),
            in_flight: Vec::new(),
            performed: BTreeMap::new(),
            lost: BTreeSet::new(),
            claimed: Vec::new(),
            log: Vec::new(),
        };
        history
            .judge
            .begin(&scene!(history), &first.resources(), false);
        history.check();
        for step in steps
            .iter()
            .filter(|step| restarts || !matches!(step, Step::Restart))
        {
            history.take(step);
        }
        history
    }

    pub fn take(&mut self, step: &Step) {
        let held = self.held();
        let pick = |which: &Index| held[which.index(held.len())];
        match step {
            Step::Submit {
                resources,
                rollback,
                timeout,
            } => {
                let earlier = &self.templates[1..];
                let resources = match resources {
                    Resources::New(resources) => resources.clone(),
                    Resources::Again(which) => which.get(earlier).0.clone(),
                    Resources::Edited(edit) => earlier.last().unwrap().0.clone().edited(*edit),
                };
                let seconds = Duration::from_secs(if *timeout { 1 } else { 1000 });
                let spec = numbered(&resources, self.nesting, self.templates.len());
                self.templates
                    .push((resources.clone(), resources.resources()));
                self.request(|tx, id| {
                    tx.update_stack(id, spec.rollback(*rollback).timeout(seconds))
                });
            }
            Step::Cancel => self.request(|tx, id| tx.cancel_stack(id)),
            Step::RollBack => self.request(|tx, id| tx.roll_back_stack(id)),
            Step::Retry => self.request(|tx, id| tx.retry_stack(id)),
            Step::Repair => self.request(|tx, id| tx.repair_stack(id)),
            Step::Check => self.request(|tx, id| tx.check_stack(id)),
            Step::Delete => self.request(|tx, id| tx.delete_stack(id)),
            Step::Wait => self.watch(|history| _ = history.world.wait(1)),
            Step::LoseWorkers => self.request(|tx, _| tx.release_actions().map(drop)),
            Step::Perform(_) | Step::Report(_) | Step::Fail { .. } | Step::TryAgain(_)
                if held.is_empty() =>
            {
                self.claim(1)
            }
            Step::Perform(which) => self.perform(pick(which), None),
            Step::Report(which) => self.report(pick(which), None),
            Step::Fail { which, half } => self.report(pick(which), Some(*half)),
            Step::TryAgain(which) => {
                let action = self.in_flight[pick(which)].clone();
                if !self.performed.contains_key(action.id()) {
                    self.log.push(format!("  too busy for {}", label(&action)));
                    let outcome = Outcome::retry_after(Duration::ZERO, "too many requests");
                    self.watch(|history| history.world.report(&action, outcome));
                }
            }
            Step::Claim(limit) => self.claim(*limit),
            Step::Work(times) => self.work(*times),
            Step::Restart => self.world.restart(),
            Step::Mark(which) | Step::Lose(which) => {
                let mut records = self.live();
                records.retain(|r| r.physical_id().is_some() && !r.state().is_in_progress());
                let Some(record) = records.get(which.index(records.len().max(1))) else {
                    return;
                };
                let id = record.physical_id().unwrap();
                self.judge.give_up(id);
                if matches!(step, Step::Mark(_)) {
                    return self.request(|tx, _| tx.mark_for_replacement(record.id(), true));
                }
                self.cloud.lose(id);
                self.lost.insert(id.into());
            }
        }
    }

    /// Reports the newest action first, so that old ones linger.
    pub fn work(&mut self, times: usize) {
        for _ in 0..times {
            self.claim(2);
            let Some(newest) = self.held().pop() else {
                return;
            };
            self.report(newest, None);
        }
    }

    /// The places of the actions in flight that a worker has.
    fn held(&self) -> Vec<usize> {
        let snapshot = self.world.state.snapshot();
        let is_held = |action: &Action| snapshot.actions_in_flight().any(|held| held == action);
        Vec::from_iter((0..self.in_flight.len()).filter(|at| is_held(&self.in_flight[*at])))
    }

    pub fn request(
        &mut self,
        make: impl FnOnce(&mut Transaction<'_>, &StackId) -> Result<(), Error>,
    ) {
        self.watch(|history| match history.world.request(make) {
            Ok(()) | Err(Error::Stack(StackError::WrongState { .. })) => {}
            Err(error) => panic!("{error}"),
        });
    }

    /// Does something that may start a traversal, and tells the judge if it did.
    fn watch(&mut self, act: impl FnOnce(&mut Self)) {
        let events = |world: &World| {
            let snapshot = world.state.snapshot();
            Vec::from_iter(snapshot.stack_events(&world.stack).unwrap().cloned())
        };
        let (seen, live) = (events(&self.world).last().unwrap().sequence(), self.live());
        act(self);
        let blockers = self
            .world
            .state
            .snapshot()
            .blockers(&self.world.stack)
            .unwrap();
        let is_over = |action: &mut Action| blockers.iter().all(|it| it.action != *action.id());
        for given_up in Vec::from_iter(self.in_flight.extract_if(.., is_over)) {
            self.log.push(format!("  give up {}", label(&given_up)));
            if let Some(outcome) = self.performed.remove(given_up.id()) {
                self.judge.miss(&given_up, &outcome);
            }
        }
        let begun = events(&self.world).into_iter().filter(|event| {
            event.sequence() > seen && event.resource().is_none() && event.state().is_in_progress()
        });
        for operation in begun.map(|event| event.state().operation) {
            self.log.push(format!(
                "{operation} to {:?}",
                self.templates[self.template()].0
            ));
            let mut scene = scene!(self);
            scene.live.extend(live.iter().cloned());
            if operation != Operation::Check {
                (self.judge).begin(&scene, scene.resources, operation == Operation::Rollback);
            }
        }
        self.check();
    }

    fn claim(&mut self, limit: usize) {
        let was_running = self.world.phase().is_in_progress();
        let actions = self
            .world
            .state
            .transact(|tx| tx.claim_actions(limit))
            .unwrap();
        let is_unanswered = |it: &Action| it.kind() == ActionKind::Create && it.attempt() > 1;
        assert!(was_running || actions.iter().all(is_unanswered));
        (self.in_flight).retain(|earlier| actions.iter().all(|it| it.id() != earlier.id()));
        self.in_flight.extend(actions.clone());
        self.in_flight.sort_by_key(|action| *action.id());
        for action in &actions {
            self.log.push(format!("  claim {}", label(action)));
            // The kit's cloud knows less than the judge, and must never object where that does not.
            self.cloud
                .judge(&self.world.state.snapshot(), action)
                .unwrap();
            if action.attempt() == 1 || action.kind() == ActionKind::Delete {
                self.judge.claim(&scene!(self), action);
            }
        }
        (self.claimed).extend(actions.into_iter().filter(|action| action.attempt() == 1));
        self.check();
    }

    /// `failure` tells whether half of it is done.
    fn perform(&mut self, at: usize, failure: Option<bool>) {
        let action = self.in_flight[at].clone();
        if self.performed.contains_key(action.id()) {
            return;
        }
        // What is said of one object is heard in order, though a delete may overtake it.
        let is_earlier = |other: &Action| {
            let either_deletes = [other, &action]
                .iter()
                .any(|a| a.kind() == ActionKind::Delete);
            self.performed.contains_key(other.id())
                && Cloud::object_of(other) == Cloud::object_of(&action)
                && !either_deletes
        };
        if let Some(earlier) = self.in_flight.iter().find(|it| is_earlier(it)) {
            let id = *earlier.id();
            // Its answer may have been lost with its worker.
            if self.held().len() < self.in_flight.len() {
                self.claim(usize::MAX);
            }
            let earlier = self.in_flight.iter().position(|it| *it.id() == id);
            self.report(earlier.unwrap(), None);
        }
        if failure != Some(false) {
            self.judge.perform(&scene!(self), &action);
        }
        let fault = failure.map(|half| {
            if half {
                Fault::FailsHalfway
            } else {
                Fault::Fails
            }
        });
        let outcome = self.cloud.serve(&action, fault);
        self.log.push(format!("  do {}", label(&action)));
        self.performed.insert(*action.id(), outcome);
    }

    fn report(&mut self, at: usize, failure: Option<bool>) {
        let action = self.in_flight[at].clone();
        self.perform(at, failure);
        let outcome = self.performed.remove(action.id()).unwrap();
        self.in_flight.retain(|other| other.id() != action.id());
        self.log
            .push(format!("  report {}: {outcome:?}", label(&action)));
        self.judge.report(&action, &outcome);
        self.watch(|history| history.world.report(&action, outcome));
    }

    pub fn template(&self) -> usize {
        let number = self
            .world
            .state
            .snapshot()
            .stack_parameter(&self.world.stack, "number");
        number.map_or(0, |number| number.as_u64().unwrap() as usize)
    }

    pub fn live(&self) -> Vec<ListedResource> {
        let (snapshot, tree) = (
            self.world.state.snapshot(),
            ResourceFilter::new().nested_depth(3),
        );
        let mut listed = snapshot.find_resources(&self.world.stack, &tree).unwrap();
        for record in &listed {
            // Every record's owner is listed, and is in progress only while its stack is.
            let is_owner = |it: &&ListedResource| it.nested_stack() == Some(record.own_stack());
            let owner = listed.iter().find(is_owner);
            assert_eq!(
                owner.map(|it| it.name()),
                record.parent_resource(),
                "{record:?}"
            );
            assert!(
                is_object(record.resource_type())
                    || !record.state().is_in_progress()
                    || self.world.phase().is_in_progress()
            );
        }
        listed.retain(|record| {
            record.state() != Phase::DELETE_COMPLETE && is_object(record.resource_type())
        });
        listed.sort_by(|a, b| (a.name(), a.id()).cmp(&(b.name(), b.id())));
        listed
    }

    pub fn in_flight(&self) -> &[Action] {
        &self.in_flight
    }

    fn check(&mut self) {
        let view = self.world.state.snapshot();
        view.check_invariants()
            .unwrap_or_else(|broken| panic!("{broken}"));
        self.cloud.check(&view).unwrap();
        let scene = scene!(self);
        self.judge.observe(&scene);
        let snapshot = self.world.state.snapshot();
        assert_eq!(snapshot.actions_in_flight().count(), self.held().len());
        let acted_on = BTreeSet::from_iter(self.in_flight.iter().map(Action::resource));
        let busy = scene
            .live
            .iter()
            .filter(|record| record.state().is_in_progress());
        assert_eq!(
            BTreeSet::from_iter(busy.map(|record| record.id())),
            acted_on
        );
        assert_eq!(acted_on.len(), self.in_flight.len());
        assert!(self.world.rows("orchstate.templates") <= 2);

        let has_work = snapshot.has_actions_to_claim() || !self.in_flight.is_empty();
        match scene.state.progress {
            Progress::InProgress => return assert!(has_work, "it hangs"),
            Progress::Failed => {
                let mut blockers = snapshot.blockers(&self.world.stack).unwrap().into_iter();
                return assert!(blockers.all(|it| {
                    it.stage == ActionStage::InFlight
                        || (it.kind == ActionKind::Create && it.attempt > 1)
                }));
            }
            Progress::Complete => assert!(!has_work),
        }
        if scene.state.operation == Operation::Check {
            return;
        }
        let serving = scene.serving();
        let mut names = Vec::from_iter(scene.resources.as_object().unwrap().keys());
        names.sort();
        assert!(serving.keys().eq(names));
        for id in serving.values() {
            assert!(
                self.cloud.objects().contains_key(*id) || self.lost.contains(*id),
                "{id} is gone"
            );
        }
        // An object with a key may have been given anything by a late create under another name.
        let is_shared = serving.values().any(|id| Cloud::is_keyed(id));
        let may_keep_more = scene.state.operation == Operation::Rollback || is_shared;
        assert!(
            may_keep_more || scene.live.len() == serving.len(),
            "{:?}",
            scene.live
        );
    }
}

fn label(action: &Action) -> String {
    let (kind, object) = (action.kind(), Cloud::object_of(action).unwrap_or_default());
    format!("{kind} {object} as {} {}", action.name(), action.resource())
}

pub fn numbered(blueprint: &Blueprint, nesting: u32, number: usize) -> StackSpec {
    let spec = blueprint.clone().nested(nesting).spec();
    spec.unwrap().parameter("number", number)
}

/// Whether a type is an object's, and not an owner's.
pub fn is_object(resource_type: &str) -> bool {
    ["Thing", "Other"].contains(&resource_type)
}
