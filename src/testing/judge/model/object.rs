//! The objects of a simulated cloud, and their ids.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use smol_str::SmolStr;

use crate::{Action, ActionKind, ResourceId};

/// One object in a [`Cloud`](crate::testing::Cloud).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Object {
    /// The record whose create made or last found the object. An object that was
    /// [added](crate::testing::Cloud::add) has none.
    pub record: Option<ResourceId>,
    /// The properties of the last create or update.
    pub properties: Map<String, Value>,
    /// The objects whose ids this object has been given, and which it may be using.
    pub uses: BTreeSet<String>,
    pub(crate) resource_type: SmolStr,
}

/// Physical ids, or members' names.
pub(crate) type Ids = BTreeSet<SmolStr>;

/// The objects that exist, by physical id.
pub(crate) type Objects = BTreeMap<String, Object>;

impl Object {
    /// Whether an action's properties differ in one that cannot be updated. A null counts as left
    /// out.
    pub(crate) fn needs_replacement(&self, action: &Action) -> bool {
        ["fixed", "key"].into_iter().any(|key| {
            let [old, new] = [&self.properties, action.properties()]
                .map(|properties| properties.get(key).unwrap_or(&Value::Null));
            old != new
        })
    }

    /// Whether a delete is aimed at this object. If the create was never answered, the delete has
    /// no physical id, and the record identifies the object.
    pub(crate) fn is_deleted_by(&self, id: &str, delete: &Action) -> bool {
        match delete.physical_id() {
            Some(named) => named == id,
            None => self.record == Some(*delete.resource()),
        }
    }
}

/// The prefix of an id that comes from a `key`. No other id starts this way, because a resource's
/// name cannot contain a slash.
const KEYED: &str = "key/";

pub(crate) fn object_of(action: &Action) -> Option<String> {
    if action.kind() != ActionKind::Create {
        return action.physical_id().map(String::from);
    }
    let (properties, record) = (action.properties(), action.resource().to_string());
    if let Some(key) = properties.get("key").and_then(Value::as_u64) {
        return Some(format!("{KEYED}{key}-{}", action.resource_type()));
    }
    if properties.get("numbered") == Some(&Value::Bool(true)) {
        let count = record.split(|digit: char| !digit.is_ascii_digit()).next();
        return Some(format!("47{:0>3}", count.unwrap_or_default()));
    }
    Some(format!("{}-{record}", action.name()))
}

pub(crate) fn is_keyed(id: &str) -> bool {
    id.starts_with(KEYED)
}
