//! Storing what came of an action, and letting the stack go on.

use std::mem;
use std::sync::Arc;

use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::outcome::Verdict;
use super::plan::NodeId;
use super::resource::Requirements;
use super::step::{self, Step};
use super::stored::{StoredDefinition, StoredTemplate};
use super::traversal::Traversal;
use super::values::accept_attributes;
use super::{Action, ActionId, ActionKind, Outcome, Phase, Progress, Resource, ResourceValues};
use super::{StackError, mask, referred};
use crate::Error;
use crate::store::{Row, Transaction, View};

impl Transaction<'_> {
    /// Ends an action that is in flight. The outcome is stored even if the stack has failed or
    /// been given another template since, and whatever waited for the action goes on.
    ///
    /// # Errors
    ///
    /// [`StackError::NotClaimed`] or [`StackError::NotInFlight`] for an unknown or repeated report.
    /// [`StackError::OutcomeMismatch`] and [`StackError::AttributeTooDeep`] leave the action in
    /// flight.
    pub fn report(&mut self, id: &ActionId, outcome: Outcome) -> Result<(), Error> {
        let action = in_flight(self, id)?;
        check_fit(&action, &outcome)?;
        let attributes = accept_attributes(self, outcome.attributes)?;
        self.atomically(|tx| {
            tx.erase::<Action>(id)?;
            let verdict = &outcome.verdict;
            let physical_id = action.physical_id.clone().or(outcome.physical_id);
            let record = store(tx, &action, verdict, physical_id, attributes)?;
            carry_on(tx, &action, verdict, &record)
        })
    }
}

fn in_flight(view: &View, id: &ActionId) -> Result<Row<Action>, StackError> {
    match view.get::<Action>(id) {
        Some(action) if action.claimed_at.is_some() => Ok(action),
        None if id.was_issued(view) => Err(StackError::NotInFlight { action: *id }),
        _ => Err(StackError::NotClaimed { action: *id }),
    }
}

fn check_fit(action: &Action, outcome: &Outcome) -> Result<(), StackError> {
    let renames = outcome.physical_id.is_some() && outcome.physical_id != action.physical_id;
    let misfit = if !outcome.verdict.fits(action.kind) {
        outcome.verdict.quoted()
    } else if renames && action.kind != ActionKind::Create {
        "another physical id"
    } else {
        return Ok(());
    };
    Err(StackError::OutcomeMismatch {
        action: action.id,
        kind: action.kind,
        outcome: misfit,
    })
}

/// Brings a record, its values and its requirements up to date.
fn store(
    tx: &mut Transaction<'_>,
    action: &Action,
    verdict: &Verdict,
    physical_id: Option<SmolStr>,
    attributes: Map<String, Value>,
) -> Result<Row<Resource>, Error> {
    let id = action.resource;
    let mut record = Resource::clone(&*referred(tx, &id)?);
    let mut values = match tx.peek(&id) {
        Some(values) => ResourceValues::clone(values),
        None => {
            let shown = |id: &SmolStr| mask::physical_id(tx, &action.stack, id);
            record.physical_id = physical_id.as_ref().map(shown);
            ResourceValues {
                resource: id,
                physical_id,
                inputs: Arc::clone(&action.inputs),
                attributes: Map::new(),
            }
        }
    };
    values.attributes.extend(attributes);

    let ended = |progress| action.kind.operation().at(progress);
    let (state, reason) = match verdict {
        Verdict::Created | Verdict::Updated | Verdict::Deleted | Verdict::Checked => {
            (record.template, values.inputs) = (action.template, Arc::clone(&action.inputs));
            Requirements::change(tx, id, |row| row.settled = mem::take(&mut row.pending))?;
            (ended(Progress::Complete), SmolStr::default())
        }
        Verdict::Failed(reason) => {
            // Nobody knows how far it got, so it may use what it did before or what it was to.
            StoredTemplate::pass_on_secrets(tx, &record.template, &action.template)?;
            record.template = action.template;
            Requirements::change(tx, id, |row| {
                (row.settled, row.pending) = (row.all(), Vec::new());
            })?;
            let reason = mask::reason(tx, &action.stack, reason);
            (ended(Progress::Failed), reason)
        }
        Verdict::NeedsReplacement => {
            Requirements::change(tx, id, |row| row.pending.clear())?;
            let state = match action.follows_failure {
                true => Phase::UPDATE_FAILED,
                false => Phase::UPDATE_COMPLETE,
            };
            (state, SmolStr::new_static("needs replacement"))
        }
    };
    tx.write(values)?;
    record.enter(tx, state, &reason)?;
    referred(tx, &id)
}

/// Tells the running traversal, if there is one.
fn carry_on(
    tx: &mut Transaction<'_>,
    action: &Action,
    verdict: &Verdict,
    record: &Resource,
) -> Result<(), Error> {
    let stack = tx.stack(&action.stack)?;
    if !stack.state.is_in_progress() {
        return Ok(());
    }
    let node = NodeId::first_of(tx, record);
    let mut traversal = Traversal::new(tx, &stack);
    if action.traversal != stack.traversal {
        traversal.release(node)?;
        return traversal.advance();
    }
    let step = match verdict {
        Verdict::Created | Verdict::Updated | Verdict::Deleted | Verdict::Checked => Step::Done,
        Verdict::Failed(_) => Step::failed(action.kind, &record.name, &record.reason),
        Verdict::NeedsReplacement => {
            let key = (action.template, action.name.clone());
            let defined = referred::<StoredDefinition>(traversal.tx, &key)?;
            step::replace(traversal.tx, &stack, record.id, &defined)?
        }
    };
    traversal.follow(node, step)?;
    traversal.advance()
}
