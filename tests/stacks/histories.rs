//! Random histories: any graphs, failures, partial claims and interruptions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::{
    Action, ActionKind, Effect, Error, Operation, Phase, Progress, ResourceId, StackError,
};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Map, Value, json};

use crate::support::config;
use crate::world::{World, id_of, out_of, spec};

#[derive(Clone, Debug)]
enum Step {
    Update {
        resources: Value,
        rollback: bool,
        timeout: bool,
    },
    Claim(usize),
    Succeed(Index),
    Fail {
        which: Index,
        half: bool,
    },
    /// Claims and succeeds this many times.
    Work(usize),
    Cancel,
    RollBack,
    Wait,
    Delete,
    Restart,
}

/// Some of five names in any order, each of which may refer to those before it.
fn resources() -> impl Strategy<Value = Value> {
    let names = proptest::sample::subsequence(vec!["A", "B", "C", "D", "E"], 0..=5).prop_shuffle();
    let choices = proptest::collection::vec(any::<[u8; 6]>(), 5);
    (names, choices).prop_map(|(names, choices)| {
        let define = |(at, [v, fixed, link, after, retain, kind]): (usize, [u8; 6])| {
            // One time in `rarity`, an earlier name.
            let earlier = |choice: u8, rarity: u8| {
                (at > 0 && choice % rarity == 1).then(|| names[usize::from(choice / rarity) % at])
            };
            let resource = json!({
                "v": earlier(v, 3).map_or(json!(v % 2), out_of),
                "fixed": earlier(fixed, 4).map_or(json!(fixed / 200), id_of),
                "link": earlier(link, 2).map(id_of),
                "depends_on": earlier(after, 4),
                "deletion_policy": if retain < 230 { "Delete" } else { "Retain" },
                "type": if kind < 240 { "Thing" } else { "Other" },
            });
            (names[at], resource)
        };
        Value::from_iter((0..names.len()).zip(choices).map(define))
    })
}

fn step() -> impl Strategy<Value = Step> {
    let update = (resources(), any::<[bool; 2]>());
    prop_oneof![
        12 => update.prop_map(|(resources, [rollback, timeout])| Step::Update { resources, rollback, timeout }),
        16 => (1..4_usize).prop_map(Step::Claim),
        14 => any::<Index>().prop_map(Step::Succeed),
        10 => any::<(Index, bool)>().prop_map(|(which, half)| Step::Fail { which, half }),
        16 => (1..10_usize).prop_map(Step::Work),
        2 => Just(Step::Cancel),
        4 => Just(Step::RollBack),
        2 => Just(Step::Wait),
        1 => Just(Step::Delete),
        3 => Just(Step::Restart),
    ]
}

struct History {
    world: World,
    /// The records for which the host has asked for a replacement.
    given_up: BTreeSet<ResourceId>,
    /// What was claimed since this was last emptied.
    claimed: Vec<Action>,
}

impl History {
    fn play(first: &Value, steps: &[Step], restarts: bool) -> Self {
        let mut history = Self {
            world: World::creating(spec(first.clone()).rollback(steps.len().is_multiple_of(2))),
            given_up: BTreeSet::new(),
            claimed: Vec::new(),
        };
        for step in steps {
            if restarts || !matches!(step, Step::Restart) {
                history.take(step);
            }
            history.check();
        }
        history
    }

