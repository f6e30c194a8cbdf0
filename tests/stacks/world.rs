//! One stack on a fake cloud.
//!
//! An object is called `NAME-GENERATION`. A change to its property `fixed` needs replacement, and
//! its attribute `out` is its property `v`.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::testing::ManualClock;
use orchstate::{
    Action, ActionKind, Error, Outcome, Phase, Preview, ResourceId, StackId, StackLimits,
    StackSpec, State, Template, Transaction, View,
};
use serde_json::{Map, Value, json};

pub const NOTHING: [&str; 0] = [];

pub fn id_of(name: &str) -> Value {
    json!({ "get_resource": name })
}

pub fn out_of(name: &str) -> Value {
    json!({ "get_attr": [name, "out"] })
}

/// A template from short definitions, in which any key that is not HOT's is a property.
pub fn spec(resources: Value) -> StackSpec {
    spec_with(json!({}), resources)
}

/// [`spec`] with other sections too.
pub fn spec_with(mut document: Value, mut resources: Value) -> StackSpec {
    for resource in resources.as_object_mut().unwrap().values_mut() {
        let mut properties = resource.take().as_object().unwrap().clone();
        *resource = json!({"type": "Thing"});
        let keys = "type description depends_on deletion_policy external_id condition metadata \
            update_policy properties";
        for key in keys.split_whitespace() {
            if let Some(value) = properties.remove(key) {
                resource[key] = value;
            }
        }
        if !properties.is_empty() {
            resource["properties"] = properties.into();
        }
    }
    document["heat_template_version"] = "2021-04-16".into();
    document["resources"] = resources;
    StackSpec::new(Template::try_from(document).unwrap())
}

pub struct Object {
    pub record: ResourceId,
    pub properties: Map<String, Value>,
}

pub struct World {
    pub state: State,
    pub stack: StackId,
    pub objects: BTreeMap<String, Object>,
    pub in_flight: Vec<Action>,
    generations: BTreeMap<String, u32>,
    names: BTreeMap<ResourceId, String>,
    clock: ManualClock,
    limits: StackLimits,
}

/// Every state has one seed and one restore, so a restart changes no id that follows it.
fn state(clock: &ManualClock, limits: StackLimits, from: &State) -> State {
    let (state, mut image) = (
        clock.builder().stack_limits(limits).build().unwrap(),
        Vec::new(),
    );
    from.snapshot().write_image(&mut image).unwrap();
    state.restore(&image[..]).unwrap();
    state
}

impl World {
    /// A stack whose create has just been accepted.
    pub fn creating(spec: StackSpec) -> Self {
        Self::limited(StackLimits::new(), spec)
    }

    pub fn limited(limits: StackLimits, spec: StackSpec) -> Self {
        let clock = ManualClock::new();
        let state = state(&clock, limits, &State::new());
        Self {
            stack: state.transact(|tx| tx.create_stack("test", spec)).unwrap(),
            state,
            objects: BTreeMap::new(),
            in_flight: Vec::new(),
            generations: BTreeMap::new(),
            names: BTreeMap::new(),
            clock,
            limits,
        }
    }

    pub fn created(spec: StackSpec) -> Self {
        let mut world = Self::creating(spec);
        world.run();
        assert_eq!(world.phase(), Phase::CREATE_COMPLETE);
        world
    }

