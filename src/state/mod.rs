//! The handle that puts the store, its watchers, the fleet and the stacks together.

mod builder;
mod expiry;
#[cfg(feature = "fleet")]
mod fleet_watchers;
mod handle;
mod history;
mod invariants;
pub mod migration;
mod reactions;
#[cfg(feature = "stack")]
mod stack_watchers;
mod stats;
mod ticket;
mod timer;
mod unreceived;
mod waiting;
mod watching;

pub use builder::StateBuilder;
pub use handle::State;
pub use stats::Stats;
pub use ticket::Ticket;
pub use timer::Timer;
