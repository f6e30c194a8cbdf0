//! Typed access to the fields of one map in a document.

use smol_str::SmolStr;

use crate::stack::template::TemplateFault;
use crate::stack::template::error::malformed;
use crate::yaml::Node;

/// A map that has only known keys. Null reads as absent.
pub(crate) struct Fields<'a>(pub(super) &'a Node);

impl<'a> Fields<'a> {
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
            None => Ok(Self(node)),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a Node> {
        self.0.field(key)
    }

    /// Reads a field with `convert`. If that fails, the error says that the field must be
    /// `expected`.
    pub(crate) fn read<T>(
        &self,
        key: &'static str,
        expected: &'static str,
        convert: impl FnOnce(&'a Node) -> Option<T>,
    ) -> Result<Option<T>, TemplateFault> {
        let read = |node| convert(node).ok_or(malformed(key, expected));
        self.get(key).map(read).transpose()
    }

    pub(crate) fn text(&self, key: &'static str) -> Result<Option<String>, TemplateFault> {
        self.read(key, "a string", |node| Some(node.written_text()?.into()))
    }

    pub(crate) fn required_text(&self, key: &'static str) -> Result<String, TemplateFault> {
        self.text(key)?.ok_or(TemplateFault::MissingKey { key })
    }

    /// Reads `description`. Heat accepts any value there, so a list or a map is ignored.
    pub(crate) fn description(&self) -> String {
        self.text("description").ok().flatten().unwrap_or_default()
    }

    /// An empty list or an empty text reads as an empty map.
    pub(crate) fn map(&self, key: &'static str) -> Result<&'a [(SmolStr, Node)], TemplateFault> {
        let entries = |node: &'a Node| match node {
            Node::Text(text) if text.is_empty() => Some(&[][..]),
            _ => node.section_entries(),
        };
        Ok(self.read(key, "a map", entries)?.unwrap_or_default())
    }
}
