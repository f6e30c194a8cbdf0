//! The types of parameters, and converting a value to one.

use std::borrow::Cow;

use serde_json::{Number, Value};

use crate::text::worded_enum;

worded_enum! {
    /// The type of a parameter. It prints as HOT spells it.
    #[non_exhaustive]
    ParameterType, "parameter type" {
        /// Text. A number or a boolean becomes its text.
        String = "string",
        /// An integer or a finite float, or text that spells one.
        Number = "number",
        /// A boolean, or one of `t`, `true`, `on`, `y`, `yes` and `1` or their opposites, in any case.
        Boolean = "boolean",
        /// A list of strings. Text is split at every comma, and not trimmed.
        CommaDelimitedList = "comma_delimited_list",
        /// Any value. Text, unless empty, is parsed as JSON.
        Json = "json",
    }
}

impl ParameterType {
    pub(crate) fn convert(self, value: &Value) -> Option<Value> {
        match (self, value) {
            (Self::String, _) => text(value).map(Value::from),
            (Self::Number, _) => number(value).map(Value::Number),
            (Self::Boolean, _) => boolean(value).map(Value::Bool),
            (Self::CommaDelimitedList, Value::Array(items)) => items.iter().map(text).collect(),
            (Self::CommaDelimitedList, _) => match &*text(value)? {
                "" => Some(Value::Array(Vec::new())),
                items => Some(items.split(',').collect()),
            },
            (Self::Json, Value::String(json)) if !json.is_empty() => {
                serde_json::from_str(json).ok()
            }
            (Self::Json, _) => Some(value.clone()),
        }
    }
}

/// A string, number or boolean as text.
pub(crate) fn text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        Value::Bool(flag) => Some(flag.to_string().into()),
        _ => None,
    }
}

pub(crate) fn number(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => match text.trim().parse::<i128>() {
            Ok(integer) => (u64::try_from(integer).map(Number::from))
                .or_else(|_| i64::try_from(integer).map(Number::from))
                .ok(),
            Err(_) => Number::from_f64(text.trim().parse().ok()?),
        },
        _ => None,
    }
}

pub(crate) fn boolean(value: &Value) -> Option<bool> {
    match &*text(value)?.trim().to_ascii_lowercase() {
        "t" | "true" | "on" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "off" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}
