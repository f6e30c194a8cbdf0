//! One option: its type, its declaration and its values.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use smol_str::SmolStr;

use crate::fleet::machine::boolean;
use crate::text::worded_enum;

worded_enum! {
    /// What an option takes.
    #[non_exhaustive]
    #[derive(Default)]
    OptionType, "option type" {
        /// Any text.
        #[default]
        String = "string",
        /// A 64-bit integer.
        Int = "int",
        /// A finite number.
        Float = "float",
        /// True or false.
        Boolean = "boolean",
        /// A reference to a secret that is kept elsewhere: a `secret:` URI, or empty text.
        Secret = "secret",
    }
}

impl OptionType {
    /// A value that a caller gives, as this type. Text is read as from a command line.
    pub(in crate::fleet) fn accept(self, value: &OptionValue) -> Option<OptionValue> {
        match (self, value) {
            (Self::Float, OptionValue::Text(text)) => {
                self.coerce(&text.parse::<f64>().ok()?.into())
            }
            _ => self.coerce(value),
        }
    }

    /// A default or a stored value, as this type.
    pub(super) fn coerce(self, value: &OptionValue) -> Option<OptionValue> {
        use OptionValue::{Boolean, Float, Int, Text};
        match (self, value) {
            (Self::String, Text(_)) | (Self::Int, Int(_)) | (Self::Boolean, Boolean(_)) => {
                Some(value.clone())
            }
            (Self::Int, Text(text)) => text.parse().ok().map(Int),
            (Self::Float, Float(number)) => number.is_finite().then_some(Float(*number)),
            (Self::Float, Int(number)) => Some(Float(*number as f64)),
            (Self::Boolean, Text(text)) => boolean(text).map(Boolean),
            (Self::Secret, Text(text)) => {
                let is_uri = text
                    .strip_prefix("secret:")
                    .is_some_and(|id| !id.is_empty());
                (is_uri || text.is_empty()).then(|| value.clone())
            }
            _ => None,
        }
    }

    pub(in crate::fleet) fn described(self) -> &'static str {
        match self {
            Self::String => "a string (in YAML, quote a word such as yes or true)",
            Self::Int => "a whole number of 64 bits",
            Self::Float => "a finite number (as a default, without quotes)",
            Self::Boolean => "true or false",
            Self::Secret => "empty, or a URI that starts with \"secret:\"",
        }
    }
}

/// What a charm declares of one option.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct OptionSpec {
    #[serde(rename = "type", default)]
    kind: OptionType,
    #[serde(default)]
    description: String,
    #[serde(default)]
    pub(super) default: Option<OptionValue>,
}

impl OptionSpec {
    /// An option that is unset until somebody sets it.
    pub fn new(kind: OptionType) -> Self {
        Self {
            kind,
            description: String::new(),
            default: None,
        }
    }

    /// Gives it a default, which must fit its type.
    pub fn with_default(mut self, value: impl Into<OptionValue>) -> Self {
        let value = value.into();
        self.default = Some(self.kind.coerce(&value).unwrap_or(value));
        self
    }

    /// Says what it is for.
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// What it takes.
    #[must_use]
    pub fn kind(&self) -> OptionType {
        self.kind
    }

    /// Its value while it is not set.
    #[must_use]
    pub fn default(&self) -> Option<&OptionValue> {
        self.default.as_ref()
    }

    /// What it is for, which may be empty.
    #[must_use]
    pub fn description(&self) -> &str {
        &self.description
    }
}

/// The value of an option. It serializes as the plain value, and `Debug` shows only its kind.
#[derive(Clone, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum OptionValue {
    /// That of a string or a secret. Given for another type, it is read as that.
    Text(SmolStr),
    /// That of an int.
    Int(i64),
    /// That of a float.
    Float(f64),
    /// That of a boolean.
    Boolean(bool),
}

impl OptionValue {
    /// The text, if it is that.
    #[must_use]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The integer, if it is one.
    #[must_use]
    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// The float, if it is one.
    #[must_use]
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// The boolean, if it is one.
    #[must_use]
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Boolean(flag) => Some(*flag),
            _ => None,
        }
    }
}

impl PartialEq for OptionValue {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) => one == other,
            (Self::Int(one), Self::Int(other)) => one == other,
            (Self::Float(one), Self::Float(other)) => one.to_bits() == other.to_bits(),
            (Self::Boolean(one), Self::Boolean(other)) => one == other,
            _ => false,
        }
    }
}

impl Eq for OptionValue {}

impl fmt::Display for OptionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.pad(text),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Boolean(flag) => flag.fmt(f),
        }
    }
}

impl fmt::Debug for OptionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text(_) => "Text(..)",
            Self::Int(_) => "Int(..)",
            Self::Float(_) => "Float(..)",
            Self::Boolean(_) => "Boolean(..)",
        })
    }
}

macro_rules! from {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for OptionValue {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

from! {
    Text: &str, String;
    Int: i64, i32, u32, u16;
    Float: f64;
    Boolean: bool;
}

impl<'de> Deserialize<'de> for OptionValue {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Visitor)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = OptionValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number or a boolean")
    }

    fn visit_str<E>(self, text: &str) -> Result<OptionValue, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<OptionValue, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<OptionValue, E> {
        Ok(i64::try_from(number).map_or(OptionValue::Float(number as f64), OptionValue::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<OptionValue, E> {
        Ok(number.into())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<OptionValue, E> {
        Ok(flag.into())
    }

    /// This is how serde_json hands over a number if any crate has asked it for arbitrary precision.
    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<OptionValue, A::Error> {
        let entry = map.next_entry::<SmolStr, SmolStr>().ok().flatten();
        let number = entry.filter(|(key, _)| key == crate::store::JSON_NUMBER);
        let read = |(_, text): (_, SmolStr)| {
            let float = || text.parse().ok().map(OptionValue::Float);
            text.parse().ok().map(OptionValue::Int).or_else(float)
        };
        (number.and_then(read)).ok_or_else(|| de::Error::invalid_type(de::Unexpected::Map, &self))
    }
}
