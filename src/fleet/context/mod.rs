//! A hook's context: what Juju's hook tools read and write while one hook runs.

mod arguments;
mod command_line;
mod environment;
mod error;
mod relations;
mod reply;
mod secrets;
mod serving;
mod tool;
mod unit;

pub use error::ToolError;
pub use reply::{Format, Reply};
pub use serving::HookContext;
pub use tool::{Tool, Values};
