//! A task from its claim to its end.
//!
//! Its claim is kept in its own row, apart from the unit's other hooks, since it may run while one of those has failed.

use std::time::Duration;

use smol_str::ToSmolStr;

use super::{Task, TaskId, TaskLine, TaskResults, TaskState};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::hook::{Audience, Notice, Subject};
use crate::fleet::{Agent, Hook, UnitId};
use crate::rows::erase_owned;
use crate::store::{Row, Timestamp, Transaction, View};
use crate::text::bounded;
use crate::work::{Due, LEASE_ENDED};

/// The kind of the deadline at which a task's lease ends. Its subject is the task's id.
pub(crate) const TASK_LEASE: &str = "task";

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

    fn task_lease(&self, id: &TaskId) -> Option<&Row<Due>> {
        Due::of(self, TASK_LEASE, &id.to_smolstr())
    }
}

impl Transaction<'_> {
    pub(in crate::fleet) fn has_task_lapsed(&self, id: &TaskId) -> bool {
        self.task_lease(id)
            .is_some_and(|due| due.is_over(self.time()))
    }

    /// Makes the lease of a task last at least `length` from now, and gives its end if it has one.
    pub(in crate::fleet) fn extend_task(
        &mut self,
        id: &TaskId,
        length: Duration,
    ) -> Result<Option<Timestamp>, Error> {
        let Some(end) = self
            .task_lease(id)
            .map(|due| due.end.max(self.after_living(length)))
        else {
            return Ok(None);
        };
        self.set_due(TASK_LEASE, &id.to_smolstr(), Some(end))?;
        Ok(Some(self.time().time_of_day(end)))
    }

    /// Acts on the deadline of a task's lease.
    pub(crate) fn lose_task(&mut self, subject: &str) -> Result<(), Error> {
        let is_running = |id: &TaskId| self.peek::<Task>(id).is_some_and(|it| it.hook().is_some());
        (subject.parse().ok().filter(is_running)).map_or(Ok(()), |id| {
            self.cascade(|tx| tx.end_task(&id, TaskState::Failed, LEASE_ENDED))
        })
    }

    /// Fails the tasks in one state that is not final, and tells how many there were.
    pub(crate) fn fail_tasks(&mut self, state: TaskState, why: &str) -> Result<usize, Error> {
        let tasks = cloned_rows(
            self.lookup(Task::BY_FINISH, &None)
                .filter(|it| it.state == state),
        );
        if !tasks.is_empty() {
            self.cascade(|tx| {
                (tasks.iter()).try_for_each(|it| tx.end_task(&it.id, TaskState::Failed, why))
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
        let end = lease.map(|length| self.after_living(length));
        self.set_due(TASK_LEASE, &id.to_smolstr(), end)?;
        self.modify(id, |task: &mut Task| {
            (task.state, task.hook) = (TaskState::Running, Some(hook.clone()))
        })
    }

    /// Makes a task pending again, in the place that it had, since nobody has received its claim.
    pub(in crate::fleet) fn take_back_task(&mut self, id: &TaskId) -> Result<(), Error> {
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
        self.withdraw(Audience::Unit(task.unit.clone()), Subject::Task(*id))?;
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
        if task.state != TaskState::Running {
            return Ok(());
        }
        self.touch(&task.unit);
        self.set_due(TASK_LEASE, &task.id.to_smolstr(), None)?;
        self.modify(&task.unit, |agent: &mut Agent| agent.task = None)
    }

    pub(super) fn erase_task(&mut self, id: &TaskId) -> Result<(), Error> {
        self.erase::<Task>(id)?;
        erase_owned::<TaskLine, _, _>(self, id)
    }
}
