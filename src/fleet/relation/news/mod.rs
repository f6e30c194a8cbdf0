//! Tracking which arrivals, changes and departures each unit has yet to be told of.

pub(super) mod counterpart;
pub(super) mod cursor;
pub(super) mod presence;
mod search;
pub(super) mod sequence;
