//! A topic: the state that all watchers of one selection share. It records the last touch, and the
//! waiting watchers.

use std::sync::atomic as unexplored;

use super::selection::Selection;
use crate::store::TableId;
use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use crate::watch::log::{Link, LogAddress, Shown, TopicId};
use crate::watch::wait::{Waiters, WakerSlot, Woken};

/// A family of topics. Within a family, a key, an index value or a set of tables identifies each
/// topic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Tables,
    Keys(TableId),
    /// The second field is the index's place in its table.
    Index(TableId, usize),
    Values(TableId, usize),
    /// A union of other topics.
    Union,
}

/// The sequence number of a large commit. It wraps around, which at worst sends a watcher a
/// snapshot.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct LargeNumber(pub(crate) u32);

impl LargeNumber {
    pub(crate) fn is_after(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() > 0
    }
}

pub(crate) struct Topic {
    /// The address of the newest touch. It is stored only once the whole commit is in the logs, so
    /// a reader can follow it without a lock.
    last: AtomicU64,
    closed: AtomicBool,
    /// The number of the newest large commit that touched the topic.
    last_large: unexplored::AtomicU32,
    pub(crate) id: TopicId,
    pub(crate) waiters: Waiters,
    /// The newest link: its address, its `before` and its `shown`. This field and `watchers` change
    /// only under the hub's lock.
    linked: [AtomicU64; 3],
    watchers: unexplored::AtomicUsize,
    /// How many of the watchers have read an event or resumed successfully. The others will start
    /// with a snapshot, and so need no commits.
    readers: unexplored::AtomicUsize,
    pub(crate) source: Source,
    pub(crate) selection: Selection,
}

impl Topic {
    pub(super) fn new(id: TopicId, source: Source, selection: Selection) -> Self {
        let LogAddress(start) = LogAddress::mark(0);
        Self {
            last: AtomicU64::new(start),
            closed: AtomicBool::new(false),
            last_large: 0.into(),
            id,
            waiters: Waiters::default(),
            linked: [start, start, 0].map(AtomicU64::new),
            watchers: 0.into(),
            readers: 0.into(),
            source,
            selection,
        }
    }

    pub(super) fn add_watcher(&self) {
        self.watchers.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn remove_watcher(&self) {
        self.watchers.fetch_sub(1, Ordering::Relaxed);
    }

    /// How many watchers follow the topic directly, and not through a union.
    pub(crate) fn watchers(&self) -> usize {
        self.watchers.load(Ordering::Relaxed)
    }

    pub(crate) fn add_reader(&self) {
        self.readers.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn remove_reader(&self) {
        self.readers.fetch_sub(1, Ordering::Relaxed);
    }

    pub(crate) fn readers(&self) -> usize {
        self.readers.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn last_large(&self) -> LargeNumber {
        LargeNumber(self.last_large.load(Ordering::Relaxed))
    }

    pub(crate) fn set_last_large(&self, number: LargeNumber) {
        self.last_large.store(number.0, Ordering::Relaxed);
    }

    /// Creates the link for more touches in one segment, the last of which is at `address`. Readers
    /// see the link after [`publish`](Self::publish).
    pub(crate) fn link(&self, address: LogAddress, touches: Shown) -> Link {
        let [previous, before, shown] = self.linked.each_ref().map(|w| w.load(Ordering::Relaxed));
        let (before, mut shown) = match LogAddress(previous).segment() == address.segment() {
            true => (LogAddress(before), Shown(shown)),
            false => (LogAddress(previous), Shown::default()),
        };
        shown.0 |= touches.0;
        for (word, value) in self.linked.iter().zip([address.0, before.0, shown.0]) {
            word.store(value, Ordering::Release);
        }
        let topic = self.id;
        Link {
            topic,
            shown,
            before,
        }
    }

    /// Returns the link at [`last`](Self::last), which spares readers a search of the log. Returns
    /// `None` if a commit has begun to add another link. The address is written first and read
    /// last, so a torn read is detected.
    #[inline]
    pub(crate) fn link_at(&self, last: LogAddress) -> Option<Link> {
        let [address, before, shown] = &self.linked;
        let link = Link {
            topic: self.id,
            shown: Shown(shown.load(Ordering::Acquire)),
            before: LogAddress(before.load(Ordering::Acquire)),
        };
        (address.load(Ordering::Relaxed) == last.0).then_some(link)
    }

    /// Makes new links visible to readers, and adds the waiting watchers to `woken`.
    pub(crate) fn publish(&self, woken: &mut Woken) {
        let newest = self.linked[0].load(Ordering::Relaxed);
        if self.last.load(Ordering::Relaxed) != newest {
            self.last.store(newest, Ordering::Release);
            self.waiters.release(woken);
        }
    }

    /// Makes each of the topic's watchers start again with a snapshot.
    pub(crate) fn force_snapshot(&self, mark: LogAddress, woken: &mut Woken) {
        self.linked[0].store(mark.0, Ordering::Relaxed);
        self.publish(woken);
    }

    /// Closes the topic, and adds all its waiters to `woken`.
    pub(crate) fn close(&self, woken: &mut Woken) {
        self.closed.store(true, Ordering::Release);
        self.waiters.close(woken);
    }

    #[inline]
    pub(crate) fn last(&self) -> LogAddress {
        LogAddress(self.last.load(Ordering::Acquire))
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    /// Arranges for the next touch to wake the slot's waker. Returns false instead if the topic was
    /// touched since `cursor`, or is closed.
    #[inline]
    pub(crate) fn arm(&self, slot: &WakerSlot, cursor: LogAddress) -> bool {
        self.waiters.wait(slot);
        let is_idle = self.last() == cursor && !self.is_closed();
        if !is_idle {
            slot.stop_waiting();
        }
        is_idle
    }
}
