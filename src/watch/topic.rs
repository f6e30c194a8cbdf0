//! What all the watchers of one selection share: when it was touched, and who waits for it.

use std::sync::OnceLock;
use std::task::Waker;

use smallvec::SmallVec;

use super::log::Landing;
use super::routes::Source;
use super::selection::Selection;
use super::waiters::{Ticket, Waiters, Woken};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(super) struct Topic {
    /// The newest version that touched the selection. It is stored only under the lock, and
    /// only once that version is in the log, so a reader needs no lock to follow it.
    last: AtomicU64,
    /// Unique in the process, unlike its address.
    pub(super) id: u64,
    pub(super) selection: Selection,
    pub(super) source: Source,
    inner: Mutex<Inner>,
    /// Made when first needed, since most topics of single keys never have a waiter.
    waiters: OnceLock<Waiters>,
    closed: AtomicBool,
}

#[derive(Default)]
struct Inner {
    /// The touch before `last`.
    previous: u64,
    /// The newest touch known to have left the log.
    lost: u64,
    /// The later touches, as one span for each segment of the log. That is as exact as it need
    /// be to tell whether a watcher has missed one, in space that does not grow with their number.
    spans: SmallVec<[Span; 2]>,
}

struct Span {
    first: u64,
    last: u64,
}

impl Topic {
    pub(super) fn new(source: Source, selection: Selection) -> Self {
        static NEXT_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Self {
            last: AtomicU64::new(0),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            selection,
            source,
            inner: Mutex::default(),
            waiters: OnceLock::new(),
            closed: AtomicBool::new(false),
        }
    }

    /// Records a touch, and moves every waiting waker to `woken`.
    pub(super) fn touch(&self, at: Landing, woken: &mut Woken) {
        let previous = self.last.load(Ordering::Relaxed);
        if previous == at.version {
            return;
        }
        let mut inner = self.inner.lock();
        inner.previous = previous;
        match inner.spans.last_mut() {
            Some(span) if span.last >= at.segment => span.last = at.version,
            _ => {
                while inner
                    .spans
                    .first()
                    .is_some_and(|span| span.last < at.oldest)
                {
                    inner.lost = inner.spans.remove(0).last;
                }
                inner.spans.push(Span {
                    first: at.version,
                    last: at.version,
                });
            }
        }
        self.last.store(at.version, Ordering::Release);
        self.release_waiters(woken);
    }

    /// Releases the waiting for the last time.
    pub(super) fn close(&self, woken: &mut Woken) {
        let _touches = self.inner.lock();
        self.closed.store(true, Ordering::Release);
        self.release_waiters(woken);
    }

    #[inline]
    pub(super) fn last(&self) -> u64 {
        self.last.load(Ordering::Acquire)
    }

    /// The versions that a watcher at `cursor` must read, given that the last touch is after it.
    /// The first of them is still in the log exactly when the first missed touch is.
    pub(super) fn unread(&self, cursor: u64) -> (u64, u64) {
        let inner = self.inner.lock();
        let last = self.last.load(Ordering::Relaxed);
        let read = inner.spans.partition_point(|span| span.last <= cursor);
        let first = match inner.spans.get(read) {
            _ if inner.previous <= cursor => last,
            Some(span) if inner.lost <= cursor => span.first.max(cursor + 1),
            _ => cursor + 1,
        };
        (first, last)
    }

    /// Has `waker` woken by the next touch, in place of the one that `ticket` stands for. Returns
    /// false instead if there has been a touch since `cursor`, or can be no more.
    pub(super) fn arm(&self, cursor: u64, waker: &Waker, ticket: &mut Option<Ticket>) -> bool {
        let waiters = self.waiters.get().unwrap_or_else(|| {
            let shards = match self.source {
                Source::Keys(_) | Source::Values(..) => 1,
                _ => 8,
            };
            // Under this lock, a touch either finds the waiters or is seen by the first of them.
            let _touches = self.inner.lock();
            self.waiters.get_or_init(|| Waiters::new(shards))
        });
        waiters.join(waker, ticket, || {
            self.last() <= cursor && !self.closed.load(Ordering::Acquire)
        });
        ticket.is_some()
    }

    /// Takes back the waker that `ticket` stands for, unless a touch has released it.
    pub(super) fn disarm(&self, ticket: &mut Option<Ticket>) -> Option<Waker> {
        self.waiters.get()?.leave(ticket)
    }

    fn release_waiters(&self, woken: &mut Woken) {
        if let Some(waiters) = self.waiters.get() {
            waiters.release(woken);
        }
    }
}
