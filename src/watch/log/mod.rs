//! The recent changes to each table.

mod address;
mod history;
mod memo;
mod reader;
mod reaper;
mod segment;
mod table;
mod texts;

pub(crate) use table::LogLimits;

pub(super) use address::{Link, LogAddress, SegmentId, Shown, Sides, TopicId};
pub(super) use history::History;
pub(super) use reader::{Gap, LogReader};
pub(super) use reaper::Reaper;
pub(super) use segment::{Part, Parts, Segment, Slot, Slots};
pub(super) use table::{Evicted, Recent, Retained, TableLog, Weight};
