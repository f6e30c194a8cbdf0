//! Plays a history that was recorded from Heat, as the corpus's TRACES.md lays down.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::{
    Action, ActionKind, ListedResource, Outcome, ResourceFilter, ResourceId, StackId, StackSpec,
    State, Template,
};
use serde_json::{Map, Value, json};

/// How the host interleaves its claims and answers.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// It claims all that it can, and answers the oldest.
    OldestFirst,
    NewestFirst,
    /// As `OldestFirst`, on a new state restored from an image before every answer.
    Restarting,
    /// It claims one or two at a time, and answers any.
    Random(u64),
}

struct Claimed {
    action: Action,
    /// How many operations of this step had been answered when it was claimed.
    after: usize,
    fails: bool,
    held: bool,
}

pub struct Replay {
    order: Order,
    random: fastrand::Rng,
    state: State,
    stack: Option<StackId>,
    world: Map<String, Value>,
    counters: BTreeMap<String, u64>,
    generations: BTreeMap<ResourceId, u64>,
    claimed: Vec<Claimed>,
    /// This step's operations in the order of their answers, each with its `Claimed::after`.
    answered: Vec<(Value, usize)>,
}

impl Replay {
    pub fn new(order: Order) -> Self {
        Self {
            order,
            random: fastrand::Rng::with_seed(match order {
                Order::Random(seed) => seed,
                _ => 0,
            }),
            state: State::new(),
            stack: None,
            world: Map::new(),
            counters: BTreeMap::new(),
            generations: BTreeMap::new(),
            claimed: Vec::new(),
            answered: Vec::new(),
        }
    }

    pub fn step(&mut self, step: &Value, at: &str) {
        self.submit(step);
        self.answered.clear();
        for claimed in &mut self.claimed {
            (claimed.held, claimed.after) = (false, 0);
        }
        let (mut fail, mut hold) = (step.get("fail"), step.get("hold"));
        loop {
            let queued = self.state.snapshot().has_actions_to_claim();
            let places = |fails| {
                let is_due =
                    |at: &usize| !self.claimed[*at].held && self.claimed[*at].fails == fails;
                Vec::from_iter((0..self.claimed.len()).filter(is_due))
            };
            let (ordinary, failing) = (places(false), places(true));
            let answers_early = matches!(self.order, Order::Random(_)) && self.random.bool();
            if queued && (ordinary.is_empty() || !answers_early) {
                self.claim(&mut fail, &mut hold);
                continue;
            }
            let chosen = match self.order {
                Order::OldestFirst | Order::Restarting => ordinary.first(),
                Order::NewestFirst => ordinary.last(),
                Order::Random(_) => self.random.choice(&ordinary),
            };
            match chosen.or(failing.first()) {
                Some(place) => self.answer(*place),
                None => break,
            }
        }
        self.check_operations(&step["expect"], at);
        self.check_records(&step["expect"], at);
    }

    fn submit(&mut self, step: &Value) {
        let rollback = step["rollback"] == true;
        let spec = || {
            let template = Template::try_from(step["template"].clone()).unwrap();
            (StackSpec::new(template).rollback(rollback)).timeout(Duration::from_secs(3600))
        };
        let mut tx = self.state.begin().unwrap();
        match (step["do"].as_str().unwrap(), &self.stack) {
            ("create", None) => self.stack = Some(tx.create_stack("trace", spec()).unwrap()),
            ("update", Some(stack)) => tx.update_stack(stack, spec()).unwrap(),
            ("delete", Some(stack)) => tx.delete_stack(stack).unwrap(),
            ("cancel", Some(stack)) if rollback => tx.roll_back_stack(stack).unwrap(),
            ("cancel", Some(stack)) => tx.cancel_stack(stack).unwrap(),
            ("release", _) => {}
            other => panic!("unknown step {other:?}"),
        }
        tx.commit().unwrap();
    }

    fn claim(&mut self, fail: &mut Option<&Value>, hold: &mut Option<&Value>) {
        let limit = match self.order {
            Order::Random(_) => self.random.usize(1..=2),
            _ => usize::MAX,
        };
        for action in self.state.transact(|tx| tx.claim_actions(limit)).unwrap() {
            if action.follows_failure() {
                self.report(&action, Outcome::needs_replacement());
                continue;
            }
            if action.kind() == ActionKind::Create {
                let counter = self.counters.entry(action.name().into()).or_default();
                *counter += 1;
                self.generations.insert(*action.resource(), *counter);
            }
            let this = json!({"op": action.kind().to_string(), "name": action.name()});
            self.claimed.push(Claimed {
                after: self.answered.len(),
                fails: fail.take_if(|named| **named == this).is_some(),
                held: hold.take_if(|named| **named == this).is_some(),
                action,
            });
        }
    }

