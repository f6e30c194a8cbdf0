//! The cloud that stacks are made in. It does each action once, however often it is asked.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::{Action, ActionId, ActionKind, Outcome, Phase, Resource, ResourceId, View};
use serde_json::{Map, Value};

use super::blueprint::EXTERNAL;
use super::history::Fate;
use super::host::Host;
use super::line::Line;
use super::tally::Situation::*;

#[derive(Default)]
pub struct Cloud {
    pub line: Line<Action, Answer>,
    pub fates: Vec<(ActionKind, Fate)>,
    pub objects: BTreeMap<String, Object>,
    /// What was asked and answered, by idempotency key.
    done: BTreeMap<ActionId, (Action, Answer)>,
    created: BTreeSet<ResourceId>,
    /// The records that a template has asked to retain.
    pub retained: BTreeSet<ResourceId>,
}

pub struct Object {
    pub record: ResourceId,
    pub properties: Map<String, Value>,
    /// The objects whose ids it has been given as `link` or `fixed`, and may be using.
    uses: BTreeSet<String>,
}

#[derive(Clone)]
pub enum Answer {
    Outcome(Outcome),
    NeedsReplacement,
}

impl Cloud {
    pub fn turn(&mut self, host: &mut Host, pick: u8) -> Option<()> {
        let call = self.line.accept(pick)?;
        let action = call.request;
        let fated = self
            .fates
            .iter()
            .position(|(kind, _)| *kind == action.kind());
        let fate = fated.map_or(Fate::Succeeds, |at| self.fates.remove(at).1);
        let answer = match self.done.get(action.id()) {
            Some((first, answer)) => {
                assert_eq!(*first, action, "one key for two actions");
                host.seen.note(ActionRepeatedUnderItsKey);
                answer.clone()
            }
            None => {
                let answer = self.perform(host, &action, fate);
                self.done.insert(*action.id(), (action, answer.clone()));
                answer
            }
        };
        self.line.answer(call.ticket, fate, host.now(), answer);
        Some(())
    }

    fn perform(&mut self, host: &mut Host, action: &Action, fate: Fate) -> Answer {
        let failed = Outcome::failed("the cloud said no");
        let out = action.properties().get("v").cloned();
        Answer::Outcome(match (action.kind(), fate) {
            (ActionKind::Create, Fate::FailsHalfway) => failed.physical_id(self.create(action)),
            (ActionKind::Update, Fate::FailsHalfway) => {
                let object = self.object_of(action);
                object.uses.extend(uses(action));
                object.properties.insert("v".into(), "half done".into());
                failed
            }
            (_, Fate::Fails | Fate::FailsHalfway) => failed,
            (ActionKind::Create, _) => Outcome::created(self.create(action)).attribute("out", out),
            (ActionKind::Update, _) => {
                let object = self.object_of(action);
                if object.properties["fixed"] != action.properties()["fixed"] {
                    return Answer::NeedsReplacement;
                }
                object.properties = action.properties().clone();
                object.uses = uses(action).collect();
                Outcome::updated().attribute("out", out)
            }
            (ActionKind::Delete, _) => {
                // After a create that never answered, only the record's id finds the object.
                let count = self.objects.len();
                self.objects
                    .retain(|id, object| match action.physical_id() {
                        Some(physical_id) => id != physical_id,
                        None => object.record != *action.resource(),
                    });
                let was_unnamed = action.physical_id().is_none() && self.objects.len() < count;
                host.seen.note_if(was_unnamed, UnreportedObjectDeleted);
                Outcome::deleted()
            }
            (ActionKind::Check, _) if action.physical_id() != Some(EXTERNAL) => {
                let out = self.object_of(action).properties.get("v").cloned();
                Outcome::checked().attribute("out", out)
            }
            (ActionKind::Check, _) => {
                host.seen.note(ExternalObjectChecked);
                Outcome::checked().attribute("out", EXTERNAL)
            }
        })
    }

    fn create(&mut self, action: &Action) -> String {
        assert!(self.created.insert(*action.resource()), "created twice");
        let id = format!("{}-{}", action.name(), self.created.len());
        let object = Object {
            record: *action.resource(),
            properties: action.properties().clone(),
            uses: uses(action).collect(),
        };
        self.objects.insert(id.clone(), object);
        id
    }

    fn object_of(&mut self, action: &Action) -> &mut Object {
        let object = self.objects.get_mut(action.physical_id().unwrap());
        object.expect("an update of what does not exist")
    }

    /// Nothing has leaked, nothing listed is missing, and nothing in use is gone or going.
    pub fn check(&self, view: &View) {
        let deletes = || (view.actions_in_flight()).filter(|a| a.kind() == ActionKind::Delete);
        for (id, object) in &self.objects {
            let record = view.get::<Resource>(&object.record);
            let Some(record) = record.filter(|row| row.state() != Phase::DELETE_COMPLETE) else {
                assert!(self.retained.contains(&object.record), "{id} has leaked");
                continue;
            };
            assert!(record.physical_id().is_none_or(|listed| listed == id));
            for used in &object.uses {
                let is_going = deletes().any(|action| action.physical_id() == Some(used));
                assert!(self.objects.contains_key(used), "{id} uses {used}: gone");
                assert!(!is_going, "{id} uses {used}, which is being deleted");
            }
        }
        for record in view.rows::<Resource>() {
            let may_be_gone = record.state().operation == orchstate::Operation::Delete;
            let exists = |id| id == EXTERNAL || self.objects.contains_key(id);
            assert!(
                may_be_gone || record.physical_id().is_none_or(exists),
                "{record:?} has no object"
            );
        }
    }
}

fn uses(action: &Action) -> impl Iterator<Item = String> {
    let values = ["link", "fixed"].map(|key| action.properties()[key].as_str());
    values.into_iter().flatten().map(String::from)
}
