//! The errors of operations on tasks.

use super::{TaskId, TaskState};
use crate::fleet::{FleetError, UnitId};
use crate::text::from_str;

/// Why an operation on a [task](super::Task) was refused. The error never quotes the value of a
/// parameter or a result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// The unit has no charm, or its charm does not declare the task.
    #[error("cannot queue task {name:?} for unit {unit}: its charm does not declare it")]
    Undeclared {
        /// The unit.
        unit: UnitId,
        /// The name that was asked for.
        name: String,
    },
    /// The parameters do not fit the task's declaration.
    #[error("cannot queue task {name:?}: {parameter} {rule}")]
    UnfitParameter {
        /// The task's name.
        name: String,
        /// The parameter's path, as in `parameters.target.port`.
        parameter: String,
        /// The rule that the parameter breaks.
        rule: String,
    },
    /// The unit has as many tasks pending as it may.
    #[error("cannot queue a task for unit {unit}: it has {limit} pending already")]
    TooMany {
        /// The unit.
        unit: UnitId,
        /// The most tasks that a unit may have pending.
        limit: usize,
    },
    /// The parameters or the results are too large.
    #[error("cannot keep a task's {what}: they take more than {limit} bytes")]
    TooLarge {
        /// Either "parameters" or "results".
        what: &'static str,
        /// The limit in bytes.
        limit: usize,
    },
    /// There never was such a task, or it has been forgotten.
    #[error("cannot find task {task}")]
    NotFound {
        /// The task.
        task: TaskId,
    },
    /// The task's state does not allow the request.
    #[error("cannot {request} task {task}: it is {state}")]
    WrongState {
        /// The operation that was tried.
        request: &'static str,
        /// The task.
        task: TaskId,
        /// The task's state.
        state: TaskState,
    },
    /// Only a task has parameters, results and a log.
    #[error(
        "cannot use a task's parameters, results or log: unit {unit} is running another kind of hook"
    )]
    NotATask {
        /// The unit.
        unit: UnitId,
    },
}

from_str!(FleetError: TaskId, TaskState);
