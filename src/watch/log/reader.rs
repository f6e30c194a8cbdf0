//! Following a topic's links back through the logs.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::address::{LogAddress, SegmentId, TopicId};
use super::segment::{Part, Parts, Segment};
use super::table::Retained;

/// Why the logs cannot supply a watcher's unread changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gap {
    /// Some of the changes were evicted.
    Lag,
    /// The state was restored.
    Mark,
}

/// Remembers the segment that a watcher last read in each table, so that it reaches that segment
/// and the next without a lock. The references are weak, so a stalled watcher keeps no row alive.
#[derive(Clone, Default)]
pub(crate) struct LogReader(SmallVec<[(SegmentId, Weak<Segment>); 1]>);

impl LogReader {
    /// Adds a topic's touches after `cursor` and up to `last` to `parts`, and sorts the parts.
    pub(crate) fn gather(
        &mut self,
        logs: &[Arc<Retained>],
        topic: TopicId,
        (cursor, mut last): (LogAddress, LogAddress),
        parts: &mut Parts,
    ) -> Result<(), Gap> {
        while last != cursor {
            let gap = if last.is_mark() { Gap::Mark } else { Gap::Lag };
            let (part, before) = self.follow_link(logs, topic, (cursor, last)).ok_or(gap)?;
            parts.push(part);
            last = before;
        }
        if parts.len() > 1 {
            sort_and_merge(parts);
        }
        Ok(())
    }

    /// Follows the link at `last`. Returns its touches after `cursor`, and the touch before them.
    fn follow_link(
        &mut self,
        logs: &[Arc<Retained>],
        topic: TopicId,
        (cursor, last): (LogAddress, LogAddress),
    ) -> Option<(Part, LogAddress)> {
        let segment = self.segment(logs, last.segment())?;
        let (shown, before) = segment.link(last.slot(), topic)?.after((cursor, last));
        Some((Part { segment, shown }, before))
    }

    /// A segment, unless it has left its log.
    #[inline]
    pub(crate) fn segment(
        &mut self,
        logs: &[Arc<Retained>],
        id: SegmentId,
    ) -> Option<Arc<Segment>> {
        match self.0.first() {
            Some((known, segment)) if *known == id => segment.upgrade(),
            _ => self.move_to(logs, id),
        }
    }

    #[inline(never)]
    fn move_to(&mut self, logs: &[Arc<Retained>], id: SegmentId) -> Option<Arc<Segment>> {
        // The table that was read last comes first.
        if let Some(at) = (self.0.iter()).position(|(known, _)| known.table() == id.table()) {
            self.0.swap(0, at);
        }
        let known = self
            .0
            .first_mut()
            .filter(|(known, _)| known.table() == id.table());
        if let Some((_, segment)) = known.as_ref().filter(|(known, _)| *known == id) {
            return segment.upgrade();
        }
        let before = known.as_ref().filter(|(known, _)| known.plus(1) == id);
        let segment = before.and_then(|(_, before)| before.upgrade()?.next.get()?.upgrade());
        let segment = segment.or_else(|| logs.get(id.table())?.get(id))?;
        match known {
            Some(known) if known.0 < id => *known = (id, Arc::downgrade(&segment)),
            Some(_) => {}
            None => self.0.insert(0, (id, Arc::downgrade(&segment))),
        }
        Some(segment)
    }
}

/// Sorts the parts, and merges those of the same segment. A topic of several tables may visit a
/// segment many times.
fn sort_and_merge(parts: &mut Parts) {
    parts.sort_unstable_by_key(|part| part.segment.id);
    parts.dedup_by(|later, earlier| {
        let is_same = later.segment.id == earlier.segment.id;
        if is_same {
            earlier.shown.0 |= later.shown.0;
        }
        is_same
    });
}
