//! Time: the wall clock, and the state's own time, on which lengths are counted.
//!
//! A writer counts the state's time in memory, from its steady clock. Commits store how far that has
//! got, and whoever takes the state over counts on from there.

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
