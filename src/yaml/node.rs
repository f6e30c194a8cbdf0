//! One value of a document.

use std::sync::Arc;

use serde_json::Value;
use smol_str::{SmolStr, ToSmolStr};

use crate::store::JsonNumber;

/// An alias shares its anchor's node.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Node {
    #[default]
    Null,
    Bool(bool),
    /// With the text that was written, if the number would not give that back.
    Number(Number, Option<Arc<String>>),
    Text(SmolStr),
    List(Arc<[Node]>),
    /// In the order that was written, with no key repeated.
    Map(Arc<[(SmolStr, Node)]>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Number {
    Unsigned(u64),
    Negative(i64),
    /// YAML can write one that is not finite.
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

/// As Python prints it: `1.0`, `1e+16`, `1e-05`.
pub(crate) fn float_text(number: f64) -> String {
    // Rust's `Debug` has the same digits, and turns to an exponent at the same sizes.
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e') {
        None => text,
        Some((digits, exponent)) => {
            format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
        }
    }
}

impl Node {
    /// One past 64 bits is most likely an id, and only text keeps all of its digits.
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

    /// A string, number or boolean as the key that it would be.
    pub(crate) fn text(&self) -> Option<SmolStr> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Number(number, _) => Some(number.text()),
            Self::Bool(flag) => Some(flag.to_smolstr()),
            _ => None,
        }
    }

    /// For where text is wanted: a number, or each in a list, is the text that was written.
    pub(crate) fn as_written(&self) -> Self {
        match self {
            Self::Number(_, Some(written)) => Self::Text(written.as_str().into()),
            Self::List(items) => Self::List(items.iter().map(Self::as_written).collect()),
            other => other.clone(),
        }
    }

    /// Unless it has a number that is not finite.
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

    /// Whether they say the same, in whatever order and spelling.
    pub(super) fn means(&self, other: &Self) -> bool {
        self == other
            || self
                .to_json()
                .is_some_and(|own| Some(own) == other.to_json())
    }
}

/// The value must be shallow enough to walk by recursion.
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
