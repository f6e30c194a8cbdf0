//! The recent changes to each table.

mod history;
mod memo;
mod place;
mod reader;
mod reaper;
mod segment;
mod table;
mod texts;

pub(crate) use table::LogLimits;

pub(super) use history::History;
pub(super) use place::{Link, Place, SegmentId, Shown, Sides, TopicId};
pub(super) use reader::{Gap, LogReader};
pub(super) use reaper::Reaper;
pub(super) use segment::{Part, Parts, Segment, Slot, Slots};
pub(super) use table::{Evicted, Recent, Retained, TableLog, Weight};
