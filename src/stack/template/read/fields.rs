//! The maps of a template or an environment, which may have only known keys.

use smol_str::SmolStr;

use crate::stack::template::TemplateFault;
use crate::stack::template::error::malformed;
use crate::yaml::{self, FieldFaults, Node};

pub(crate) type Fields<'a> = yaml::Fields<'a, InTemplate>;

/// Reports a field's errors as template faults.
pub(crate) struct InTemplate;

impl FieldFaults for InTemplate {
    type Fault = TemplateFault;

    fn malformed(&self, key: &'static str, expected: &'static str) -> TemplateFault {
        malformed(key, expected)
    }

    fn missing(&self, key: &'static str) -> TemplateFault {
        TemplateFault::MissingKey { key }
    }
}

impl<'a> Fields<'a> {
    /// Refuses a node that is not a map, or that has a key which is not `known`.
    pub(crate) fn new(
        node: &'a Node,
        what: &'static str,
        known: &'static [&'static str],
    ) -> Result<Self, TemplateFault> {
        let entries = node.entries().ok_or(malformed(what, "a map"))?;
        match entries
            .iter()
            .find(|(key, _)| !known.contains(&key.as_str()))
        {
            Some((key, _)) => Err(TemplateFault::UnknownKey {
                key: key.to_string(),
                known,
            }),
            None => Ok(Self::with_any_keys(node)),
        }
    }

    pub(super) fn with_any_keys(node: &'a Node) -> Self {
        let faults = InTemplate;
        Self { node, faults }
    }

    /// Reads `description`. Heat accepts any value there, so a list or a map is ignored.
    pub(crate) fn description(&self) -> String {
        let text = self.text("description").ok().flatten();
        text.unwrap_or_default().into()
    }

    /// Like `entries`, but an empty text also reads as an empty map, as it does in Heat.
    pub(crate) fn map(&self, key: &'static str) -> Result<&'a [(SmolStr, Node)], TemplateFault> {
        match self.get(key) {
            Some(Node::Text(text)) if text.is_empty() => Ok(&[]),
            _ => self.entries(key),
        }
    }
}
