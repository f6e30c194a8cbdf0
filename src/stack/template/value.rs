//! Work on JSON values that is safe at any depth.

use std::borrow::Cow;
use std::fmt;

use serde::{Serialize, Serializer, ser};
use serde_json::Value;

use super::TemplateFault;

/// No value nests deeper, whatever the limits say. That bounds every recursion over values, and
/// leaves room for the row around one within the 256 levels that an encoded row may have.
pub(in crate::stack) const MAX_DEPTH: usize = 200;

/// What the smallest map with an entry takes, since a B-tree's node has room for eleven.
pub(super) const MAP_BYTES: usize = 11 * size_of::<(String, Value)>();

/// A value from outside. One that is too deep to clone, compare or drop safely is taken apart
/// at once, and refused when it is used.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::stack) struct Shallow(Option<Value>);

impl Shallow {
    pub(in crate::stack) fn new(value: Value) -> Self {
        Self(within(value, MAX_DEPTH))
    }

    /// [`Shallow::within`], by value.
    pub(in crate::stack) fn into_within(self, depth: usize) -> Option<Value> {
        within(self.0?, depth)
    }

    /// The value, unless it nests deeper than `depth`.
    pub(in crate::stack) fn within(&self, depth: usize) -> Option<&Value> {
        self.0
            .as_ref()
            .filter(|value| Size::of(value).depth <= depth)
    }
}

impl Serialize for Shallow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let too_deep = || ser::Error::custom(TemplateFault::TooDeep { limit: MAX_DEPTH });
        self.0.as_ref().ok_or_else(too_deep)?.serialize(serializer)
    }
}

impl fmt::Debug for Shallow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Gives the value back if it nests at most `depth` deep, or else drops it without recursion.
pub(super) fn within(value: Value, depth: usize) -> Option<Value> {
    if Size::of(&value).depth <= depth {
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

/// How deep a value nests (0 for a scalar), and roughly how much memory it takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) depth: usize,
    pub(super) bytes: usize,
}

impl Size {
    pub(super) fn of(value: &Value) -> Self {
        let mut size = Self::default();
        walk(value, |value, level| {
            let (nests, bytes) = match value {
                Value::Array(_) => (1, 0),
                Value::Object(map) => (1, MAP_BYTES + map.keys().map(String::len).sum::<usize>()),
                Value::String(text) => (0, text.len()),
                _ => (0, 0),
            };
            size.depth = size.depth.max(level + nests);
            size.bytes = size.bytes.saturating_add(size_of::<Value>() + bytes);
        });
        size
    }
}

/// Shows `visit` the text of every string and number in a value.
pub(super) fn leaves(value: &Value, mut visit: impl FnMut(&str)) {
    walk(value, |value, _| {
        if let Some(text) = text(value).filter(|_| !value.is_boolean()) {
            visit(&text);
        }
    });
}

fn walk<'a>(root: &'a Value, mut visit: impl FnMut(&'a Value, usize)) {
    let mut pending = Vec::new();
    let mut next = Some((root, 0));
    while let Some((value, level)) = next {
        visit(value, level);
        match value {
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, level + 1))),
            Value::Object(map) => pending.extend(map.values().map(|item| (item, level + 1))),
            _ => {}
        }
        next = pending.pop();
    }
}

/// A string, number or boolean as text.
pub(super) fn text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        Value::Bool(flag) => Some(flag.to_string().into()),
        _ => None,
    }
}

/// Follows map keys and list indexes. A negative index counts from the end, as in Heat.
pub(super) fn select<'a>(value: &'a Value, path: &[Value]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| {
        let step = text(step)?;
        match value {
            Value::Object(entries) => entries.get(&*step),
            Value::Array(items) => match step.parse::<isize>().ok()? {
                back @ ..0 => items.get(items.len().checked_add_signed(back)?),
                index => items.get(index.unsigned_abs()),
            },
            _ => None,
        }
    })
}

/// Equality as conditions and constraints see it: 3 is 3.0, but not "3".
pub(super) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let matched = |(key, a)| b.get::<String>(key).is_some_and(|b| same(a, b));
            a.len() == b.len() && a.iter().all(matched)
        }
        _ => a == b,
    }
}