    fn answer(&mut self, place: usize) {
        let Claimed {
            action,
            after,
            fails,
            ..
        } = self.claimed.remove(place);
        let mut operation = self.describe(&action);
        let id = format!("{}-{}", action.name(), operation["generation"]);
        let properties = Value::from(action.properties().clone());
        let out = properties["in_place"].clone();
        let exists = action.kind() != ActionKind::Create && self.world.contains_key(&id);
        assert_eq!(action.physical_id(), exists.then_some(id.as_str()));
        let (result, outcome) = match action.kind() {
            _ if fails => ("failed", Outcome::failed("the trace says so")),
            ActionKind::Create => {
                self.world.insert(id.clone(), properties);
                ("ok", Outcome::created(id).attribute("out", out))
            }
            ActionKind::Update if self.world[&id]["replace"] != properties["replace"] => {
                ("needs_replacement", Outcome::needs_replacement())
            }
            ActionKind::Update => {
                self.world.insert(id, properties);
                ("ok", Outcome::updated().attribute("out", out))
            }
            ActionKind::Delete => {
                self.world.remove(&id);
                ("ok", Outcome::deleted())
            }
            ActionKind::Check => panic!("no trace has an external id"),
        };
        operation["result"] = result.into();
        self.answered.push((operation, after));
        self.report(&action, outcome);
    }

    fn report(&mut self, action: &Action, outcome: Outcome) {
        if matches!(self.order, Order::Restarting) {
            let mut image = Vec::new();
            self.state.snapshot().write_image(&mut image).unwrap();
            self.state = State::new();
            self.state.restore(&image[..]).unwrap();
            let snapshot = self.state.snapshot();
            assert!(snapshot.actions_in_flight().any(|found| found == action));
        }
        (self.state.transact(|tx| tx.report(action.id(), outcome))).unwrap();
    }

    fn describe(&self, action: &Action) -> Value {
        let mut operation = json!({
            "op": action.kind().to_string(),
            "name": action.name(),
            "generation": self.generations[action.resource()],
        });
        if action.kind() != ActionKind::Delete {
            operation["properties"] = action.properties().clone().into();
        }
        operation
    }

    fn check_operations(&self, expect: &Value, at: &str) {
        let expected = expect["operations"].as_array().unwrap();
        let bare = Vec::from_iter(expected.iter().map(|op| without(op, &["id", "after"])));
        let answered = self.answered.iter().map(|(operation, _)| operation.clone());
        assert_eq!(sorted(answered), sorted(bare.clone()), "operations of {at}");

        // Equal operations are paired off in the order of their answers.
        let mut unpaired = Vec::from_iter(0..self.answered.len());
        let mut places = BTreeMap::new();
        for (operation, bare) in expected.iter().zip(&bare) {
            let found = unpaired.iter().position(|at| self.answered[*at].0 == *bare);
            places.insert(operation["id"].as_u64(), unpaired.remove(found.unwrap()));
        }
        for operation in expected {
            let (_, claimed_after) = self.answered[places[&operation["id"].as_u64()]];
            for earlier in operation["after"].as_array().unwrap() {
                let in_order = places[&earlier.as_u64()] < claimed_after;
                assert!(in_order, "{operation} came before {earlier} in {at}");
            }
        }

        let snapshot = self.state.snapshot();
        let in_flight = snapshot.actions_in_flight();
        let in_flight = in_flight.map(|action| without(&self.describe(action), &["properties"]));
        let held = expect.get("in_flight").and_then(Value::as_array).cloned();
        assert_eq!(sorted(in_flight), sorted(held.unwrap_or_default()), "{at}");
    }

    fn check_records(&self, expect: &Value, at: &str) {
        let (snapshot, stack) = (self.state.snapshot(), self.stack.unwrap());
        let state = snapshot.stack(&stack).unwrap().state();
        let (action, status) = (state.operation.to_string(), state.progress.to_string());
        assert_eq!(
            json!({"action": action, "status": status}),
            expect["stack"],
            "{at}"
        );
        assert_eq!(Value::from(self.world.clone()), expect["world"], "{at}");

        // Heat's `required_by` is ours only for a current record.
        let comparable = |row: &Value| match row["current"] == true {
            true => row.clone(),
            false => without(row, &["required_by"]),
        };
        let expected = |key| expect[key].as_array().unwrap().iter();
        let newest = snapshot.find_resources(&stack, &ResourceFilter::new().newest());
        let newest = newest.unwrap();
        assert_eq!(
            Vec::from_iter(newest.iter().map(|row| comparable(&self.row(row)))),
            Vec::from_iter(expected("resources").map(comparable)),
            "resources of {at}",
        );
        let all = snapshot.resources(&stack).unwrap();
        let older = all.iter().filter(|row| !newest.contains(row));
        assert_eq!(
            sorted(older.map(|row| without(&self.row(row), &["current", "required_by"]))),
            sorted(expected("older_records").cloned()),
            "older records of {at}",
        );
    }

    fn row(&self, listed: &ListedResource) -> Value {
        json!({
            "name": listed.name(),
            "generation": self.generations.get(listed.id()),
            "action": listed.state().operation.to_string(),
            "status": listed.state().progress.to_string(),
            "current": listed.is_current(),
            "required_by": Vec::from_iter(listed.required_by()),
        })
    }
}

fn without(object: &Value, keys: &[&str]) -> Value {
    let mut object = object.as_object().unwrap().clone();
    object.retain(|key, _| !keys.contains(&key.as_str()));
    object.into()
}

fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut texts = Vec::from_iter(values.into_iter().map(|value| value.to_string()));
    texts.sort();
    texts
}
