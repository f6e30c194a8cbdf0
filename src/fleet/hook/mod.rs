//! Hooks: the work that units are given, one piece at a time.
//!
//! There is no queue of hooks. Each unit has a row for itself, one for each of its relations and
//! one for each counterpart. Indexes on those rows answer each question in `choice` with one
//! look-up.

mod agent;
mod choice;
mod id;
mod kind;
mod operations;
mod outcome;
mod record;

pub use id::HookId;
pub use kind::HookKind;
pub use outcome::HookOutcome;
pub use record::Hook;

pub(crate) use agent::Agent;
