//! The handle that puts the store, its watchers, the fleet and the stacks together.

mod builder;
mod expiry;
#[cfg(feature = "fleet")]
mod fleet_watchers;
mod handle;
mod history;
mod invariants;
pub mod migration;
#[cfg(feature = "stack")]
mod stack_watchers;
mod stats;
mod timer;
mod waiting;
mod watching;
mod write;

pub use builder::StateBuilder;
pub use handle::State;
pub use stats::Stats;
pub use timer::Timer;
pub use write::Ticket;
