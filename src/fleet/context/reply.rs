//! What a hook tool gives back.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The answer to a [`Tool`](super::Tool), in the shape that Juju gives it. The answer to a write is
/// null.
///
/// A reply serializes as its value, secrets included. `Debug` does not show the value.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reply(pub(super) Value);

/// How a command line asks for its [`Reply`] to be printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// For a shell: text as it is, `True` or `False`, a line for each item of a list or a map, and
    /// nothing for null.
    #[default]
    Plain,
    /// JSON, which is also valid YAML.
    Json,
}

impl Reply {
    /// The value.
    #[must_use]
    pub fn value(&self) -> &Value {
        &self.0
    }

    /// The text that the tool should print on its standard output.
    #[must_use]
    pub fn printed(&self, format: Format) -> String {
        let line = |value: &Value| match value {
            Value::Null => String::new(),
            Value::Bool(true) => "True\n".into(),
            Value::Bool(false) => "False\n".into(),
            Value::String(text) => format!("{text}\n"),
            other => format!("{other}\n"),
        };
        match (format, &self.0) {
            (Format::Json, value) => format!("{value}\n"),
            (Format::Plain, Value::Array(items)) => items.iter().map(line).collect(),
            (Format::Plain, Value::Object(entries)) if !entries.is_empty() => {
                let is_bare = |key: &str| {
                    key.starts_with(|c: char| c.is_ascii_alphabetic())
                        && key
                            .chars()
                            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                };
                let entry = |(key, value): (&String, _)| match is_bare(key) {
                    true => format!("{key}: {value}\n"),
                    false => format!("{}: {value}\n", Value::from(key.as_str())),
                };
                entries.iter().map(entry).collect()
            }
            (Format::Plain, value) => line(value),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply(..)")
    }
}

/// Returns all the values as a map or, given a key, only that key's value.
pub(super) fn texts<'a>(
    values: impl Iterator<Item = (&'a str, &'a str)>,
    key: Option<&str>,
) -> Value {
    match key {
        Some(key) => values
            .filter(|(own, _)| *own == key)
            .map(|(_, value)| value)
            .next()
            .into(),
        None => values.collect(),
    }
}
