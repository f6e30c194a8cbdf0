//! Tasks: an operator's actions on units. A charm declares them, and each runs at most once.

mod error;
mod operations;
mod record;
mod results;
mod running;
mod spec;

pub use error::TaskError;
pub use record::{Task, TaskId, TaskLine, TaskState};
pub use spec::TaskSpec;

pub(super) use results::TaskResults;

pub(crate) use running::{KeptTasks, TASKS};
