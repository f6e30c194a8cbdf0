//! Time: the wall clock, and the state's own time, which measures durations.
//!
//! A writer counts the state's time in memory, from its steady clock. Commits store the count, and
//! the next writer continues from the stored value.

mod clocks;
mod keeper;
mod moment;
mod record;
mod timestamp;

pub use timestamp::Timestamp;

pub(crate) use clocks::Clocks;
pub(crate) use moment::{End, Moment, Scale};
pub(crate) use record::{Schedule, TimeRecord};

pub(super) use keeper::Timekeeper;
