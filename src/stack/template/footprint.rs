//! What each part of a template costs in memory, from the document through to the journal.
//!
//! These count every copy that can be alive at once: the template's own, the stored rows', and
//! the two that a change set takes while it is encoded. `tests/footprint.rs` holds them against an
//! allocator.

use super::TemplateFault;
use crate::stack::data::{Data, MAP_BYTES, MAX_DEPTH, TEXT_BYTES};
use crate::yaml::{Node, ReadFault, Reading};

/// Any value, besides what it holds.
pub(crate) const VALUE: usize = 112;

/// A map, besides its keys and values.
pub(crate) const MAP: usize = MAP_BYTES + 64;

/// A reference to a resource, which is in indexes too.
pub(crate) const DEPENDENCY: usize = 512;

/// The rows of a root resource or of a group's member, besides its values.
pub(crate) const RESOURCE: usize = 2048;

/// A string or a key.
pub(crate) fn text(bytes: usize) -> usize {
    bytes.saturating_mul(5).saturating_add(2 * TEXT_BYTES)
}

/// A name, a type or a description, which records and actions repeat.
pub(crate) fn label(text: &str) -> usize {
    text.len().saturating_mul(14)
}

/// A value that something else holds too, so that its large parts cost nothing more.
pub(crate) fn shared(value: &Data) -> usize {
    VALUE + value.weight().saturating_mul(5)
}

/// A node of a document, besides the nodes in it.
pub(crate) fn of_node(node: &Node) -> usize {
    match node {
        Node::Text(string) => VALUE + text(string.len()),
        Node::Map(_) => VALUE + MAP,
        _ => VALUE,
    }
}

pub(crate) struct Exhausted {
    pub(crate) limit: usize,
}

impl From<Exhausted> for TemplateFault {
    fn from(Exhausted { limit }: Exhausted) -> Self {
        Self::TooMuchMemory { limit }
    }
}

/// Counts a tree of templates, and the work of its functions, against [`StackLimits::template_bytes`](crate::StackLimits::template_bytes).
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub(crate) spent: usize,
    limit: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { spent: 0, limit }
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit {
            return Err(Exhausted { limit: self.limit });
        }
        Ok(())
    }

    pub(crate) fn exhausted(&self) -> Exhausted {
        Exhausted { limit: self.limit }
    }

    /// Lets `work` spend at most `most` of what is left.
    pub(crate) fn at_most<T>(
        &mut self,
        most: usize,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Exhausted> {
        let mut own = Self::new(most.min(self.limit.saturating_sub(self.spent)));
        let result = work(&mut own);
        self.spend(own.spent.min(own.limit.saturating_add(1)))?;
        Ok(result)
    }

    /// Pays for reading, which takes only time.
    pub(crate) fn scan(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.spend(bytes / 2)
    }

    /// The value that a text spells, if it is JSON.
    pub(crate) fn read_json(&mut self, json: &str) -> Result<Option<Data>, Exhausted> {
        Ok(self.parse_json(json)?.as_ref().and_then(Data::from_node))
    }

    pub(crate) fn parse_json(&mut self, json: &str) -> Result<Option<Node>, Exhausted> {
        let left = self.limit.saturating_sub(self.spent);
        let mut reading = Reading::new(MAX_DEPTH, left, of_node).for_data();
        let node = reading.json(json);
        self.spend(left - reading.bytes_left)?;
        match node {
            Err(error) if matches!(error.fault, ReadFault::TooLarge) => {
                Err(Exhausted { limit: self.limit })
            }
            node => Ok(node.ok()),
        }
    }

    pub(crate) fn spend_on(&mut self, value: &serde_json::Value) -> Result<(), Exhausted> {
        use serde_json::Value;
        match value {
            Value::String(string) => self.spend(VALUE + text(string.len())),
            Value::Array(items) => {
                self.spend(VALUE)?;
                items.iter().try_for_each(|item| self.spend_on(item))
            }
            Value::Object(entries) => {
                self.spend(VALUE + MAP)?;
                entries.iter().try_for_each(|(key, value)| {
                    self.spend(text(key.len()))?;
                    self.spend_on(value)
                })
            }
            _ => self.spend(VALUE),
        }
    }
}
