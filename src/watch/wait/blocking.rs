//! Blocking a thread on a poll.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crate::sync::thread::{self, Thread, ThreadId};

/// When a blocking read gives up.
#[derive(Clone, Copy)]
pub(crate) struct Timeout(Option<Instant>);

#[expect(
    clippy::disallowed_methods,
    reason = "a timeout is no part of the state"
)]
impl Timeout {
    pub(super) const NEVER: Self = Self(None);

    pub(crate) fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(crate) fn remaining(self) -> Option<Duration> {
        self.0
            .map(|at| at.saturating_duration_since(Instant::now()))
    }
}

/// The waker of one thread. It is kept from one wait to the next, so that waiting allocates nothing.
pub(super) struct Parker {
    thread: ThreadId,
    waker: Waker,
}

impl Parker {
    /// The current thread's, which may be the one that was `kept`.
    pub(super) fn reusing(kept: Option<Box<Self>>) -> Box<Self> {
        let current = thread::current();
        kept.filter(|kept| kept.thread == current.id())
            .unwrap_or_else(|| {
                Box::new(Self {
                    thread: current.id(),
                    waker: Arc::new(Unpark(current)).into(),
                })
            })
    }

    /// Polls until that is ready, or gives `None` once the time is up.
    pub(super) fn block_on<T>(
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

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}
