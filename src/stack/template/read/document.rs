//! From text, or from any serde format, to one document.

use serde::de::{self, Deserializer};

use crate::stack::StackLimits;
use crate::stack::data::MAX_DEPTH;
use crate::stack::template::TemplateFault;
use crate::stack::template::footprint;
use crate::stack::template::value::Shallow;
use crate::yaml::{Node, ReadError, ReadFault, Reading};

/// The deepest value, plus the sections around it.
pub(crate) const MAX_DOCUMENT_DEPTH: usize = MAX_DEPTH + 6;

/// `bytes_left` is what the document may take of the limit, and becomes what it leaves.
pub(crate) fn from_text(
    text: &str,
    limits: StackLimits,
    bytes_left: &mut usize,
) -> Result<Node, TemplateFault> {
    let mut reading = Reading::new(MAX_DOCUMENT_DEPTH, *bytes_left, footprint::of_node);
    let node = reading.text(text).map_err(
        |ReadError {
             fault,
             line,
             column,
             ..
         }| match fault {
            ReadFault::Invalid(reason) => TemplateFault::Unreadable {
                line,
                column,
                reason,
            },
            fault => past_limit(&fault, limits),
        },
    )?;
    *bytes_left = reading.bytes_left;
    Ok(node)
}

pub(crate) fn from_serde<'de, D: Deserializer<'de>>(
    from: D,
    limits: StackLimits,
) -> Result<Node, D::Error> {
    let mut reading = Reading::new(
        MAX_DOCUMENT_DEPTH,
        limits.template_bytes,
        footprint::of_node,
    );
    let node = reading.deserialize(from);
    node.map_err(|error| {
        reading
            .limit_passed()
            .map_or(error, |it| de::Error::custom(past_limit(&it, limits)))
    })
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
        let mut reading =
            Reading::new(MAX_DEPTH, limits.template_bytes, footprint::of_node).without_merges();
        let node = reading.deserialize(deserializer);
        let node = node.map_err(|error| {
            reading
                .limit_passed()
                .map_or(error, |it| de::Error::custom(past_limit(&it, limits)))
        })?;
        Ok(Self::new(node.to_json().unwrap_or_default()))
    }
}
