//! One value of a document.

use std::sync::Arc;

use serde_json::Value;
use smol_str::{SmolStr, ToSmolStr};

use crate::store::JsonNumber;

/// A parsed value. Clones are cheap, so an alias shares the node of its anchor.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Node {
    #[default]
    Null,
    Bool(bool),
    /// A number, with its original spelling if printing the number would give different text.
    Number(Number, Option<Arc<String>>),
    Text(SmolStr),
    List(Arc<[Node]>),
    /// The entries are in document order, and no key is repeated.
    Map(Arc<[(SmolStr, Node)]>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Number {
    Unsigned(u64),
    Negative(i64),
    /// A float, which may be infinite or NaN because YAML can express those.
    Float(f64),
}

impl Number {
    pub(crate) fn text(self) -> SmolStr {
        match self {
            Self::Unsigned(number) => number.to_smolstr(),
            Self::Negative(number) => number.to_smolstr(),
            Self::Float(number) => float_text(number).into(),
        }
    }
}

/// Formats a float as Python does: `1.0`, `1e+16`, `1e-05`.
pub(crate) fn float_text(number: f64) -> String {
    // Rust's `Debug` prints the same digits, and switches to an exponent at the same sizes.
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e') {
        None => text,
        Some((digits, exponent)) => {
            format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
        }
    }
}

impl Node {
    /// Makes an integer node. An integer that needs more than 64 bits becomes text, because it is
    /// most likely an id and only text keeps all its digits.
    pub(super) fn integer(number: i128) -> Self {
        let small = (u64::try_from(number).map(Number::Unsigned))
            .or_else(|_| i64::try_from(number).map(Number::Negative));
        small.map_or_else(
            |_| Self::Text(number.to_smolstr()),
            |number| Self::Number(number, None),
        )
    }

    pub(super) fn from_json_number(text: &str) -> Self {
        match JsonNumber::parse(text) {
            Some(JsonNumber::Unsigned(number)) => Self::Number(Number::Unsigned(number), None),
            Some(JsonNumber::Negative(number)) => Self::Number(Number::Negative(number), None),
            Some(JsonNumber::Float(number)) => Self::Number(Number::Float(number), None),
            None => Self::Text(text.into()),
        }
    }

    pub(crate) fn map<K: Into<SmolStr>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Map((entries.into_iter().map(|(key, node)| (key.into(), node))).collect())
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn items(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> Option<&[(SmolStr, Self)]> {
        match self {
            Self::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let found = self.entries()?.iter().find(|(own, _)| own == key);
        found.map(|(_, node)| node)
    }

    /// Like [`text`](Self::text), but a number keeps the spelling that it was written with.
    pub(crate) fn written_text(&self) -> Option<SmolStr> {
        match self {
            Self::Number(_, Some(written)) => Some(written.as_str().into()),
            _ => self.text(),
        }
    }

    /// Converts a string, number or boolean to text, as when it is used as a key.
    pub(crate) fn text(&self) -> Option<SmolStr> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Number(number, _) => Some(number.text()),
            Self::Bool(flag) => Some(flag.to_smolstr()),
            _ => None,
        }
    }

    /// Replaces a number that has its own spelling, such as `1.10`, with that text. In a list, it
    /// does so for each item. Use this where text is expected.
    pub(crate) fn as_written(&self) -> Self {
        match self {
            Self::Number(_, Some(written)) => Self::Text(written.as_str().into()),
            Self::List(items) => Self::List(items.iter().map(Self::as_written).collect()),
            other => other.clone(),
        }
    }

    /// Converts the node to JSON. Returns `None` if it contains a number that is not finite.
    pub(crate) fn to_json(&self) -> Option<Value> {
        Some(match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Number(Number::Unsigned(number), _) => (*number).into(),
            Self::Number(Number::Negative(number), _) => (*number).into(),
            Self::Number(Number::Float(number), _) => serde_json::Number::from_f64(*number)?.into(),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect::<Option<_>>()?,
            Self::Map(entries) => {
                let entry =
                    |(key, node): &(SmolStr, Self)| Some((key.to_string(), node.to_json()?));
                let mut map: serde_json::Map<_, _> =
                    entries.iter().map(entry).collect::<Option<_>>()?;
                map.sort_keys();
                map.into()
            }
        })
    }

    /// Whether two nodes are equal, ignoring the order of keys and the spelling of numbers.
    pub(super) fn is_equivalent(&self, other: &Self) -> bool {
        self == other
            || self
                .to_json()
                .is_some_and(|own| Some(own) == other.to_json())
    }
}

/// The conversion is recursive, so the caller must have bounded the value's depth.
impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => Self::from_json_number(&number.to_smolstr()),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => items.iter().map(Self::from).collect(),
            Value::Object(map) => Self::map(map.iter().map(|(key, item)| (key, item.into()))),
        }
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl FromIterator<Node> for Node {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}
