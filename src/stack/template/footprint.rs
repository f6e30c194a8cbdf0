//! What each part of a template costs in memory, from the document through to the journal.
//!
//! These count every copy that can be alive at once: the template's own, the stored rows', and
//! the two that a change set takes while it is encoded. `tests/footprint.rs` holds them against an
//! allocator.

use super::TemplateFault;
use crate::stack::data::{MAP_BYTES, TEXT_BYTES};

/// Any value, besides what it holds.
pub(crate) const VALUE: usize = 112;

/// A map, besides its keys and values.
pub(crate) const MAP: usize = MAP_BYTES + 64;

/// A reference to a resource, which is in indexes too.
pub(crate) const DEPENDENCY: usize = 512;

/// A string or a key.
pub(crate) fn text(bytes: usize) -> usize {
    bytes.saturating_mul(5).saturating_add(2 * TEXT_BYTES)
}

/// A name, a type or a description, which records and actions repeat.
pub(crate) fn label(text: &str) -> usize {
    text.len().saturating_mul(14)
}

/// Counts a template against [`StackLimits::template_bytes`](crate::StackLimits::template_bytes).
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    spent: usize,
    limit: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { spent: 0, limit }
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), TemplateFault> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit {
            return Err(TemplateFault::TooMuchMemory { limit: self.limit });
        }
        Ok(())
    }

    pub(crate) fn spend_on(&mut self, value: &serde_json::Value) -> Result<(), TemplateFault> {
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
