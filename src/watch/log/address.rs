//! Addresses of changes in the logs, and the links that chain a topic's changes together.

use crate::store::TableId;

/// The most changes in a segment, so that one word has two bits for each.
pub(super) const SLOTS: usize = 32;

const NUMBER_BITS: u32 = 43;

/// A table, and the number of one of its segments.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentId(u64);

impl SegmentId {
    pub(crate) fn first(table: TableId) -> Self {
        Self((table.index() as u64) << NUMBER_BITS)
    }

    pub(super) fn plus(self, segments: usize) -> Self {
        Self(self.0 + segments as u64)
    }

    pub(super) fn minus(self, segments: usize) -> Self {
        Self(self.0 - segments as u64)
    }

    #[inline]
    pub(crate) fn table(self) -> usize {
        (self.0 >> NUMBER_BITS) as usize
    }

    /// How many segments after `other` this segment comes, in the same table.
    pub(super) fn since(self, other: Self) -> Option<usize> {
        usize::try_from(self.0.checked_sub(other.0)?).ok()
    }
}

/// The address of one change in one table's log, or a mark, which is in no log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LogAddress(pub(crate) u64);

impl LogAddress {
    const MARK: u64 = u64::MAX << (NUMBER_BITS + SLOTS.ilog2());

    pub(super) fn new(segment: SegmentId, slot: usize) -> Self {
        Self(segment.0 * SLOTS as u64 + slot as u64)
    }

    /// A topic starts at mark 0, and each restore moves it to a new mark. A watcher that reaches a
    /// later mark needs a snapshot.
    pub(crate) fn mark(number: u64) -> Self {
        Self(Self::MARK | number)
    }

    pub(super) fn is_mark(self) -> bool {
        self.0 >= Self::MARK
    }

    #[inline]
    pub(crate) fn segment(self) -> SegmentId {
        SegmentId(self.0 / SLOTS as u64)
    }

    #[inline]
    pub(crate) fn slot(self) -> usize {
        (self.0 % SLOTS as u64) as usize
    }
}

/// Whether a change's old row is shown, and whether its new one is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Sides {
    pub(crate) old: bool,
    pub(crate) new: bool,
}

impl Sides {
    pub(crate) const BOTH: Self = Self {
        old: true,
        new: true,
    };

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            old: self.old || other.old,
            new: self.new || other.new,
        }
    }
}

/// The [`Sides`] of each slot of a segment: the old ones in the lower half, the new in the upper.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shown(pub(crate) u64);

impl Shown {
    pub(crate) const ALL: Self = Self(u64::MAX);

    pub(crate) fn add(&mut self, slot: usize, sides: Sides) {
        self.0 |= (u64::from(sides.old) | u64::from(sides.new) << SLOTS) << slot;
    }

    /// A bit for each slot whose old or new row is shown.
    #[inline]
    pub(crate) fn slots(self) -> u32 {
        (self.0 | self.0 >> SLOTS) as u32
    }

    pub(crate) fn last_slot(self) -> Option<usize> {
        Some(self.slots().checked_ilog2()? as usize)
    }

    #[inline]
    pub(crate) fn sides(self, slot: usize) -> Sides {
        Sides {
            old: self.0 >> slot & 1 == 1,
            new: self.0 >> slot >> SLOTS & 1 == 1,
        }
    }

    #[inline]
    pub(crate) fn among(self, slots: u32) -> Self {
        Self(self.0 & (u64::from(slots) << SLOTS | u64::from(slots)))
    }
}

/// Unique among the topics of a state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TopicId(pub(crate) u64);

/// Points from a change that touched a topic to the topic's earlier changes, so that a reader
/// visits no others. A link is stored in the log, and is evicted with its change. A topic that
/// selects every change needs a link only at each commit's last change in a segment.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) topic: TopicId,
    /// The topic's touches in this segment since it was last touched in another, including this
    /// touch.
    pub(crate) shown: Shown,
    /// The touch before those in `shown`.
    pub(crate) before: LogAddress,
}

impl Link {
    /// Returns the link's touches after `cursor`, and the touch before them. `last` is the link's
    /// own address.
    #[inline]
    pub(crate) fn after(&self, (cursor, last): (LogAddress, LogAddress)) -> (Shown, LogAddress) {
        let read = 1 << cursor.slot();
        match cursor.segment() == last.segment() && self.shown.slots() & read != 0 {
            true => (self.shown.among(!(read | (read - 1))), cursor),
            false => (self.shown, self.before),
        }
    }
}
