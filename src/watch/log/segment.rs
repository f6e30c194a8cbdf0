//! The pieces that a log is made of, and that events hold on to.

use std::any::Any;
use std::iter;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use smallvec::SmallVec;

use super::address::{Link, SLOTS, SegmentId, Shown, Sides, TopicId};
use super::memo::Memo;
use super::texts::Texts;
use crate::store::{DynDifference, Edit, Point, Position, Record, Revision, Row, TableId};

/// Consecutive changes to one table. The writer fills its slots from the front while readers share
/// it, and neither takes a lock.
pub(crate) struct Segment {
    pub(crate) id: SegmentId,
    pub(super) next: OnceLock<Weak<Self>>,
    pub(crate) memo: Memo,
    pub(crate) texts: Texts,
    /// In an `Arc` of their own, because a typed watcher may share the slots.
    slots: Arc<dyn AnySlots>,
}

pub(crate) struct Slot<R: Record> {
    /// The position of the commit that made the change.
    pub(crate) point: Point,
    pub(crate) edit: Edit<R::Key, R>,
    /// Sorted by topic.
    pub(crate) links: Box<[Link]>,
}

pub(crate) struct Slots<R: Record>(pub(crate) [OnceLock<Slot<R>>; SLOTS]);

impl<R: Record> Slots<R> {
    pub(crate) fn get(&self, slot: usize) -> Option<&Slot<R>> {
        self.0.get(slot)?.get()
    }
}

trait AnySlots: Any + Send + Sync {
    fn table(&self) -> &'static str;
    fn link(&self, slot: usize, topic: TopicId) -> Option<&Link>;
    fn point(&self, slot: usize) -> Option<&Point>;
    fn difference(&self, slot: usize) -> Option<DynDifference<'_>>;
    fn count_until(&self, revision: Revision) -> usize;
    fn free(&mut self, slots: Range<usize>);
}

impl Segment {
    pub(super) fn new<R: Record>(id: SegmentId, texts: Texts) -> Self {
        Self {
            id,
            next: OnceLock::new(),
            memo: Memo::default(),
            texts,
            slots: Arc::new(Slots::<R>([const { OnceLock::new() }; SLOTS])),
        }
    }

    /// The segment's slots, if it belongs to the table of `R`.
    #[inline]
    pub(crate) fn typed<R: Record>(&self) -> Option<&[OnceLock<Slot<R>>; SLOTS]> {
        Some(&(&*self.slots as &dyn Any).downcast_ref::<Slots<R>>()?.0)
    }

    pub(crate) fn share_slots<R: Record>(&self) -> Option<Arc<Slots<R>>> {
        let slots: Arc<dyn Any + Send + Sync> = self.slots.clone();
        slots.downcast().ok()
    }

    pub(crate) fn table(&self) -> &'static str {
        self.slots.table()
    }

    #[inline]
    pub(super) fn link(&self, slot: usize, topic: TopicId) -> Option<&Link> {
        self.slots.link(slot, topic)
    }

    pub(crate) fn position(&self, slot: usize) -> Option<Position> {
        Some(self.slots.point(slot)?.position())
    }

    pub(crate) fn difference(&self, slot: usize) -> Option<DynDifference<'_>> {
        self.slots.difference(slot)
    }

    /// The slots that the commits up to `revision` have filled, as bits.
    pub(crate) fn slots_until(&self, revision: Revision) -> u32 {
        let count = self.slots.count_until(revision);
        u32::MAX.checked_shr((SLOTS - count) as u32).unwrap_or(0)
    }

    pub(super) fn free(&mut self, slots: Range<usize>) {
        // Free the cached texts first. The log no longer counts them, and they can be far larger
        // than the rows.
        if slots.start == 0 {
            self.texts = Texts::default();
        }
        if let Some(unshared) = Arc::get_mut(&mut self.slots) {
            unshared.free(slots);
        }
    }

    /// Whether the segment will get no more changes.
    pub(crate) fn is_closed(&self) -> bool {
        self.next.get().is_some()
    }
}

impl<R: Record> AnySlots for Slots<R> {
    fn table(&self) -> &'static str {
        R::TABLE
    }

    fn link(&self, slot: usize, topic: TopicId) -> Option<&Link> {
        let links = &self.get(slot)?.links;
        links.get(
            links
                .binary_search_by_key(&topic.0, |link| link.topic.0)
                .ok()?,
        )
    }

    fn point(&self, slot: usize) -> Option<&Point> {
        Some(&self.get(slot)?.point)
    }

    fn free(&mut self, slots: Range<usize>) {
        // These rows left the CPU cache long ago. Prefetch them together, so that the misses
        // overlap.
        if slots.start == 0 {
            let edits = self
                .0
                .iter()
                .filter_map(OnceLock::get)
                .map(|slot| &slot.edit);
            (edits.flat_map(|edit| edit.old.iter().chain(&edit.new))).for_each(Row::read_ahead);
        }
        (self.0.iter_mut().take(slots.end).skip(slots.start)).for_each(|slot| drop(slot.take()));
    }

    fn count_until(&self, revision: Revision) -> usize {
        (self.0).partition_point(|slot| slot.get().is_some_and(|s| s.point.revision() <= revision))
    }

    fn difference(&self, slot: usize) -> Option<DynDifference<'_>> {
        let Edit { key, old, new } = &self.get(slot)?.edit;
        Some((
            key,
            old.as_ref().map(|row| row as _),
            new.as_ref().map(|row| row as _),
        ))
    }
}

/// Some of the changes in a segment. Every slot that it shows is filled.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) segment: Arc<Segment>,
    pub(crate) shown: Shown,
}

/// Parts sorted by table, and then in log order. The parts of one commit usually fit inline.
pub(crate) type Parts = SmallVec<[Part; 4]>;

impl Part {
    /// Parts for changes that are in no log.
    pub(crate) fn outside_the_log<R: Record>(
        table: TableId,
        changes: impl Iterator<Item = (Position, Edit<R::Key, R>)>,
    ) -> impl Iterator<Item = Self> {
        let mut changes = changes.peekable();
        iter::from_fn(move || {
            changes.peek()?;
            let (segment, mut shown) = (
                Segment::new::<R>(SegmentId::first(table), Texts::default()),
                Shown::default(),
            );
            for ((at, slot), (position, edit)) in
                segment.typed::<R>()?.iter().enumerate().zip(&mut changes)
            {
                let links = Box::default();
                slot.get_or_init(|| Slot {
                    point: position.point(),
                    edit,
                    links,
                });
                shown.add(at, Sides::BOTH);
            }
            let segment = Arc::new(segment);
            Some(Self { segment, shown })
        })
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = usize> + use<> {
        let mut left = self.shown.slots();
        iter::from_fn(move || {
            let slot = left.trailing_zeros() as usize;
            left &= left.checked_sub(1)?;
            Some(slot)
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.shown.slots().count_ones() as usize
    }

    pub(crate) fn first_position(&self) -> Option<Position> {
        self.segment.position(self.slots().next()?)
    }

    pub(crate) fn last_position(&self) -> Option<Position> {
        self.segment.position(self.shown.last_slot()?)
    }
}
