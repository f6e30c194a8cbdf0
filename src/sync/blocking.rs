//! Blocking a thread on a poll function, and waking waiters.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::thread::{self, Thread, ThreadId};

/// When a blocking read gives up.
#[derive(Clone, Copy)]
pub(crate) struct Timeout(Option<Instant>);

#[expect(
    clippy::disallowed_methods,
    reason = "a timeout is no part of the state"
)]
impl Timeout {
    pub(crate) const NEVER: Self = Self(None);

    pub(crate) fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(crate) fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    fn remaining(self) -> Option<Duration> {
        self.0
            .map(|at| at.saturating_duration_since(Instant::now()))
    }
}

/// A waker that unparks one thread. Callers reuse it between waits, so that waiting allocates
/// nothing.
pub(crate) struct Parker {
    thread: ThreadId,
    waker: Waker,
}

impl Parker {
    /// Returns a parker for the current thread, reusing `kept` if it belongs to this thread.
    pub(crate) fn reusing(kept: Option<Box<Self>>) -> Box<Self> {
        let current = thread::current();
        kept.filter(|kept| kept.thread == current.id())
            .unwrap_or_else(|| {
                Box::new(Self {
                    thread: current.id(),
                    waker: Arc::new(Unpark(current)).into(),
                })
            })
    }

    /// Blocks until `poll` is ready, or returns `None` once the timeout has passed.
    pub(crate) fn block_on<T>(
        &self,
        timeout: Timeout,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Option<T> {
        loop {
            if let Poll::Ready(ready) = poll(&mut Context::from_waker(&self.waker)) {
                return Some(ready);
            }
            match timeout.remaining() {
                None => thread::park(),
                Some(Duration::ZERO) => return None,
                Some(remaining) => thread::park_timeout(remaining),
            }
        }
    }
}

/// Blocks until `poll` is ready. This allocates a parker, so use it only for infrequent waits.
pub(crate) fn block_on<T>(mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    let parker = Parker::reusing(None);
    loop {
        if let Some(ready) = parker.block_on(Timeout::NEVER, &mut poll) {
            return ready;
        }
    }
}

/// Runs host code and swallows its panic. One waker's panic must not leave the other waiters
/// asleep, or make a commit look failed.
pub(crate) fn contain_panic(host_code: impl FnOnce()) {
    let _reported_by_the_panic_hook = panic::catch_unwind(AssertUnwindSafe(host_code));
}

pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    (wakers.into_iter()).for_each(|waker| contain_panic(|| waker.wake()));
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}
