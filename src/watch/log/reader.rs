//! Following a topic's links back through the logs.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::place::{Place, SegmentId, TopicId};
use super::segment::{Part, Parts, Segment};
use super::table::Retained;

/// Why the logs cannot give what a watcher is owed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gap {
    /// Some of it has left.
    Lag,
    /// The state was restored.
    Mark,
}

/// The segment that a watcher last read of each table. It reaches those, and the ones after them,
/// without a lock. They are not kept alive, so a watcher that stalls holds no row.
#[derive(Default)]
pub(crate) struct Reader(SmallVec<[(SegmentId, Weak<Segment>); 1]>);

impl Reader {
    /// Adds a topic's touches after `cursor` and up to `last` to `parts`, and puts those in order.
    #[inline]
    pub(crate) fn gather(
        &mut self,
        logs: &[Arc<Retained>],
        topic: TopicId,
        (cursor, last): (Place, Place),
        parts: &mut Parts,
    ) -> Result<(), Gap> {
        let mut touch = last;
        while touch != cursor {
            let gap = || if touch.is_mark() { Gap::Mark } else { Gap::Lag };
            let segment = self.segment(logs, touch.segment()).ok_or_else(gap)?;
            let link = segment.link(touch.slot(), topic).ok_or(Gap::Lag)?;
            let (mut shown, read) = (link.shown, 1 << cursor.slot());
            if cursor.segment() == touch.segment() && shown.slots() & read != 0 {
                (shown, touch) = (shown.among(!(read | (read - 1))), cursor);
            } else {
                touch = link.before;
            }
            parts.push(Part { segment, shown });
        }
        if parts.len() > 1 {
            put_in_order(parts);
        }
        Ok(())
    }

    /// A segment, unless it has left its log.
    #[inline]
    pub(crate) fn segment(
        &mut self,
        logs: &[Arc<Retained>],
        id: SegmentId,
    ) -> Option<Arc<Segment>> {
        match self.0.iter().find(|(known, _)| *known == id) {
            Some((_, segment)) => segment.upgrade(),
            None => self.move_to(logs, id),
        }
    }

    fn move_to(&mut self, logs: &[Arc<Retained>], id: SegmentId) -> Option<Arc<Segment>> {
        let known = self
            .0
            .iter_mut()
            .find(|(known, _)| known.table() == id.table());
        let before = known.as_ref().filter(|(known, _)| known.next() == id);
        let segment = before.and_then(|(_, before)| before.upgrade()?.next.get()?.upgrade());
        let segment = segment.or_else(|| logs.get(id.table())?.get(id))?;
        match known {
            Some(known) if known.0 < id => *known = (id, Arc::downgrade(&segment)),
            Some(_) => {}
            None => self.0.push((id, Arc::downgrade(&segment))),
        }
        Some(segment)
    }
}

/// A topic of several tables may come back to a segment many times.
fn put_in_order(parts: &mut Parts) {
    parts.sort_unstable_by_key(|part| part.segment.id);
    parts.dedup_by(|later, earlier| {
        let is_same = later.segment.id == earlier.segment.id;
        if is_same {
            earlier.shown.old |= later.shown.old;
            earlier.shown.new |= later.shown.new;
        }
        is_same
    });
}
