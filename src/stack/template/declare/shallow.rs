//! Operations on JSON values that cannot overflow the stack, however deep the value is.

use std::fmt;

use serde::{Serialize, Serializer, ser};
use serde_json::Value;

use crate::stack::data::{Data, MAX_DEPTH, json_number};
use crate::stack::template::TemplateFault;

/// A JSON value from the host. If it is too deep to clone, compare or drop safely, it is discarded
/// at once, and using the wrapper reports an error.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Shallow(Option<Value>);

impl Shallow {
    pub(crate) fn new(value: Value) -> Self {
        Self(limit_depth(value, MAX_DEPTH))
    }

    /// Converts the value to [`Data`], unless it nests deeper than `depth`.
    pub(crate) fn to_data(&self, depth: usize) -> Option<Data> {
        self.within(depth).map(Data::from_json)
    }

    /// The value, unless it nests deeper than `depth`.
    pub(crate) fn within(&self, depth: usize) -> Option<&Value> {
        self.0.as_ref().filter(|value| depth_of(value) <= depth)
    }

    pub(crate) fn whole(&self) -> Result<&Value, TemplateFault> {
        (self.0.as_ref()).ok_or(TemplateFault::TooDeep { limit: MAX_DEPTH })
    }
}

impl Serialize for Shallow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.whole().map_err(ser::Error::custom)?).serialize(serializer)
    }
}

impl fmt::Debug for Shallow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Returns the value if it nests at most `depth` deep. Otherwise drops it without recursion.
///
/// Every value from the host passes through here. The result is normalized, so it is the same
/// whether or not another crate enables serde_json's `preserve_order` or `arbitrary_precision`.
pub(crate) fn limit_depth(mut value: Value, depth: usize) -> Option<Value> {
    if depth_of(&value) <= depth {
        normalize(&mut value);
        return Some(value);
    }
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(entries) => pending.extend(entries.into_values()),
            _ => {}
        }
    }
    None
}

fn normalize(value: &mut Value) {
    match value {
        Value::Number(number) if number.as_u64().is_none() => {
            *value = json_number(&number.to_string())
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Object(entries) => {
            entries.sort_keys();
            entries.values_mut().for_each(normalize);
        }
        _ => {}
    }
}

/// How deep a value nests: 0 for a scalar.
pub(crate) fn depth_of(root: &Value) -> usize {
    let (mut deepest, mut pending) = (0, Vec::new());
    let mut next = Some((root, 0));
    while let Some((value, level)) = next {
        match value {
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, level + 1))),
            Value::Object(map) => pending.extend(map.values().map(|item| (item, level + 1))),
            _ => {}
        }
        deepest = deepest.max(level + usize::from(value.is_array() || value.is_object()));
        next = pending.pop();
    }
    deepest
}
