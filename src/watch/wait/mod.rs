//! Waiting for events: blocking, in `select!`, async, and for many watchers at once.

mod set;
mod signals;
mod waiters;
mod waiting;

pub use set::WatchSet;
pub use signals::Stopper;
pub use waiting::Events;

pub(super) use signals::Signals;
pub(super) use waiters::{Waiters, WakerSlot, Woken};
