//! One table's log, as the writer keeps it within its bounds.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::address::{LogAddress, SLOTS, SegmentId};
use super::segment::{Segment, Slot};
use super::texts::{Budget, Texts};
use crate::store::{Record, Revision, TableId};
use crate::sync::Mutex;

/// The size limit of a segment with more than one change. It bounds how much memory an event keeps
/// alive.
const SEGMENT_BYTES: usize = 256 << 10;

/// What each table's log may hold, unless its newest commit alone has more.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LogLimits {
    pub(crate) changes: usize,
    pub(crate) bytes: usize,
}

impl Default for LogLimits {
    fn default() -> Self {
        Self {
            changes: 8192,
            bytes: 32 << 20,
        }
    }
}

/// Segments that have left a log. Dropping rows runs host code, so drop this list only after
/// releasing the locks.
pub(crate) type Evicted = SmallVec<[Arc<Segment>; 2]>;

/// The segments of a log, oldest first. The writer takes the lock only to add or remove one.
#[derive(Default)]
pub(crate) struct Retained(Mutex<VecDeque<Arc<Segment>>>);

impl Retained {
    pub(super) fn get(&self, id: SegmentId) -> Option<Arc<Segment>> {
        let segments = self.0.lock();
        segments.get(id.since(segments.front()?.id)?).cloned()
    }
}

/// Consecutive segments of a log. Any of them may be evicted before it is fetched.
pub(crate) struct Recent {
    retained: Arc<Retained>,
    first: SegmentId,
    pub(crate) count: usize,
}

impl Recent {
    pub(crate) fn get(&self, at: usize) -> Option<Arc<Segment>> {
        self.retained.get(self.first.plus(at))
    }

    /// Drops the segments that start after `revision` from the range.
    pub(crate) fn end_at(&mut self, revision: Revision) -> Option<()> {
        let mut kept = 0;
        while kept < self.count {
            let middle = kept.midpoint(self.count);
            match self.get(middle)?.position(0)?.revision() <= revision {
                true => kept = middle + 1,
                false => self.count = middle,
            }
        }
        Some(())
    }
}

/// Roughly how many bytes a change keeps alive.
#[derive(Clone, Copy, Default)]
pub(crate) struct Weight {
    pub(crate) own: usize,
    /// The size of the new row. The table or a later change also holds that row, so it is not
    /// charged to the log. An event that holds the segment does keep it alive.
    pub(crate) shared: usize,
}

pub(crate) struct TableLog {
    limits: LogLimits,
    retained: Arc<Retained>,
    budget: Arc<Budget>,
    /// The load of each retained segment.
    loads: VecDeque<Load>,
    total: Load,
    newest: Option<Arc<Segment>>,
    /// The bytes that the newest segment keeps alive, including shared rows.
    newest_bytes: usize,
    next: SegmentId,
    /// The log holds every change after this revision.
    complete_after: Revision,
}

#[derive(Clone, Copy, Default)]
struct Load {
    changes: usize,
    bytes: usize,
    /// The revision of the last change.
    revision: Revision,
}

impl Load {
    fn add(&mut self, bytes: usize, revision: Revision) {
        (self.changes, self.bytes) = (self.changes + 1, self.bytes.saturating_add(bytes));
        self.revision = revision;
    }
}

impl TableLog {
    pub(crate) fn new(table: TableId, limits: LogLimits, retained: Arc<Retained>) -> Self {
        Self {
            limits,
            retained,
            budget: Arc::new(Budget::new(limits.bytes)),
            loads: VecDeque::new(),
            total: Load::default(),
            newest: None,
            newest_bytes: 0,
            next: SegmentId::first(table),
            complete_after: Revision::default(),
        }
    }

