//! Bringing a record, its values and its requirements up to date with an outcome.

use std::mem;

use smol_str::SmolStr;

use crate::Error;
use crate::stack::action::{ACTIONS, ActionResult};
use crate::stack::converge::cleanup::identity::{self, Tombstone};
use crate::stack::data::{self, Data};
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::referred;
use crate::stack::model::secrecy::secrets::Secrets;
use crate::stack::model::secrecy::withheld::WithheldReason;
use crate::stack::model::template::member::Member;
use crate::stack::template::{Definition, Secrecy};
use crate::stack::{Action, ActionKind, Phase, Progress, Resource, ResourceId, ResourceValues};
use crate::store::{Transaction, View};
use crate::text::bounded;

pub(in crate::stack::converge) const MISSING: &str = "its object is missing";

/// An outcome that fits its action.
pub(in crate::stack::converge) struct Answer {
    pub(in crate::stack::converge) result: ActionResult,
    pub(in crate::stack::converge) physical_id: Option<SmolStr>,
    pub(in crate::stack::converge) attributes: Vec<(SmolStr, Data)>,
}

impl Answer {
    pub(super) fn failed(reason: String) -> Self {
        Self {
            result: ActionResult::Failed(reason),
            physical_id: None,
            attributes: Vec::new(),
        }
    }
}

/// `is_own` tells whether the action's traversal is still running.
pub(super) fn end_action(
    tx: &mut Transaction<'_>,
    action: &Action,
    answer: &mut Answer,
    is_own: bool,
) -> Result<(), Error> {
    ACTIONS.forget(tx, &action.id)?;
    tx.erase::<Action>(&action.id)?;
    store(tx, action, answer, is_own)?;
    // Only now, since the values that it shares with the record must stay stored.
    data::release(tx, action)
}

/// Shows why an attempt failed, on a record that stays in progress. It gives the reason as it may be
/// kept: masked, or to be withheld again.
pub(super) fn show_setback(
    tx: &mut Transaction<'_>,
    action: &Action,
    reason: &str,
    is_own: bool,
) -> Result<SmolStr, Error> {
    let record = Resource::clone(&*referred(tx, &action.resource)?);
    let stored = tx
        .peek::<ResourceValues>(&record.id)
        .map(|values| values.secrecy);
    let secrecy = secrecy_of(tx, action, is_own).max(stored.unwrap_or_default());
    let state = record.state;
    enter_with_reason(tx, record, state, reason, secrecy)
}

fn store(
    tx: &mut Transaction<'_>,
    action: &Action,
    answer: &mut Answer,
    is_own: bool,
) -> Result<(), Error> {
    let claimed = referred::<Resource>(tx, &action.resource)?;
    let mut record = Resource::clone(&claimed);
    let policy_is_newer = mem::take(&mut record.notes.policy_is_newer);
    let result = &answer.result;
    Member::unsettle(tx, record.stack, &record.name)?;
    let secrecy = secrecy_of(tx, action, is_own);
    store_requirements(tx, action, result)?;
    if (action.kind, result) == (ActionKind::Create, &ActionResult::DeleteFirst) {
        Tombstone::purge(tx, &action.stack)?;
        let reason = "an old object must be deleted first";
        return record.enter(tx, Phase::INIT_COMPLETE, reason).map(drop);
    }

    let mut values = values_of(tx, action, &mut record, answer.physical_id.take());
    values.secrecy = values.secrecy.max(secrecy);
    values.attributes.extend(mem::take(&mut answer.attributes));
    if matches!(
        result,
        ActionResult::Created | ActionResult::Updated | ActionResult::Checked
    ) {
        values.has_all_attributes |= action.attributes_read.includes_all();
    }
    let is_applied = matches!(result, ActionResult::Created | ActionResult::Updated);
    if is_applied {
        (values.inputs, values.is_unevaluated) = (action.inputs.clone(), action.is_unevaluated);
        // Only an update of this traversal is sure to come after what the object was waiting for.
        values.is_outdated &= !is_own;
        if !policy_is_newer {
            record.deletion_policy = action.deletion_policy();
        }
    }
    let changes_it = matches!(action.kind, ActionKind::Create | ActionKind::Update);
    if is_applied || (changes_it && matches!(result, ActionResult::Failed(_))) {
        (record.template, record.description) = (action.template, action.description.clone());
    }
    data::put(tx, values.clone())?;
    match result {
        ActionResult::Created | ActionResult::Updated => {
            let claimed = action
                .attempt
                .first_claimed
                .unwrap_or(claimed.modified_revision());
            identity::share_values(tx, &record, &values, claimed, is_own)?;
        }
        ActionResult::Deleted => identity::outdate_holders(tx, record.stack, &record.id)?,
        ActionResult::Missing => {
            identity::lose(tx, &record)?;
            record.missing = true;
        }
        ActionResult::Checked => record.missing = false,
        ActionResult::NeedsReplacement
        | ActionResult::DeleteFirst
        | ActionResult::Failed(_)
        | ActionResult::Retry { .. } => {}
    }
    match action.kind {
        ActionKind::Create => Tombstone::purge(tx, &action.stack)?,
        ActionKind::Delete => Tombstone::leave(tx, action)?,
        ActionKind::Update | ActionKind::Check => {}
    }
    enter(tx, action, result, record, values.secrecy)
}