    fn take(&mut self, step: &Step) {
        let in_flight = self.world.in_flight.len();
        let requested = match step {
            Step::Update {
                resources,
                rollback,
                timeout,
            } => {
                let seconds = Duration::from_secs(if *timeout { 1 } else { 1000 });
                let spec = spec(resources.clone()).rollback(*rollback).timeout(seconds);
                self.world.request(|tx, id| tx.update_stack(id, spec))
            }
            Step::Cancel => self.world.request(|tx, id| tx.cancel_stack(id)),
            Step::RollBack => self.world.request(|tx, id| tx.roll_back_stack(id)),
            Step::Delete => self.world.request(|tx, id| tx.delete_stack(id)),
            Step::Succeed(_) | Step::Fail { .. } if in_flight == 0 => return self.claim(1),
            Step::Succeed(which) => return self.succeed(which.index(in_flight)),
            Step::Fail { which, half } => return self.world.fail(which.index(in_flight), *half),
            Step::Claim(limit) => return self.claim(*limit),
            Step::Work(times) => return self.work(*times),
            Step::Restart => return self.world.restart(),
            Step::Wait => return assert!(self.world.wait(1) <= 1),
        };
        assert!(matches!(
            requested,
            Ok(()) | Err(Error::Stack(StackError::WrongState { .. }))
        ));
    }

    /// Succeeds with the newest action first, so that old ones linger.
    fn work(&mut self, times: usize) {
        for _ in 0..times {
            self.claim(2);
            let Some(newest) = self.world.in_flight.len().checked_sub(1) else {
                return;
            };
            self.succeed(newest);
        }
    }

    fn succeed(&mut self, at: usize) {
        let record = *self.world.in_flight[at].resource();
        if self.world.succeed(at).ends_with("needs replacement") {
            self.given_up.insert(record);
        }
    }

    fn claim(&mut self, limit: usize) {
        let was_running = self.world.phase().is_in_progress();
        let actions = self.world.claim(limit);
        assert!(was_running || actions.is_empty());
        let listed = self
            .world
            .state
            .snapshot()
            .resources(&self.world.stack)
            .unwrap();
        let record = |id| listed.iter().find(|record| record.id() == id);
        for action in &actions {
            let replaced = record(action.resource())
                .unwrap()
                .replaces()
                .and_then(record);
            if let (ActionKind::Create, Some(old)) = (action.kind(), replaced) {
                let is_past_use = old.state() == Phase::CREATE_FAILED
                    || old.state().operation == Operation::Delete;
                let was_asked = self.given_up.contains(old.id());
                let is_retyped = old.resource_type() != action.resource_type();
                assert!(
                    is_past_use || was_asked || is_retyped,
                    "{old:?} was replaced"
                );
            }
        }
        self.claimed.extend(actions);
        self.check();
    }

    fn check(&self) {
        let World {
            objects, in_flight, ..
        } = &self.world;
        let snapshot = self.world.state.snapshot();
        let listed = snapshot.resources(&self.world.stack).unwrap();
        let live = listed
            .iter()
            .filter(|r| r.state() != Phase::DELETE_COMPLETE);
        let live = BTreeMap::from_iter(live.map(|record| (*record.id(), record)));

        for (id, object) in objects {
            let Some(record) = live.get(&object.record) else {
                assert!(object.retained, "{id} has leaked");
                continue;
            };
            assert_eq!(record.physical_id(), Some(id.as_str()));
            for used in &object.uses {
                let is_going =
                    |a: &Action| a.kind() == ActionKind::Delete && a.physical_id() == Some(used);
                assert!(
                    objects.contains_key(used),
                    "{id} uses {used}, which is gone"
                );
                assert!(
                    !in_flight.iter().any(is_going),
                    "{id} uses {used}, which is going"
                );
            }
        }
        for id in live.values().filter_map(|record| record.physical_id()) {
            assert!(
                objects.contains_key(id),
                "{id} is listed, but does not exist"
            );
        }

        assert!(snapshot.actions_in_flight().eq(in_flight));
        let mut acted_on = Vec::from_iter(in_flight.iter().map(Action::resource));
        acted_on.sort();
        let busy = live.iter().filter(|(_, r)| r.state().is_in_progress());
        assert_eq!(Vec::from_iter(busy.map(|(id, _)| id)), acted_on);

        let has_work = snapshot.has_actions_to_claim() || !in_flight.is_empty();
        match self.world.phase().progress {
            Progress::InProgress => assert!(has_work, "it hangs"),
            Progress::Complete => {
                assert!(!has_work && listed.iter().all(|record| record.is_current()));
                assert!(
                    listed
                        .windows(2)
                        .all(|pair| pair[0].name() != pair[1].name())
                );
                assert!(self.world.rows("templates") <= 1);
            }
            Progress::Failed => assert!(!snapshot.has_actions_to_claim()),
        }
    }

