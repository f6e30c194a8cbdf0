//! Stacks as format 1 stored them.
//!
//! Such a stack is read as it is, and converted by the first operation that writes to it. So an
//! image or a journal opens at the revision that it had, and every replica converts at the same
//! commit.

mod calls;
mod convert;
mod rows;

use smol_str::SmolStr;

pub(crate) use calls::evaluates_to;
pub(crate) use convert::convert;

use super::data::DataMap;
use super::model::request::Request;
use super::model::rows::owned_by;
use super::template::Program;
use super::{Resource, ResourceId, Stack};
use crate::store::{Registry, View};
use rows::{Choice, StoredDefinition, StoredNode, StoredOutput, StoredTemplate, Successors};

pub(super) fn register(schema: &mut impl Registry) {
    schema
        .register::<StoredTemplate>()
        .register::<StoredDefinition>()
        .register::<StoredOutput>()
        .register::<Choice>()
        .register::<StoredNode>()
        .register::<Successors>();
}

/// Whether a stack is still in format 1.
pub(crate) fn has(view: &View, stack: &Stack) -> bool {
    stack.deletion.is_none() && view.peek::<Request>(&stack.id).is_none()
}

/// A record's description, and its dependents in its own template.
pub(crate) fn described<'a>(view: &'a View, record: &Resource) -> (SmolStr, &'a [SmolStr]) {
    let defined = StoredDefinition::of(view, record);
    defined
        .map(|d| (d.description.clone(), &d.required_by[..]))
        .unwrap_or_default()
}

pub(crate) fn serving(view: &View, stack: &Stack, name: &SmolStr) -> Option<ResourceId> {
    Choice::of(view, stack, name)
}

pub(crate) fn parameters<'a>(view: &'a View, stack: &Stack) -> Option<&'a DataMap> {
    Some(&view.peek::<StoredTemplate>(&stack.template?)?.parameters)
}

/// The name and description of each output.
pub(crate) fn outputs<'a>(
    view: &'a View,
    stack: &Stack,
) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let outputs =
        (stack.template.into_iter()).flat_map(|id| owned_by::<StoredOutput, _, _>(view, &id));
    outputs.map(|output| (output.name.as_str(), output.description.as_str()))
}

pub(crate) fn output<'a>(view: &'a View, stack: &Stack, name: &str) -> Option<&'a Program> {
    Some(
        &view
            .peek::<StoredOutput>(&(stack.template?, name.into()))?
            .value,
    )
}
