//! A task from its claim to its end.
//!
//! The claim is stored in the task's row rather than in the table of hooks, since a task may run
//! while its unit has a failed hook.

use std::time::Duration;

use super::{Task, TaskId, TaskLine, TaskResults, TaskState};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::hook::{Audience, Notice, Subject};
use crate::fleet::{Agent, Hook, UnitId};
use crate::rows::erase_owned;
use crate::store::{Row, Transaction, View};
use crate::text::bounded;
use crate::work::{Attempts, LEASE_ENDED, Overdue};

/// The leases of running tasks. No task has a second attempt.
pub(crate) const TASKS: Attempts<TaskId> = Attempts::new("tasks");

const FINISHED_COUNTER: &str = "orchstate.finished_tasks";
const MAX_LINES: u64 = 1000;

/// How many finished tasks are kept.
#[derive(Clone, Copy)]
pub(crate) struct KeptTasks(pub(crate) u64);

impl Default for KeptTasks {
    fn default() -> Self {
        Self(10_000)
    }
}

impl View {
    /// The task that a unit is running.
    pub(in crate::fleet) fn running_task(&self, unit: &UnitId) -> Option<&Row<Task>> {
        self.peek(&self.peek::<Agent>(unit)?.task?)
    }
}

impl Transaction<'_> {
    /// Fails the tasks whose leases are overdue, and returns how many there were.
    pub(crate) fn expire_tasks(&mut self) -> Result<usize, Error> {
        TASKS.expire(self, |tx, (Overdue::Lease(id) | Overdue::Backoff(id))| {
            tx.cascade(|tx| tx.end_task(id, TaskState::Failed, LEASE_ENDED))
        })
    }

    /// Fails every task in `state`, which must not be final, and returns how many there were.
    pub(crate) fn fail_tasks(&mut self, state: TaskState, why: &str) -> Result<usize, Error> {
        let tasks = cloned_rows(
            self.lookup(Task::BY_FINISH, &None)
                .filter(|task| task.state == state),
        );
        if !tasks.is_empty() {
            self.cascade(|tx| {
                (tasks.iter()).try_for_each(|task| tx.end_task(&task.id, TaskState::Failed, why))
            })?;
        }
        Ok(tasks.len())
    }

    pub(in crate::fleet) fn log_for_task(&mut self, task: TaskId, text: &str) -> Result<(), Error> {
        let number = self
            .task_log(&task)
            .next_back()
            .map_or(0, |last| last.number.saturating_add(1));
        let (time, text) = (self.now(), bounded(text));
        self.write(TaskLine {
            task,
            number,
            time,
            text,
        })?;
        (number.checked_sub(MAX_LINES))
            .map_or(Ok(()), |old| self.erase::<TaskLine>(&(task, old)).map(drop))
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn start_task(
        &mut self,
        id: &TaskId,
        hook: &Hook,
        lease: Option<Duration>,
    ) -> Result<(), Error> {
        TASKS.begin(self, id, lease)?;
        self.modify(id, |task: &mut Task| {
            (task.state, task.hook) = (TaskState::Running, Some(hook.clone()))
        })
    }

    /// Makes a task pending again, at its old position in the queue, because its claim never
    /// reached an agent.
    pub(in crate::fleet) fn requeue_task(&mut self, id: &TaskId) -> Result<(), Error> {
        self.free_unit_of(&*self.task(id)?)?;
        self.modify(id, |task: &mut Task| {
            (task.state, task.hook) = (TaskState::Pending, None)
        })
    }

    /// Ends a task that its agent has reported.
    pub(in crate::fleet) fn report_task(
        &mut self,
        id: &TaskId,
        results: &TaskResults,
        failure: Option<&str>,
    ) -> Result<(), Error> {
        let results = results.checked()?;
        self.modify(id, |task: &mut Task| task.results = results)?;
        match failure {
            Some(why) => self.end_task(id, TaskState::Failed, why),
            None => self.end_task(id, TaskState::Completed, ""),
        }
    }

    /// Cancels the unfinished tasks of a unit that is being removed.
    pub(in crate::fleet) fn cancel_tasks_of(&mut self, unit: &UnitId) -> Result<(), Error> {
        (Vec::from_iter(Notice::tasks(self, unit)).iter())
            .try_for_each(|id| self.end_task(id, TaskState::Cancelled, "its unit was removed"))
    }

    pub(super) fn end_task(
        &mut self,
        id: &TaskId,
        state: TaskState,
        message: &str,
    ) -> Result<(), Error> {
        let task = self.task(id)?;
        self.free_unit_of(&task)?;
        self.withdraw_notice(Audience::Unit(task.unit.clone()), Subject::Task(*id))?;
        let (place, now) = (self.issue(FINISHED_COUNTER)?, self.now());
        self.modify(id, |task: &mut Task| {
            (task.state, task.message, task.finished) =
                (state, bounded(message), Some((place, now)));
        })?;
        let Some(last_dropped) = place.checked_sub(self.setting::<KeptTasks>().0) else {
            return Ok(());
        };
        (cloned_rows(self.lookup_range(Task::BY_FINISH, Some(0)..=Some(last_dropped))).iter())
            .try_for_each(|old| self.erase_task(&old.id))
    }

    fn free_unit_of(&mut self, task: &Task) -> Result<(), Error> {
        TASKS.forget(self, &task.id)?;
        if task.state != TaskState::Running {
            return Ok(());
        }
        self.touch(&task.unit);

        self.modify(&task.unit, |agent: &mut Agent| agent.task = None)
    }

    pub(super) fn erase_task(&mut self, id: &TaskId) -> Result<(), Error> {
        self.erase::<Task>(id)?;
        erase_owned::<TaskLine, _, _>(self, id)
    }
}
