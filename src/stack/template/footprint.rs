//! Estimates of the memory that each part of a template needs, from parsing through to the journal.
//!
//! The estimates count every copy that can exist at once: one in the template, one in the stored
//! rows, and two while a change set is encoded. `tests/footprint.rs` checks them against a counting
//! allocator.

use super::TemplateFault;
use crate::stack::data::{Data, MAP_BYTES, MAX_DEPTH, TEXT_BYTES};
use crate::yaml::{DocumentReader, Node, ReadFault};

/// The cost of any value, excluding its contents.
pub(crate) const VALUE: usize = 112;

/// The extra cost of a map, excluding its keys and values.
pub(crate) const MAP: usize = MAP_BYTES + 64;

/// The cost of a reference to a resource, including its index entries.
pub(crate) const DEPENDENCY: usize = 512;

/// The cost of the rows of a root resource or a group member, excluding its values.
pub(crate) const RESOURCE: usize = 2048;

/// The cost of a string or a key of this length.
pub(crate) fn text(bytes: usize) -> usize {
    bytes.saturating_mul(5).saturating_add(2 * TEXT_BYTES)
}

/// The cost of a name, a type or a description, which records and actions also copy.
pub(crate) fn label(text: &str) -> usize {
    text.len().saturating_mul(14)
}

/// The cost of one more reference to an existing value. Its large parts are shared, and so are not
/// counted again.
pub(crate) fn shared(value: &Data) -> usize {
    VALUE + value.weight().saturating_mul(5)
}

/// The cost of a document's node, excluding its children.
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

/// Tracks the memory of a tree of templates and the work of its functions against
/// [`StackLimits::template_bytes`](crate::StackLimits::template_bytes).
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

    /// Runs `work` with a budget of at most `most` bytes, and charges what it spent to this budget.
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

    /// Charges for reading `bytes`, which costs time but no memory.
    pub(crate) fn scan(&mut self, bytes: usize) -> Result<(), Exhausted> {
        self.spend(bytes / 2)
    }

    /// Parses JSON within the budget. Returns `None` if the text is not valid JSON.
    pub(crate) fn read_json(&mut self, json: &str) -> Result<Option<Data>, Exhausted> {
        Ok(self.parse_json(json)?.as_ref().and_then(Data::from_node))
    }

    pub(crate) fn parse_json(&mut self, json: &str) -> Result<Option<Node>, Exhausted> {
        let left = self.limit.saturating_sub(self.spent);
        let mut reading = DocumentReader::new(MAX_DEPTH, left, of_node).for_data();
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
