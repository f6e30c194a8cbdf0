//! Stacks as the earlier formats stored them.
//!
//! Their rows load as they are, so an image or a journal opens at the revision that it had. The first
//! operation that writes to any stack converts them all, and so every replica does that at the same commit.
//! Until then, a reader gets a converted copy. No other module knows of an earlier format.

pub(crate) mod fields;
mod format1;
mod format2;

use super::converge::traversal::Traversal;
use super::model::{Object, Request, referred};
use super::template::Inputs;
use super::{Resource, Stack, StackId};
use crate::Error;
use crate::store::{Registry, Timestamp, Transaction, View};

pub(super) fn register(schema: &mut impl Registry) {
    format1::rows::register(schema);
    format2::rows::register(schema);
}

/// Converts the stacks, unless that has been done.
pub(crate) fn ensure(tx: &mut Transaction<'_>) -> Result<(), Error> {
    if is_current(tx) {
        return Ok(());
    }
    let stacks = Vec::from_iter(tx.stacks().map(|stack| stack.id));
    stacks.iter().try_for_each(|stack| convert(tx, stack))
}

/// A view in which the stacks are converted.
pub(crate) fn current(view: &View) -> Result<&View, Error> {
    match is_current(view) {
        true => Ok(view),
        false => view.converted(ensure),
    }
}

/// Either every stack has a request of today's format, or none has.
fn is_current(view: &View) -> bool {
    view.count::<Request>() > 0 || view.stacks().next().is_none()
}

fn convert(tx: &mut Transaction<'_>, id: &StackId) -> Result<(), Error> {
    let stored = tx.erase::<format2::rows::StoredRequest>(id)?;
    let request = match &stored {
        Some(stored) => stored.converted(),
        None => format1::convert(tx, &*referred(tx, id)?)?,
    };
    let stack = Stack::clone(&*referred(tx, id)?);
    let mut traversal = Traversal::new(tx, stack, request);
    format2::convert(&mut traversal)?;
    if stored.is_none() {
        format1::resume(&mut traversal)?;
    }
    traversal.finish()
}

/// Whether an object has these inputs, where format 1 left the functions of one side for the host to evaluate.
pub(crate) fn agrees_once_evaluated(
    view: &View,
    stack: &Stack,
    object: &Object,
    inputs: &Inputs,
) -> bool {
    stack.submission(view).is_some_and(|template| {
        let (library, limits) = (&template.library, view.setting());
        match (object.is_unevaluated, template.is_unevaluated) {
            (true, false) => object.inputs.evaluate_to(inputs, library, limits),
            (false, true) => inputs.evaluate_to(&object.inputs, library, limits),
            _ => false,
        }
    })
}

/// The times that this layer's rows tell of as past.
pub(crate) fn past_times(view: &View) -> impl Iterator<Item = Timestamp> {
    (view.rows::<Stack>().map(|stack| stack.updated_at))
        .chain(view.rows::<Resource>().map(|record| record.updated_at))
}
