//! What all the watchers of one selection share: when it was touched, and who waits for it.

use std::sync::atomic as unexplored;

use super::routes::Source;
use super::selection::Selection;
use super::waiters::{Seat, Waiters, Woken};
use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// Only its own thread can free a spare event, and an idle thread never does. For fewer watchers
/// than this, that is not worth the few microseconds that spares would save a commit's readers.
const CROWD: usize = 32;

pub(super) struct Topic {
    /// The newest version that touched the selection. It is stored only once that version is in
    /// the log, so a reader needs no lock to follow it.
    last: AtomicU64,
    closed: AtomicBool,
    pub(super) id: TopicId,
    pub(super) selection: Selection,
    pub(super) source: Source,
    pub(super) waiters: Waiters,
    /// These three change only under the routes' lock.
    watchers: unexplored::AtomicUsize,
    run_start: unexplored::AtomicU64,
    before_run: unexplored::AtomicU64,
}

/// Unique in the process, unlike a topic's address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TopicId(u64);

impl TopicId {
    pub(super) const NONE: Self = Self(0);
}

/// Leads from a commit in the log back to the earlier ones that touched a topic, so that a reader
/// visits no others. It lies in the log, and so leaves with it.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) topic: TopicId,
    /// Every version from this one up to the commit's touched the topic.
    pub(super) run_start: u64,
    /// The touch before those, or zero.
    pub(super) before_run: u64,
}

impl Topic {
    pub(super) fn new(source: Source, selection: Selection) -> Self {
        static NEXT_ID: unexplored::AtomicU64 = unexplored::AtomicU64::new(1);
        Self {
            last: AtomicU64::new(0),
            closed: AtomicBool::new(false),
            id: TopicId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            selection,
            source,
            waiters: Waiters::default(),
            watchers: 0.into(),
            run_start: 0.into(),
            before_run: 0.into(),
        }
    }

    pub(super) fn add_watcher(&self) {
        self.watchers.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns whether that was the last.
    pub(super) fn remove_watcher(&self) -> bool {
        self.watchers.fetch_sub(1, Ordering::Relaxed) == 1
    }

    /// Whether its events are worth keeping for the next watcher.
    pub(super) fn is_crowded(&self) -> bool {
        self.watchers.load(Ordering::Relaxed) >= CROWD
    }

    /// The link for `version`, which is about to [`touch`](Self::touch) it.
    pub(super) fn link(&self, version: u64) -> Link {
        let last = self.last.load(Ordering::Relaxed);
        if last + 1 < version {
            self.run_start.store(version, Ordering::Relaxed);
            self.before_run.store(last, Ordering::Relaxed);
        }
        Link {
            topic: self.id,
            run_start: self.run_start.load(Ordering::Relaxed),
            before_run: self.before_run.load(Ordering::Relaxed),
        }
    }

    /// Tells its watchers of a version, and leaves those who wait to `woken`.
    pub(super) fn touch(&self, version: u64, woken: &mut Woken) {
        self.last.store(version, Ordering::Release);
        self.waiters.release(woken);
    }

    /// Releases the waiting for the last time.
    pub(super) fn close(&self, woken: &mut Woken) {
        self.closed.store(true, Ordering::Release);
        self.waiters.close(woken);
    }

    #[inline(always)]
    pub(super) fn last(&self) -> u64 {
        self.last.load(Ordering::Acquire)
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    /// Has the seat's waker woken by the next touch. Returns false instead if there has been a
    /// touch since `cursor`, or can be no more.
    #[inline]
    pub(super) fn arm(&self, seat: &Seat, cursor: u64) -> bool {
        self.waiters.wait(seat);
        let idle = self.last() <= cursor && !self.is_closed();
        if !idle {
            seat.stop_waiting();
        }
        idle
    }
}
