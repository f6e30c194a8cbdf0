//! A cloud that does as it is told, and knows what uses what.
//!
//! An object with a `key` is named after that, so a create under any name finds it. A change to
//! `fixed` or `key` needs replacement, with the old object deleted first if it is `unique`. The
//! attribute `out` is the property `v`, and `relay` is `link`.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::{Action, ActionKind, Outcome};
use serde_json::{Map, Value};

#[derive(Debug, Default)]
pub struct Object {
    pub properties: Map<String, Value>,
    /// The objects whose ids it has been given, and may be using.
    pub uses: BTreeSet<String>,
}

#[derive(Default)]
pub struct Cloud {
    pub objects: BTreeMap<String, Object>,
}

/// The object that an action is about, or is to make.
pub fn object_of(action: &Action) -> Option<String> {
    if action.kind() != ActionKind::Create {
        return action.physical_id().map(String::from);
    }
    Some(match action.properties()["key"].as_u64() {
        Some(key) => format!("key-{key}-{}", action.resource_type()),
        None => format!("{}-{}", action.name(), action.resource()),
    })
}

pub fn is_keyed(id: &str) -> bool {
    id.starts_with("key-")
}

pub fn uses(action: &Action) -> impl Iterator<Item = String> {
    let id = |key| Some(action.properties().get(key)?.as_str()?.to_owned());
    ["link", "fixed"].into_iter().filter_map(id)
}

impl Cloud {
    pub fn perform(&mut self, action: &Action) -> Outcome {
        let id = object_of(action).unwrap_or_default();
        let object = self.objects.get(&id);
        let differs = |key: &&str| object.unwrap().properties[*key] != action.properties()[*key];
        let outcome = match action.kind() {
            ActionKind::Delete => {
                self.objects.remove(&id);
                return Outcome::deleted();
            }
            ActionKind::Update | ActionKind::Check if object.is_none() => {
                return Outcome::missing();
            }
            ActionKind::Update if ["fixed", "key"].iter().any(differs) => {
                return match action.properties()["unique"] == true {
                    true => Outcome::delete_first(),
                    false => Outcome::needs_replacement(),
                };
            }
            ActionKind::Create => Outcome::created(self.apply(action)),
            ActionKind::Update => Outcome::updated().physical_id(self.apply(action)),
            ActionKind::Check => Outcome::checked(),
        };
        let properties = &self.objects[&id].properties;
        (outcome.attribute("out", properties["v"].clone()))
            .attribute("relay", properties["link"].clone())
    }

    /// Fails an action, perhaps after doing `half` of it.
    pub fn fail(&mut self, action: &Action, half: bool) -> Outcome {
        let failed = Outcome::failed("the cloud said no");
        let id = object_of(action).unwrap_or_default();
        match (action.kind(), self.objects.get_mut(&id)) {
            (ActionKind::Create, None) if half => failed.physical_id(self.apply(action)),
            // It ran into an object that has its name.
            (ActionKind::Create, Some(_)) if half => failed.physical_id(id),
            (ActionKind::Update, Some(object)) if half => {
                object.uses.extend(uses(action));
                object.properties.insert("v".into(), 7.into());
                failed
            }
            _ => failed,
        }
    }

    fn apply(&mut self, action: &Action) -> String {
        let (id, properties) = (object_of(action).unwrap(), action.properties().clone());
        let uses = uses(action).collect();
        self.objects.insert(id.clone(), Object { properties, uses });
        id
    }
}
