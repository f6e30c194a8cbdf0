//! Faults that were reported against 0.2.0, each as a short sequence with the right result.

mod adoptions;
mod deletes;
mod previews;
mod removals;
mod retain;
mod rolling;
mod secrets;

use serde_json::{Value, json};

/// A group's definition, with any further properties or keys.
pub fn group_of(count: impl Into<Value>, member: Value, more: Value) -> Value {
    let mut group =
        json!({"type": "OS::Heat::ResourceGroup", "count": count.into(), "resource_def": member});
    (group.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    group
}

pub fn thing() -> Value {
    json!({"type": "Thing"})
}

/// The properties of a group that removes these members.
pub fn removing(entries: Value) -> Value {
    json!({"removal_policies": [{"resource_list": entries}]})
}