    pub fn request(
        &self,
        request: impl FnOnce(&mut Transaction<'_>, &StackId) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.state.transact(|tx| request(tx, &self.stack))
    }

    pub fn update(&mut self, spec: StackSpec) -> &mut Self {
        self.request(|tx, id| tx.update_stack(id, spec)).unwrap();
        self
    }

    pub fn delete(&mut self) -> &mut Self {
        self.request(|tx, id| tx.delete_stack(id)).unwrap();
        self
    }

    pub fn roll_back(&mut self) -> &mut Self {
        self.request(|tx, id| tx.roll_back_stack(id)).unwrap();
        self
    }

    pub fn cancel(&mut self) -> &mut Self {
        self.request(|tx, id| tx.cancel_stack(id)).unwrap();
        self
    }

    pub fn retry(&mut self) -> &mut Self {
        self.request(|tx, id| tx.retry_stack(id)).unwrap();
        self
    }

    pub fn repair(&mut self) -> &mut Self {
        self.request(|tx, id| tx.repair_stack(id)).unwrap();
        self
    }

    pub fn check(&mut self) -> &mut Self {
        self.request(|tx, id| tx.check_stack(id)).unwrap();
        self
    }

    /// Lets time pass, and gives the number of deadlines that came.
    pub fn wait(&mut self, seconds: u64) -> usize {
        self.pass(seconds);
        self.state.transact(|tx| tx.expire()).unwrap()
    }

    /// Lets time pass, while the timer sleeps.
    pub fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    /// Goes on from an image, knowing only what that holds.
    pub fn restart(&mut self) {
        self.state = state(&self.clock, self.limits, &self.state);
        self.in_flight = self.state.snapshot().actions_in_flight().cloned().collect();
    }

    pub fn claim(&mut self, limit: usize) -> Vec<Action> {
        let actions = self.state.transact(|tx| tx.claim_actions(limit)).unwrap();
        for action in actions.iter().filter(|a| a.kind() == ActionKind::Create) {
            let generation = self.generations.entry(action.path().into()).or_default();
            *generation += 1;
            let name = format!("{}-{generation}", action.path());
            self.names.insert(*action.resource(), name);
        }
        self.in_flight.extend(actions.clone());
        self.in_flight.sort_by_key(|action| *action.id());
        actions
    }

    /// Does all that can be done, and gives the actions in the order of their reports.
    pub fn run(&mut self) -> Vec<String> {
        self.run_holding("")
    }

    /// Does all that can be done while the action with this label stays in flight.
    pub fn run_holding(&mut self, label: &str) -> Vec<String> {
        let mut log = Vec::new();
        loop {
            self.claim(usize::MAX);
            let Some(at) = self.in_flight.iter().position(|a| self.label(a) != label) else {
                assert_eq!(
                    self.in_flight.is_empty(),
                    label.is_empty(),
                    "{label}: {log:?}"
                );
                return log;
            };
            log.push(self.succeed(at));
            assert!(log.len() < 1000, "it does not settle");
        }
    }

    /// Does all that can be done before the action with this label, and then fails that.
    pub fn run_failing(&mut self, label: &str) -> &mut Self {
        self.run_holding(label);
        self.fail(0, false);
        self
    }

    /// Does all that can be done before the action with this label, and then gives that `outcome`.
    pub fn answer(&mut self, label: &str, outcome: Outcome) -> &mut Self {
        self.run_holding(label);
        let action = self.in_flight.remove(0);
        self.report(&action, outcome);
        self
    }

    /// Such as "update A-1".
    pub fn label(&self, action: &Action) -> String {
        let name = self.names.get(action.resource());
        format!("{} {}", action.kind(), name.map_or(action.path(), |n| n))
    }

    /// Does the action at this place among those in flight, and reports it.
    pub fn succeed(&mut self, at: usize) -> String {
        let action = self.in_flight.remove(at);
        let mut label = self.label(&action);
        let object = action.physical_id().and_then(|id| self.objects.get(id));
        let fixed = object.and_then(|object| object.properties.get("fixed"));
        let out = action.properties().get("v").cloned();
        let found = object.map_or(Some("found".into()), |object| {
            object.properties.get("v").cloned()
        });
        let is_lost = object.is_none() && self.names.contains_key(action.resource());
        let outcome = match action.kind() {
            ActionKind::Update if is_lost => Outcome::missing(),
            ActionKind::Update if fixed != action.properties().get("fixed") => {
                label += ": needs replacement";
                Outcome::needs_replacement()
            }
            ActionKind::Create => Outcome::created(self.apply(&action)).attribute("out", out),
            ActionKind::Update => {
                self.apply(&action);
                Outcome::updated().attribute("out", out)
            }
            ActionKind::Delete => {
                (self.objects).retain(|id, _| Some(id.as_str()) != action.physical_id());
                Outcome::deleted()
            }
            ActionKind::Check if is_lost => Outcome::missing(),
            ActionKind::Check => Outcome::checked().attribute("out", found),
        };
        self.report(&action, outcome);
        label
    }

    /// Fails the action at this place among those in flight, perhaps after doing `half` of it.
    pub fn fail(&mut self, at: usize, half: bool) {
        let action = self.in_flight.remove(at);
        let mut outcome = Outcome::failed("the cloud said no");
        match action.kind() {
            ActionKind::Create if half => outcome = outcome.physical_id(self.apply(&action)),
            ActionKind::Update if half => {
                let object = self.objects.get_mut(action.physical_id().unwrap()).unwrap();
                object.properties.insert("v".into(), "half done".into());
            }
            _ => {}
        }
        self.report(&action, outcome);
    }

    fn apply(&mut self, action: &Action) -> String {
        let object = Object {
            record: *action.resource(),
            properties: action.properties().clone(),
        };
        let id = self.names[action.resource()].clone();
        self.objects.insert(id.clone(), object);
        id
    }

    pub fn report(&self, action: &Action, outcome: Outcome) {
        self.request(|tx, _| tx.report(action.id(), outcome))
            .unwrap();
    }

    pub fn phase(&self) -> Phase {
        self.state.snapshot().stack(&self.stack).unwrap().state()
    }

    pub fn reason(&self) -> String {
        let stack = self.state.snapshot().stack(&self.stack).unwrap();
        stack.reason().into()
    }

    /// Each record as "A-1 CREATE_COMPLETE", or without a generation if no create was claimed.
    pub fn listing(&self) -> Vec<String> {
        let records = self.state.snapshot().resources(&self.stack).unwrap();
        let lines = records.iter().map(|record| {
            let name = self.names.get(record.id()).map_or(record.name(), |n| n);
            format!("{name} {}", record.state())
        });
        lines.collect()
    }

    /// What requires each record of this name, oldest first.
    pub fn required_by(&self, name: &str) -> Vec<String> {
        let records = self.state.snapshot().resources(&self.stack).unwrap();
        let named = records.iter().filter(|record| record.name() == name);
        let joined = named.map(|record| Vec::from_iter(record.required_by()).join(" "));
        joined.collect()
    }

    /// The lines of a preview, without the header, the types and the padding.
    pub fn foresee(
        &self,
        preview: impl FnOnce(&View, &StackId) -> Result<Preview, Error>,
    ) -> Vec<String> {
        let preview = preview(&self.state.snapshot(), &self.stack).unwrap();
        let lines = preview.entries().iter().map(|entry| match entry.reason() {
            "" => format!("{} {}", entry.effect(), entry.path()),
            reason => format!("{} {}: {reason}", entry.effect(), entry.path()),
        });
        lines.collect()
    }

    pub fn alive(&self) -> Vec<&str> {
        self.objects.keys().map(String::as_str).collect()
    }

    pub fn rows(&self, table: &str) -> usize {
        self.state.stats().rows[table]
    }

    /// The tables that are not empty.
    pub fn tables_in_use(&self) -> Vec<&'static str> {
        let tables = self.state.stats().rows.into_iter();
        tables
            .filter_map(|(name, rows)| (rows > 0).then_some(name))
            .collect()
    }

    /// The message with which a request is refused, having checked that it wrote nothing.
    pub fn refusal<T: std::fmt::Debug>(
        &self,
        request: impl FnOnce(&mut Transaction<'_>, &StackId) -> Result<T, Error>,
    ) -> String {
        let before = self.state.snapshot().revision();
        let mut tx = self.state.begin().unwrap();
        let error = request(&mut tx, &self.stack).unwrap_err();
        assert_eq!(tx.commit().unwrap(), before);
        error.to_string()
    }
}
