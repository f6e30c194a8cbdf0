//! Upgrades stacks that earlier formats stored.
//!
//! Old rows load unchanged, so an image or a journal opens at the revision that it had. The first
//! operation that writes to any stack converts every stack, so all replicas convert at the same
//! commit. Until then, readers get a converted copy. No other module knows about earlier formats.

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

/// Whether the stacks are in the current format. They are all converted together, so one request is
/// enough to tell.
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

/// Whether an object's inputs equal `inputs` after evaluation. This applies when one side comes
/// from format 1, which left functions for the host to evaluate.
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

/// The times at which stacks and records were last updated, all of which are in the past.
pub(crate) fn past_times(view: &View) -> impl Iterator<Item = Timestamp> {
    (view.rows::<Stack>().map(|stack| stack.updated_at))
        .chain(view.rows::<Resource>().map(|record| record.updated_at))
}
