//! A task's own row, and its log.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::{TaskError, TaskId, TaskResults, TaskState};
use crate::Error;
use crate::fleet::{Hook, HookKind, UnitId};
use crate::rows::owned_by;
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};

/// One run of an operator's action on one unit. Its parameters, message and results are in no
/// event, and `Debug` does not show them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub(super) id: TaskId,
    pub(super) unit: UnitId,
    pub(super) name: SmolStr,
    pub(super) state: TaskState,
    pub(super) is_parallel: bool,
    /// The parameters as JSON text. Tasks that were queued together share the text.
    pub(super) parameters: SmolStr,
    pub(super) message: SmolStr,
    pub(super) results: TaskResults,
    pub(super) queued_at: Timestamp,
    /// The claim, once the task has been claimed.
    pub(super) hook: Option<Hook>,
    /// The task's position in the order of finishing, and when it finished.
    pub(super) finished: Option<(u64, Timestamp)>,
}

impl Task {
    pub(super) const BY_UNIT: Index<Self, UnitId> = Index::new("unit", |task| task.unit.clone());

    pub(super) const BY_FINISH: Index<Self, Option<u64>> =
        Index::new("finish", |task| task.finished.map(|(place, _)| place));

    /// The task's id.
    #[must_use]
    pub fn id(&self) -> &TaskId {
        &self.id
    }

    /// The task's unit, which may have been removed since.
    #[must_use]
    pub fn unit(&self) -> &UnitId {
        &self.unit
    }

    /// The name under which the charm declares the task.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The task's state.
    #[must_use]
    pub fn state(&self) -> TaskState {
        self.state
    }

    /// Whether the task runs without its machine's lock.
    #[must_use]
    pub fn is_parallel(&self) -> bool {
        self.is_parallel
    }

    /// A map of the task's parameters, with the defaults filled in.
    #[must_use]
    pub fn parameters(&self) -> Value {
        serde_json::from_str(&self.parameters).unwrap_or_default()
    }

    /// Why the task failed or was cancelled. The message is empty in other states.
    #[must_use]
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The task's results, as a map. The key `a.b` is the entry `b` of the map `a`.
    #[must_use]
    pub fn results(&self) -> Value {
        self.results.nested()
    }

    /// When the task was queued.
    #[must_use]
    pub fn queued_at(&self) -> Timestamp {
        self.queued_at
    }

    /// When the task was claimed, if it was.
    #[must_use]
    pub fn started_at(&self) -> Option<Timestamp> {
        self.hook.as_ref()?.since
    }

    /// When the task reached its final state, if it has.
    #[must_use]
    pub fn finished_at(&self) -> Option<Timestamp> {
        self.finished.map(|(_, time)| time)
    }

    /// The task's claim, while it is running.
    #[must_use]
    pub fn hook(&self) -> Option<&Hook> {
        self.hook
            .as_ref()
            .filter(|_| self.state == TaskState::Running)
    }

    pub(in crate::fleet) fn kind(&self) -> HookKind {
        HookKind::Task {
            task: self.id,
            name: self.name.to_string(),
        }
    }
}

impl Record for Task {
    const TABLE: &'static str = "orchstate.tasks";
    const PRIVATE: bool = true;
    type Key = TaskId;

    fn key(&self) -> TaskId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_UNIT).add(Self::BY_FINISH);
    }

    fn redacted(&self) -> Option<Self> {
        let mut task = self.clone();
        (task.parameters, task.message, task.results) = Default::default();
        Some(task)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("id", &self.id)
            .field("unit", &self.unit)
            .field("name", &self.name)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}

/// One line of a task's [log](View::task_log). Its text is in no event, and `Debug` does not show
/// it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskLine {
    pub(super) task: TaskId,
    pub(super) number: u64,
    pub(super) time: Timestamp,
    pub(super) text: SmolStr,
}

impl Record for TaskLine {
    const TABLE: &'static str = "orchstate.task_lines";
    const PRIVATE: bool = true;
    type Key = (TaskId, u64);

    fn key(&self) -> Self::Key {
        (self.task, self.number)
    }

    fn redacted(&self) -> Option<Self> {
        Some(Self {
            text: SmolStr::default(),
            ..*self
        })
    }
}

impl fmt::Debug for TaskLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskLine")
            .field(&self.key())
            .finish_non_exhaustive()
    }
}

impl TaskLine {
    /// The line's place in the log, from 0.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// When the line was written.
    #[must_use]
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The first 4 KiB of the line.
    #[must_use]
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// # Tasks
impl View {
    /// The task with this id.
    ///
    /// # Errors
    ///
    /// [`TaskError::NotFound`] if there is none, or it has been forgotten.
    pub fn task(&self, id: &TaskId) -> Result<Row<Task>, Error> {
        Ok(self.get(id).ok_or(TaskError::NotFound { task: *id })?)
    }

    /// All tasks that are kept, in the order in which they were queued.
    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = &Row<Task>> {
        self.rows()
    }

    /// A unit's tasks, in the order in which they were queued. They outlast the unit.
    pub fn tasks_of<'v>(
        &'v self,
        unit: &UnitId,
    ) -> impl DoubleEndedIterator<Item = &'v Row<Task>> + use<'v> {
        self.lookup(Task::BY_UNIT, unit)
    }

    /// The last 1,000 lines that a task has logged. Each can be read as soon as it is written.
    pub fn task_log<'v>(
        &'v self,
        id: &TaskId,
    ) -> impl DoubleEndedIterator<Item = &'v TaskLine> + use<'v> {
        owned_by::<TaskLine, _, _>(self, id).map(Row::as_ref)
    }
}