/// The record's values, which its first report makes.
fn values_of(
    tx: &Transaction<'_>,
    action: &Action,
    record: &mut Resource,
    physical_id: Option<SmolStr>,
) -> ResourceValues {
    let stored = tx.peek(&record.id).map(|row| ResourceValues::clone(row));
    stored.unwrap_or_else(|| {
        let inputs = action.inputs.clone();
        let mut values = ResourceValues::new(record.id, record.stack, action.traversal, inputs);
        record.identify(tx, &mut values, action.physical_id.clone().or(physical_id));
        values.is_unevaluated = action.is_unevaluated;
        values.is_external = action.kind == ActionKind::Check;
        values.is_in_doubt = identity::is_in_doubt(tx, action, record, &values);
        values
    })
}

/// Whether a secret was anywhere in an action, as far as is known now.
fn secrecy_of(view: &View, action: &Action, is_own: bool) -> Secrecy {
    let is_secret = |id: &ResourceId| {
        view.peek::<ResourceValues>(id)
            .is_some_and(|values| values.secrecy != Secrecy::None)
    };
    // A parameter may have been declared hidden while the action was in flight.
    let member = Member::of(view, action.stack, &action.name).filter(|_| !is_own);
    let is_hidden_since = member.is_some_and(|member| {
        let Definition {
            properties,
            metadata,
            secrecy,
            ..
        } = &*member.definition;
        *secrecy != Secrecy::None
            || ((properties.reads_attributes() || metadata.reads_attributes())
                && Requirements::of(view, &action.resource)
                    .iter()
                    .any(is_secret))
    });
    let mut names = action.attributes_read.names();
    match is_hidden_since || names.any(|name| Secrets::has(view, &action.stack, name)) {
        true => action.secrecy.max(Secrecy::Values),
        false => action.secrecy,
    }
}

fn store_requirements(
    tx: &mut Transaction<'_>,
    action: &Action,
    result: &ActionResult,
) -> Result<(), Error> {
    if !matches!(action.kind, ActionKind::Create | ActionKind::Update) {
        return Ok(());
    }
    Requirements::change(tx, action.resource, |row| {
        let (pending, held) = (
            mem::take(&mut row.pending),
            mem::take(&mut row.pending_held),
        );
        match result {
            ActionResult::Created | ActionResult::Updated => {
                (row.settled, row.held) = (pending, held)
            }
            // Nobody knows how far it got, so it may use its old dependencies or its new ones.
            ActionResult::Failed(_) => {
                row.settled.extend(pending);
                row.held.extend(held);
            }
            _ => {}
        }
    })
}

fn enter(
    tx: &mut Transaction<'_>,
    action: &Action,
    result: &ActionResult,
    record: Resource,
    secrecy: Secrecy,
) -> Result<(), Error> {
    let (progress, reason) = match result {
        ActionResult::Checked if action.follows_failure => {
            (Progress::Failed, "its last update failed")
        }
        ActionResult::Created
        | ActionResult::Updated
        | ActionResult::Deleted
        | ActionResult::Checked => (Progress::Complete, ""),
        ActionResult::NeedsReplacement | ActionResult::DeleteFirst => {
            (Progress::Complete, "needs replacement")
        }
        ActionResult::Missing => (Progress::Failed, MISSING),
        ActionResult::Failed(reason) | ActionResult::Retry { reason, .. } => {
            (Progress::Failed, &**reason)
        }
    };
    // Only an update that succeeds makes up for one that failed.
    let state = match action.follows_failure && *result != ActionResult::Updated {
        true => Phase::UPDATE_FAILED,
        false => action.kind.operation().at(progress),
    };
    match result {
        ActionResult::Failed(_) => enter_with_reason(tx, record, state, reason, secrecy).map(drop),
        _ => record.enter(tx, state, reason).map(drop),
    }
}

/// [`Resource::enter`] with a reason of the host's. It gives that as it is kept.
fn enter_with_reason(
    tx: &mut Transaction<'_>,
    record: Resource,
    state: Phase,
    reason: &str,
    secrecy: Secrecy,
) -> Result<SmolStr, Error> {
    let (stack, resource) = (record.stack, record.id);
    if secrecy == Secrecy::None {
        let masked = Secrets::mask_reason(tx, &stack, reason);
        return record.enter(tx, state, &masked).map(|_| masked);
    }
    let sequence = record.enter(tx, state, &WithheldReason::pointer(resource))?;
    let text = bounded(reason);
    WithheldReason {
        stack,
        resource,
        sequence,
        text: text.clone(),
    }
    .add(tx)
    .map(|()| text)
}
