//! Typed access to the fields of one map in a document.

use smol_str::SmolStr;

use super::Node;

/// Builds the errors for a map's fields, in the terms of one kind of document.
pub(crate) trait FieldFaults {
    type Fault;

    fn malformed(&self, key: &'static str, expected: &'static str) -> Self::Fault;
    fn missing(&self, key: &'static str) -> Self::Fault;
}

/// A map whose values are read by key. A key whose value is null counts as absent.
pub(crate) struct Fields<'a, F> {
    pub(crate) node: &'a Node,
    pub(crate) faults: F,
}

impl<'a, F: FieldFaults> Fields<'a, F> {
    pub(crate) fn get(&self, key: &str) -> Option<&'a Node> {
        self.node.get(key).filter(|node| !node.is_null())
    }

    /// Reads a field with `convert`. If that fails, the error says that the field must be
    /// `expected`.
    pub(crate) fn read<T>(
        &self,
        key: &'static str,
        expected: &'static str,
        convert: impl FnOnce(&'a Node) -> Option<T>,
    ) -> Result<Option<T>, F::Fault> {
        let read = |node| convert(node).ok_or_else(|| self.faults.malformed(key, expected));
        self.get(key).map(read).transpose()
    }

    /// Reads a scalar as text. A number keeps the spelling that it was written with.
    pub(crate) fn text(&self, key: &'static str) -> Result<Option<SmolStr>, F::Fault> {
        self.read(key, "a string", Node::written_text)
    }

    pub(crate) fn required_text(&self, key: &'static str) -> Result<SmolStr, F::Fault> {
        self.text(key)?.ok_or_else(|| self.faults.missing(key))
    }

    /// Reads the entries of a map, of which an absent field has none. An empty list counts as an
    /// empty map, because tools write an empty section with either kind of brackets.
    pub(crate) fn entries(&self, key: &'static str) -> Result<&'a [(SmolStr, Node)], F::Fault> {
        let entries = |node: &'a Node| match node {
            Node::List(items) if items.is_empty() => Some(&[][..]),
            _ => node.entries(),
        };
        Ok(self.read(key, "a map", entries)?.unwrap_or_default())
    }
}
