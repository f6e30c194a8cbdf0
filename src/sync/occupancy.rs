//! Who holds a lock, since when, and how many wait for it.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::thread_local;

/// Tracks the use of one lock, for `Stats` and for detecting a thread that would wait for itself.
pub(crate) struct Occupancy {
    /// The token of the thread that holds the lock, or zero.
    holder: AtomicU64,
    /// When the lock was last taken, in nanoseconds from `start`.
    taken_at: AtomicU64,
    start: Instant,
    waiting: AtomicUsize,
}

/// Counts as one waiter until it is dropped.
pub(crate) struct WaitGuard<'a>(&'a Occupancy);

#[expect(clippy::disallowed_methods, reason = "only `Stats` shows these times")]
impl Occupancy {
    pub(crate) fn new() -> Self {
        Self {
            holder: AtomicU64::new(0),
            taken_at: AtomicU64::new(0),
            start: Instant::now(),
            waiting: AtomicUsize::new(0),
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.holder.load(Ordering::Relaxed) != 0
    }

    pub(crate) fn is_held_by_this_thread(&self) -> bool {
        // Only this thread ever stores its own token, so no ordering is needed.
        self.holder.load(Ordering::Relaxed) == thread_token()
    }

    /// How long the current holder has held the lock, or `None` if the lock is free.
    pub(crate) fn held_for(&self) -> Option<Duration> {
        (self.holder.load(Ordering::Acquire) != 0).then(|| {
            let taken_at = Duration::from_nanos(self.taken_at.load(Ordering::Relaxed));
            self.start.elapsed().saturating_sub(taken_at)
        })
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.load(Ordering::Relaxed)
    }

    pub(crate) fn wait(&self) -> WaitGuard<'_> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        WaitGuard(self)
    }

    pub(super) fn enter(&self) {
        let now = u64::try_from(self.start.elapsed().as_nanos()).unwrap_or(u64::MAX);
        self.taken_at.store(now, Ordering::Relaxed);
        self.holder.store(thread_token(), Ordering::Release);
    }

    pub(super) fn leave(&self) {
        self.holder.store(0, Ordering::Relaxed);
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A number that no other thread has, and that is never zero.
pub(crate) fn thread_token() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local! {
        static TOKEN: u64 = NEXT.fetch_add(1, Ordering::Relaxed);
    }
    TOKEN.with(|token| *token)
}
