//! The commits of one event, and how they are gathered from the log.

use std::ops::Range;

use smallvec::SmallVec;

use super::delivery::Due;
use super::log::Log;
use super::segment::Segment;
use crate::store::Commit;
use crate::sync::Mutex;

/// Runs of consecutive versions, and the segments that they lie in. Both lists start with the
/// newest, since that is where the links start.
#[derive(Clone, Default)]
pub(super) struct Window {
    runs: SmallVec<[Range<u64>; 1]>,
    segments: SmallVec<[Segment; 1]>,
}

impl Window {
    /// Adds the touches that are due. It fails if some have left the log.
    pub(super) fn add_touches(&mut self, log: &Mutex<Log>, due: Due) -> Option<()> {
        let mut touch = due.last;
        while touch > due.cursor {
            let link = self.reach(log, touch)?.entry(touch)?.link(due.topic)?;
            self.add_earlier(log, link.run_start.max(due.cursor + 1)..touch + 1)?;
            touch = link.before_run;
        }
        Some(())
    }

    /// Adds versions from before all that it has. It fails if some have left the log.
    pub(super) fn add_earlier(&mut self, log: &Mutex<Log>, run: Range<u64>) -> Option<()> {
        let mut end = run.end;
        while end > run.start {
            end = self.reach(log, end - 1)?.first;
        }
        self.runs.push(run);
        Some(())
    }

    /// The segment of a version that is no later than any asked for before. The log is locked
    /// only to fetch a segment, so a long walk holds up no commit.
    fn reach(&mut self, log: &Mutex<Log>, version: u64) -> Option<&Segment> {
        if (self.segments.last()).is_none_or(|oldest| oldest.first > version) {
            let segment = log.lock().segment_of(version)?.clone();
            self.segments.push(segment);
        }
        self.segments.last()
    }

    pub(super) fn first(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.start)
    }

    #[inline]
    pub(super) fn last(&self) -> u64 {
        self.runs.first().map_or(0, |run| run.end.saturating_sub(1))
    }

    pub(super) fn is_small(&self) -> bool {
        self.segments.len() <= 2 && !self.segments.iter().any(|segment| segment.oversized)
    }

    pub(super) fn lies_in_segments_of(&self, other: &Self) -> bool {
        (self.segments.iter()).all(|own| other.segments.iter().any(|theirs| theirs.is(own)))
    }

    pub(super) fn commits(&self) -> impl Iterator<Item = &Commit> {
        self.commits_after(0)
    }

    #[inline]
    pub(super) fn commits_after(&self, version: u64) -> impl Iterator<Item = &Commit> {
        let later = self.runs.partition_point(|run| run.end > version + 1);
        (self.runs.iter().take(later).rev())
            .flat_map(move |run| run.start.max(version + 1)..run.end)
            .filter_map(|version| self.commit(version))
    }

    #[inline]
    pub(super) fn commit(&self, version: u64) -> Option<&Commit> {
        let at = (self.segments).partition_point(|segment| segment.first > version);
        Some(&self.segments.get(at)?.entry(version)?.commit)
    }
}
