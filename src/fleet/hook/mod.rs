//! Hooks: the work that units are given, one piece at a time.
//!
//! The engine's own hooks are not queued, since what is due changes with every write. Each unit has
//! a row for itself and one for each of its relations, and `choice` works from those.

mod agent;
mod choice;
mod custom;
mod finish;
mod id;
mod kind;
mod lock;
mod notice;
mod operations;
mod outcome;
mod record;
mod retry;
mod turns;

pub use custom::QueuedHook;
pub use id::HookId;
pub use kind::HookKind;
pub use outcome::HookOutcome;
pub use record::Hook;

pub(super) use agent::{CharmHook, UnitCharm};
pub(super) use choice::due_hook;
pub(super) use notice::{Audience, Notice, Subject};

pub(crate) use agent::Agent;
pub(crate) use retry::{HOOKS, HookRetries};