    /// Adds one commit's changes. `make` builds each change's slot, and is told whether the slot is
    /// the commit's last in its segment. Such a slot weighs `run_bytes` more.
    pub(crate) fn append<R: Record, T>(
        &mut self,
        changes: impl Iterator<Item = (Weight, T)>,
        run_bytes: usize,
        mut make: impl FnMut(T, LogAddress, bool) -> Slot<R>,
    ) {
        // Eviction removes whole segments, so keep each segment to a small share of the log.
        let slots = (self.limits.changes / 16).clamp(1, SLOTS);
        let room = (self.limits.bytes / 16).min(SEGMENT_BYTES);
        let own = |weight: Weight| weight.own.saturating_add(size_of::<Slot<R>>());
        let held = |weight: Weight| own(weight).saturating_add(weight.shared);
        let mut changes = changes.peekable();
        while let Some((weight, change)) = changes.next() {
            let fits = self.newest_bytes.saturating_add(held(weight)) <= room;
            if !fits || self.loads.back().is_none_or(|load| load.changes >= slots) {
                let texts = Texts::within(&self.budget);
                self.add_segment(Arc::new(Segment::new::<R>(self.next, texts)));
            }
            let Some((segment, load)) = self.newest.as_ref().zip(self.loads.back_mut()) else {
                return;
            };
            self.newest_bytes = self.newest_bytes.saturating_add(held(weight));
            let ends_run = changes.peek().is_none_or(|(next, _)| {
                load.changes + 1 >= slots || self.newest_bytes.saturating_add(held(*next)) > room
            });
            let more = if ends_run { run_bytes } else { 0 };
            self.newest_bytes = self.newest_bytes.saturating_add(more);
            if let Some(empty) = segment.typed().and_then(|slots| slots.get(load.changes)) {
                let address = LogAddress::new(segment.id, load.changes);
                let slot = empty.get_or_init(|| make(change, address, ends_run));
                let bytes = own(weight).saturating_add(more);
                load.add(bytes, slot.point.revision());
                self.total.add(bytes, slot.point.revision());
            }
        }
    }

    fn add_segment(&mut self, segment: Arc<Segment>) {
        self.retained.0.lock().push_back(Arc::clone(&segment));
        if let Some(previous) = &self.newest {
            previous.next.get_or_init(|| Arc::downgrade(&segment));
        }
        self.loads.push_back(Load::default());
        self.newest_bytes = 0;
        (self.newest, self.next) = (Some(segment), self.next.plus(1));
    }

    /// Evicts old segments until the log is within its limits, but never any part of the commit at
    /// `newest`.
    pub(crate) fn trim(&mut self, newest: Revision, evicted: &mut Evicted) {
        while (self.is_over() || self.budget.is_crowded(self.total.bytes))
            && let Some(load) = self.loads.pop_front_if(|load| load.revision < newest)
        {
            self.total.changes -= load.changes;
            self.total.bytes = self.total.bytes.saturating_sub(load.bytes);
            self.complete_after = load.revision;
            let segment = self.retained.0.lock().pop_front();
            evicted.extend(segment.inspect(|segment| segment.texts.leave()));
        }
        self.budget.set_rows(self.total.bytes);
        // One huge commit must not leave huge lists behind.
        if self.loads.capacity() > 4 * self.loads.len() + SLOTS {
            self.loads.shrink_to_fit();
            self.retained.0.lock().shrink_to_fit();
        }
        self.newest.take_if(|_| self.loads.is_empty());
    }

    pub(crate) fn is_over(&self) -> bool {
        self.total.changes > self.limits.changes || self.total.bytes > self.limits.bytes
    }

    /// Evicts every change.
    pub(crate) fn clear(&mut self, evicted: &mut Evicted) {
        if self.newest.take().is_some() {
            let segments = std::mem::take(&mut *self.retained.0.lock());
            evicted.extend(
                segments
                    .into_iter()
                    .inspect(|segment| segment.texts.leave()),
            );
            self.complete_after = std::mem::take(&mut self.total).revision;
            self.loads = VecDeque::new();
            self.budget.set_rows(0);
        }
    }

    /// Evicts every change, and marks the log as complete only after `revision`.
    pub(crate) fn restart_at(&mut self, revision: Revision, evicted: &mut Evicted) {
        self.clear(evicted);
        self.complete_after = revision;
    }

    /// The segments with changes after `revision`, or `None` if some of those changes were evicted.
    pub(crate) fn since(&self, revision: Revision) -> Option<Recent> {
        let earlier = self.loads.partition_point(|load| load.revision <= revision);
        let count = self.loads.len() - earlier;
        (revision >= self.complete_after).then(|| Recent {
            retained: Arc::clone(&self.retained),
            first: self.next.minus(count),
            count,
        })
    }

    pub(crate) fn complete_after(&self) -> Revision {
        self.complete_after
    }

    /// The number of changes in the log, and their size in bytes.
    pub(crate) fn size(&self) -> (usize, usize) {
        (
            self.total.changes,
            self.total.bytes.saturating_add(self.budget.texts()),
        )
    }
}