    /// Lets an update succeed, and checks it against its template and its preview.
    fn converge_on(&mut self, resources: &Value) {
        let (stack, next) = (self.world.stack, spec(resources.clone()));
        let preview = self.world.state.snapshot().preview_update(&stack, &next);
        self.claimed.clone_from(&self.world.in_flight);
        self.claimed
            .retain(|action| action.kind() == ActionKind::Delete);
        self.world.update(next);
        self.work(200);
        assert_eq!(self.world.phase(), Phase::UPDATE_COMPLETE);
        self.check();

        for entry in preview.unwrap().entries() {
            let was = |kind, own_record: bool| {
                self.claimed.iter().any(|action| {
                    let is_own = Some(action.resource()) == entry.resource();
                    (action.kind(), action.name()) == (kind, entry.name())
                        && (is_own || !own_record)
                })
            };
            let (updated, deleted) = (was(ActionKind::Update, true), was(ActionKind::Delete, true));
            let created = was(ActionKind::Create, false);
            let as_foreseen = match entry.effect() {
                Effect::Keep => !created && !updated && !deleted,
                Effect::Create | Effect::Replace => created && !updated,
                Effect::Update => updated,
                Effect::Delete => deleted,
                Effect::Retain => !updated && !deleted,
                effect => effect == Effect::Unknown,
            };
            assert!(as_foreseen, "{entry:?}, but {:?}", self.claimed);
        }

        let listed = self.world.state.snapshot().resources(&stack).unwrap();
        let ids = listed.iter().map(|r| (r.name(), r.physical_id().unwrap()));
        let ids = BTreeMap::from_iter(ids);
        assert!(ids.keys().eq(resources.as_object().unwrap().keys()));
        let properties = |name: &str| &self.world.objects[ids[name]].properties;
        for name in ids.keys() {
            let resolved = ["v", "fixed", "link"].map(|key| {
                let written = &resources[name][key];
                let value = match (
                    written["get_resource"].as_str(),
                    written["get_attr"][0].as_str(),
                ) {
                    (Some(target), _) => ids[target].into(),
                    (_, Some(target)) => properties(target)["v"].clone(),
                    _ => written.clone(),
                };
                (key.to_owned(), value)
            });
            assert_eq!(properties(name), &Map::from_iter(resolved));
        }
    }

    fn delete(&mut self) {
        self.world.delete();
        self.work(200);
        assert_eq!(self.world.phase(), Phase::DELETE_COMPLETE);
        assert!(self.world.objects.values().all(|object| object.retained));
        assert_eq!(
            self.world.tables_in_use(),
            ["counters", "stack_events", "stacks"]
        );
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    proptest::collection::vec(step(), 0..50)
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn after_any_history_an_update_leaves_its_template_and_a_delete_nothing(
        first in resources(),
        steps in steps(),
        last in proptest::option::weighted(0.7, resources()),
    ) {
        let mut history = History::play(&first, &steps, true);
        if let Some(last) = last.filter(|_| history.world.phase().operation != Operation::Delete) {
            history.converge_on(&last);
        }
        history.delete();
    }
}

proptest! {
    #![proptest_config(config(50))]

    #[test]
    fn restarts_from_an_image_change_nothing(first in resources(), steps in steps()) {
        let [steady, restarted] = [false, true].map(|restarts| History::play(&first, &steps, restarts));
        prop_assert_eq!(steady.claimed, restarted.claimed);
        let digest = |world: &World| world.state.snapshot().digest().unwrap();
        prop_assert_eq!(digest(&steady.world), digest(&restarted.world));
    }
}
