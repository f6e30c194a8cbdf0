//! Tasks: an operator's actions on units. A charm declares them, and each runs at most once.

mod error;
mod id;
mod operations;
mod record;
mod results;
mod running;
mod spec;
mod state;

pub use error::TaskError;
pub use id::TaskId;
pub use record::{Task, TaskLine};
pub use spec::TaskSpec;
pub use state::TaskState;

pub(super) use results::TaskResults;

pub(crate) use running::{KeptTasks, TASKS};
