//! Reads a document from text or from any serde format, within the limits.

use serde::de::{self, Deserializer};

use super::repeats::{self, DocumentKind, HarmfulRepeat};
use crate::stack::StackLimits;
use crate::stack::data::MAX_DEPTH;
use crate::stack::template::declare::Shallow;
use crate::stack::template::footprint;
use crate::stack::template::{TemplateFault, TemplateWarning};
use crate::yaml::{DocumentReader, LineColumn, Node, ReadFault};

/// The maximum depth of a value, plus the levels of the sections around it.
pub(crate) const MAX_DOCUMENT_DEPTH: usize = MAX_DEPTH + 6;

/// A template or an environment, checked to have no harmful repeated key.
pub(super) struct Document {
    pub(super) root: Node,
    pub(super) warnings: Vec<TemplateWarning>,
}

impl Document {
    /// Reads JSON or YAML, and subtracts the document's cost from `bytes_left`.
    pub(super) fn from_text(
        kind: DocumentKind,
        text: &str,
        limits: StackLimits,
        bytes_left: &mut usize,
    ) -> Result<Self, TemplateFault> {
        let mut reading = reading(*bytes_left);
        let root = read_text(text, &mut reading, limits, bytes_left)?;
        Self::new(kind, root, reading)
            .map_err(|repeat| unreadable(repeat.place.unwrap_or(LineColumn::START), repeat.reason))
    }

    pub(super) fn from_serde<'de, D: Deserializer<'de>>(
        kind: DocumentKind,
        from: D,
        limits: StackLimits,
    ) -> Result<Self, D::Error> {
        let mut reading = reading(limits.template_bytes);
        let root = read_serde(from, &mut reading, limits)?;
        Self::new(kind, root, reading).map_err(|repeat| de::Error::custom(repeat.reason))
    }

    fn new(kind: DocumentKind, root: Node, reading: DocumentReader) -> Result<Self, HarmfulRepeat> {
        let warnings = repeats::warnings(kind, &reading.repeats.into_vec())?;
        Ok(Self { root, warnings })
    }
}

fn reading(bytes: usize) -> DocumentReader {
    DocumentReader::new(MAX_DOCUMENT_DEPTH, bytes, footprint::of_node).listing_repeats()
}

fn read_text(
    text: &str,
    reading: &mut DocumentReader,
    limits: StackLimits,
    bytes_left: &mut usize,
) -> Result<Node, TemplateFault> {
    let node = reading.text(text).map_err(|error| match error.fault {
        ReadFault::Invalid(reason) => unreadable(error.place, reason),
        fault => past_limit(&fault, limits),
    })?;
    *bytes_left = reading.bytes_left;
    Ok(node)
}

fn read_serde<'de, D: Deserializer<'de>>(
    from: D,
    reading: &mut DocumentReader,
    limits: StackLimits,
) -> Result<Node, D::Error> {
    reading
        .deserialize(from)
        .map_err(|error| match reading.limit_passed() {
            Some(fault) => de::Error::custom(past_limit(&fault, limits)),
            None => error,
        })
}

fn unreadable(LineColumn { line, column }: LineColumn, reason: String) -> TemplateFault {
    TemplateFault::Unreadable {
        line,
        column,
        reason,
    }
}

fn past_limit(fault: &ReadFault, limits: StackLimits) -> TemplateFault {
    match fault {
        ReadFault::TooDeep => TemplateFault::TooDeep { limit: MAX_DEPTH },
        _ => TemplateFault::TooMuchMemory {
            limit: limits.template_bytes,
        },
    }
}

impl<'de> de::Deserialize<'de> for Shallow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let limits = StackLimits::new();
        let mut reading = DocumentReader::new(MAX_DEPTH, limits.template_bytes, footprint::of_node)
            .without_merges();
        let node = read_serde(deserializer, &mut reading, limits)?;
        Ok(Self::new(node.to_json().unwrap_or_default()))
    }
}
