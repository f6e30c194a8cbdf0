//! Running a transaction: its closure, the `on_change` reactions, and the wait for its result.

mod reactions;
mod ticket;
mod transact;
mod unreceived;

pub use ticket::Ticket;

pub(super) use reactions::Reactions;
