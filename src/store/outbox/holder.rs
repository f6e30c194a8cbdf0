//! Detects a thread that would deadlock by waiting for a batch that it holds itself.
//!
//! Moving a batch to another thread cannot be observed. A batch therefore counts as held by the
//! thread that last received or read it. That thread's wait is refused only if no other thread
//! touches the batch within a second.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use crate::store::{Published, Revision};
use crate::sync::{LONGEST_GRACE, Timeout, nap, thread_local, thread_token};

thread_local! {
    static TOUCHED: RefCell<Vec<Weak<BatchHolder>>> = const { RefCell::new(Vec::new()) };
}

/// Records which thread holds one batch. It lives until the call that confirms or fails the batch
/// returns.
pub(super) struct BatchHolder {
    published: Arc<Published>,
    first: Revision,
    last: Revision,
    /// Whether the batch is a replica's. `apply` publishes a replica's commits, no matter who holds
    /// their batch.
    is_replica: bool,
    thread: AtomicU64,
    is_resolving: AtomicBool,
}

impl BatchHolder {
    pub(super) fn new(
        published: Arc<Published>,
        [first, last]: [Revision; 2],
        is_replica: bool,
    ) -> Arc<Self> {
        let thread = AtomicU64::new(0);
        let holder = Arc::new(Self {
            published,
            first,
            last,
            is_replica,
            thread,
            is_resolving: AtomicBool::new(false),
        });
        holder.touch();
        holder
    }

    /// Notes that this thread has the batch.
    pub(super) fn touch(self: &Arc<Self>) {
        if self.thread.swap(thread_token(), Ordering::Relaxed) != thread_token() {
            let _thread_is_ending = TOUCHED.try_with(|touched| {
                let mut touched = touched.borrow_mut();
                if touched.len() == touched.capacity() {
                    touched.retain(|holder| holder.strong_count() > 0);
                }
                touched.push(Arc::downgrade(self));
            });
        }
    }

    /// Notes that this thread is confirming or failing the batch. That runs the host's wakers, and
    /// a waker that blocked would keep this thread from taking the next batch.
    pub(super) fn start_resolving(self: &Arc<Self>) {
        self.touch();
        self.is_resolving.store(true, Ordering::Relaxed);
    }

    fn hold(&self) -> BatchHold {
        let is_this_threads = self.thread.load(Ordering::Relaxed) == thread_token();
        if is_this_threads && self.is_resolving.load(Ordering::Relaxed) {
            return BatchHold::Next;
        }
        let next = self.published.snapshot().revision().next();
        match is_this_threads && next <= self.last {
            true if self.first <= next && !self.is_replica => BatchHold::Next,
            true => BatchHold::Some,
            false => BatchHold::None,
        }
    }
}

/// Whether this thread holds any of a state's unpublished batches.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BatchHold {
    #[default]
    None,
    Some,
    /// This thread holds the next batch, so nothing is published until it confirms or fails that
    /// batch.
    Next,
}

/// Identifies a state by address, to look up which of its batches this thread holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct HeldBatches(usize);

impl HeldBatches {
    pub(crate) fn of(published: &Published) -> Self {
        Self(std::ptr::from_ref(published).addr())
    }

    pub(crate) fn hold(self) -> BatchHold {
        let touched = TOUCHED
            .try_with(|touched| Vec::from_iter(touched.borrow().iter().filter_map(Weak::upgrade)));
        let own = (touched.iter().flatten()).filter(|holder| Self::of(&holder.published) == self);
        own.map(|holder| holder.hold()).max().unwrap_or_default()
    }

    /// Returns whether this thread holds no batch. It first waits up to a second, in case a batch
    /// has moved to a thread that has not touched it yet.
    pub(in crate::store) fn is_released(self) -> bool {
        let mut timeout = None;
        while self.hold() != BatchHold::None {
            if timeout
                .get_or_insert_with(|| Timeout::after(LONGEST_GRACE))
                .has_passed()
            {
                return false;
            }
            nap();
        }
        true
    }
}

/// Calls `wait` until it returns a result. Returns `None` instead if this thread holds the next
/// batch, since the wait could then never end.
pub(crate) fn wait_unless_holding_batch<W, T>(
    waiter: &mut W,
    hold: impl Fn(&W) -> BatchHold,
    mut wait: impl FnMut(&mut W, Timeout) -> Option<T>,
) -> Option<T> {
    loop {
        let before = hold(waiter);
        let timeout = match before {
            BatchHold::None => Timeout::NEVER,
            _ => Timeout::after(LONGEST_GRACE),
        };
        let result = wait(waiter, timeout);
        if result.is_some() || (before == BatchHold::Next && hold(waiter) == BatchHold::Next) {
            return result;
        }
    }
}
