//! One option: its type, its declaration and its values.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use smol_str::SmolStr;

use crate::fleet::machine::boolean;
use crate::text::worded_enum;

worded_enum! {
    /// The type of an option's values.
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
    /// Converts a caller's value to this type. Text is parsed as it would be on a command line.
    pub(in crate::fleet) fn accept(self, value: &OptionValue) -> Option<OptionValue> {
        match (self, value) {
            (Self::Float, OptionValue::Text(text)) => {
                self.coerce(&text.parse::<f64>().ok()?.into())
            }
            _ => self.coerce(value),
        }
    }

    /// Converts a default or a stored value to this type. Unlike `accept`, this does not parse text
    /// as a float.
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

/// A charm's declaration of one option.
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
    /// Declares an option of this type, without a default.
    pub fn new(kind: OptionType) -> Self {
        Self {
            kind,
            description: String::new(),
            default: None,
        }
    }

    /// Sets the default, which must fit the option's type.
    pub fn with_default(mut self, value: impl Into<OptionValue>) -> Self {
        let value = value.into();
        self.default = Some(self.kind.coerce(&value).unwrap_or(value));
        self
    }

    /// Sets the description.
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// The option's type.
    #[must_use]
    pub fn kind(&self) -> OptionType {
        self.kind
    }

    /// The value that the option has while it is not set.
    #[must_use]
    pub fn default(&self) -> Option<&OptionValue> {
        self.default.as_ref()
    }

    /// The option's description, which may be empty.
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
    /// The value of a string or a secret option. Text that is given for an option of another type
    /// is parsed as that type.
    Text(SmolStr),
    /// The value of an int option.
    Int(i64),
    /// The value of a float option.
    Float(f64),
    /// The value of a boolean option.
    Boolean(bool),
}

impl OptionValue {
    /// The text, if the value is text.
    #[must_use]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The integer, if the value is an integer.
    #[must_use]
    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// The float, if the value is a float.
    #[must_use]
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// The boolean, if the value is a boolean.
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

    /// serde_json passes a number as a map if any crate enables its `arbitrary_precision` feature.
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
