//! Taking the keys of one map of a document, one by one.

use serde_json::{Map, Value};

use crate::stack::template::TemplateFault;
use crate::stack::template::declare::text;
use crate::stack::template::error::malformed;

/// A map that has only known keys. Null reads as absent.
pub(crate) struct Fields(pub(super) Map<String, Value>);

impl Fields {
    pub(crate) fn new(
        value: Value,
        what: &'static str,
        known: &'static [&'static str],
    ) -> Result<Self, TemplateFault> {
        let Value::Object(entries) = value else {
            return Err(malformed(what, "a map"));
        };
        match entries.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(TemplateFault::UnknownKey {
                key: key.clone(),
                known,
            }),
            None => Ok(Self(entries)),
        }
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<Value> {
        self.0.remove(key).filter(|value| !value.is_null())
    }

    /// The key's value as `convert` reads it, which must be `expected`.
    pub(crate) fn read<T>(
        &mut self,
        key: &'static str,
        expected: &'static str,
        convert: impl FnOnce(Value) -> Option<T>,
    ) -> Result<Option<T>, TemplateFault> {
        let read = |value| convert(value).ok_or(malformed(key, expected));
        self.take(key).map(read).transpose()
    }

    pub(crate) fn text(&mut self, key: &'static str) -> Result<Option<String>, TemplateFault> {
        self.read(key, "a string", |value| Some(text(&value)?.into_owned()))
    }

    pub(crate) fn required_text(&mut self, key: &'static str) -> Result<String, TemplateFault> {
        self.text(key)?.ok_or(TemplateFault::MissingKey { key })
    }

    pub(crate) fn list(&mut self, key: &'static str) -> Result<Option<Vec<Value>>, TemplateFault> {
        self.read(key, "a list", |value| match value {
            Value::Array(items) => Some(items),
            _ => None,
        })
    }

    pub(crate) fn map(&mut self, key: &'static str) -> Result<Map<String, Value>, TemplateFault> {
        match self.take(key) {
            Some(Value::Object(entries)) => Ok(entries),
            Some(_) => Err(malformed(key, "a map")),
            None => Ok(Map::new()),
        }
    }
}
