//! Queuing, cancelling and forgetting tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use smol_str::SmolStr;

use super::results::MAX_BYTES;
use super::{Task, TaskError, TaskId, TaskSpec, TaskState};
use crate::Error;
use crate::fleet::UnitId;
use crate::fleet::hook::{Audience, Notice, Subject};
use crate::store::Transaction;
use crate::text::cut;

const MAX_PENDING: usize = 1000;

/// # Tasks
impl Transaction<'_> {
    /// Queues a task that a unit's charm [declares](TaskSpec), with a map of parameters. The unit
    /// gets it as a [`HookKind::Task`](crate::HookKind::Task), even while one of its hooks has
    /// failed.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound), [`TaskError::Undeclared`],
    /// [`TaskError::UnfitParameter`], [`TaskError::TooLarge`] for more than 1 MiB of JSON, and
    /// [`TaskError::TooMany`] if the unit has 1,000 pending.
    pub fn queue_task(
        &mut self,
        unit: &UnitId,
        name: &str,
        parameters: &Value,
    ) -> Result<TaskId, Error> {
        self.queue_shared_task(unit, name, |spec| accepted(spec, name, parameters))
    }

    /// Like [`queue_task`](Self::queue_task), but for several units at once. Returns the ids in the
    /// order of the units. A unit that is listed twice gets one task.
    ///
    /// # Errors
    ///
    /// The errors of `queue_task`. If any unit is refused, no task is queued.
    pub fn queue_tasks<'u>(
        &mut self,
        units: impl IntoIterator<Item = &'u UnitId>,
        name: &str,
        parameters: &Value,
    ) -> Result<Vec<TaskId>, Error> {
        let (mut seen, mut by_charm) = (BTreeSet::new(), BTreeMap::new());
        self.atomically(|tx| {
            let mut queue = |unit| {
                let charm = tx.stored_charm_of(unit)?.map(|stored| stored.number);
                tx.queue_shared_task(unit, name, |spec| {
                    let shared = by_charm.entry(charm);
                    shared
                        .or_insert_with(|| accepted(spec, name, parameters))
                        .clone()
                })
            };
            units
                .into_iter()
                .filter(|unit| seen.insert(*unit))
                .map(&mut queue)
                .collect()
        })
    }

    fn queue_shared_task(
        &mut self,
        unit: &UnitId,
        name: &str,
        parameters: impl FnOnce(&TaskSpec) -> Result<SmolStr, TaskError>,
    ) -> Result<TaskId, Error> {
        let Some(spec) = self
            .unit_charm(unit)?
            .and_then(|charm| charm.tasks().get(name))
        else {
            let (unit, name) = (unit.clone(), cut(name, 255).into());
            return Err(TaskError::Undeclared { unit, name }.into());
        };
        let (parameters, is_parallel) = (parameters(spec)?, spec.is_parallel());
        if Notice::tasks(self, unit).nth(MAX_PENDING - 1).is_some() {
            let (unit, limit) = (unit.clone(), MAX_PENDING);
            return Err(TaskError::TooMany { unit, limit }.into());
        }
        self.cascade(|tx| {
            let (id, queued_at) = (TaskId::issue(tx)?, tx.now());
            tx.write(Task {
                id,
                unit: unit.clone(),
                name: name.into(),
                state: TaskState::Pending,
                is_parallel,
                parameters,
                message: SmolStr::default(),
                results: Default::default(),
                queued_at,
                hook: None,
                finished: None,
            })?;
            tx.post_notice(Audience::Unit(unit.clone()), Subject::Task(id))
                .map(|()| id)
        })
    }

    /// Cancels a pending task. Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`TaskError::NotFound`], and [`TaskError::WrongState`] once it has been claimed.
    pub fn cancel_task(&mut self, id: &TaskId) -> Result<(), Error> {
        match self.task(id)?.state {
            TaskState::Cancelled => Ok(()),
            TaskState::Pending => {
                self.cascade(|tx| tx.end_task(id, TaskState::Cancelled, "it was cancelled"))
            }
            state => Err(TaskError::WrongState {
                request: "cancel",
                task: *id,
                state,
            }
            .into()),
        }
    }

    /// Erases a finished task with its parameters, results and log, without waiting for the
    /// [limit](crate::StateBuilder::keep_tasks) to drop it. Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`TaskError::WrongState`] if it has not finished.
    pub fn forget_task(&mut self, id: &TaskId) -> Result<(), Error> {
        match self.peek::<Task>(id).map(|task| task.state) {
            Some(state) if !state.is_finished() => Err(TaskError::WrongState {
                request: "forget",
                task: *id,
                state,
            }
            .into()),
            _ => self.cascade(|tx| tx.erase_task(id)),
        }
    }
}

/// Validates a task's parameters, fills in the defaults, and returns them as JSON text.
fn accepted(spec: &TaskSpec, name: &str, given: &Value) -> Result<SmolStr, TaskError> {
    let mut values = spec.accept(given).map_err(|(parameter, rule)| {
        let name = name.into();
        TaskError::UnfitParameter {
            name,
            parameter,
            rule,
        }
    })?;
    // The stored text must not depend on whether serde_json keeps the order of maps.
    values.sort_all_objects();
    let (text, what, limit) = (values.to_string(), "parameters", MAX_BYTES);
    (text.len() <= limit)
        .then(|| text.into())
        .ok_or(TaskError::TooLarge { what, limit })
}
