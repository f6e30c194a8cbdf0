//! The ways to wait for an event, all built on [`Watcher::poll_recv`].

use std::future;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::waiters::Seat;
use super::{Event, WatchError, Watcher};
use crate::sync::{Condvar, Mutex};

impl Watcher {
    /// Blocks until there is an event. Never call it with a transaction open on this thread, as
    /// nothing could commit.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended.
    pub fn recv(&mut self) -> Result<Event, WatchError> {
        loop {
            if let Some(event) = self.recv_until(Timeout::NEVER)? {
                return Ok(event);
            }
        }
    }

    /// Blocks until there is an event, or gives `None` once `timeout` has passed.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Event>, WatchError> {
        self.recv_until(Timeout::after(timeout))
    }

    /// Waits for an event on any async runtime.
    ///
    /// It is cancel-safe: an event is taken only in the poll that returns it, so dropping the
    /// future loses nothing.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended.
    #[inline]
    pub fn recv_async(&mut self) -> impl Future<Output = Result<Event, WatchError>> + Send + Unpin {
        future::poll_fn(|context| self.poll_recv(context))
    }

    /// Polls for the next event, for those who write their own futures.
    #[inline]
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Event, WatchError>> {
        loop {
            // `try_recv` would find that out too, but only by a call.
            if !self.is_idle()
                && let Some(ready) = self.try_recv().transpose()
            {
                return Poll::Ready(ready);
            }
            if self.arm(context.waker()) {
                return Poll::Pending;
            }
        }
    }

    pub(crate) fn recv_until(&mut self, timeout: Timeout) -> Result<Option<Event>, WatchError> {
        if let Some(event) = self.try_recv()? {
            return Ok(Some(event));
        }
        let sleeper = Arc::new(Sleeper::default());
        let waker = Waker::from(Arc::clone(&sleeper));
        loop {
            if let Poll::Ready(read) = self.poll_recv(&mut Context::from_waker(&waker)) {
                return read.map(Some);
            }
            if !sleeper.sleep(timeout) {
                self.details.seat.iter().for_each(Seat::stop_waiting);
                return Ok(None);
            }
        }
    }

    /// Returns false if there is something to read after all.
    #[inline]
    fn arm(&mut self, waker: &Waker) -> bool {
        if !(self.details.seat.as_ref()).is_some_and(|seat| seat.holds(waker)) {
            self.seat(waker);
        }
        (self.details.seat.as_ref()).is_some_and(|seat| self.topic.arm(seat, self.cursor))
            && !self.is_stopped()
    }

    #[cold]
    fn seat(&mut self, waker: &Waker) {
        if let Some(seat) = &mut self.details.seat {
            return seat.set_waker(waker);
        }
        let seat = self.topic.waiters.seat(waker);
        if let Some(signals) = &self.details.signals {
            signals.wake_on_stop(&seat);
        }
        self.details.seat = Some(seat);
    }
}

/// Blocks for each event, and ends when the watcher does.
impl IntoIterator for Watcher {
    type Item = Event;
    type IntoIter = Events;

    fn into_iter(self) -> Events {
        Events(self)
    }
}

/// A [`Watcher`] as a blocking iterator, which ends when the watcher does.
///
/// ```
/// use orchstate::State;
///
/// let state = State::new();
/// let watcher = state.watch_all();
/// drop(state);
/// assert_eq!(watcher.into_iter().count(), 1); // the first snapshot
/// ```
#[derive(Debug)]
#[must_use = "a watcher does nothing unless it is read"]
pub struct Events(Watcher);

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.0.recv().ok()
    }
}

impl std::iter::FusedIterator for Events {}

/// Ends when the watcher does.
#[cfg(feature = "stream")]
impl futures_core::Stream for Watcher {
    type Item = Event;

    fn poll_next(self: std::pin::Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.get_mut().poll_recv(context).map(Result::ok)
    }
}

/// When a blocking read gives up.
#[derive(Clone, Copy)]
pub(crate) struct Timeout(Option<Instant>);

#[expect(
    clippy::disallowed_methods,
    reason = "a timeout is no part of the state"
)]
impl Timeout {
    const NEVER: Self = Self(None);

    pub(crate) fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(crate) fn remaining(self) -> Option<Duration> {
        self.0
            .map(|at| at.saturating_duration_since(Instant::now()))
    }
}

#[derive(Default)]
struct Sleeper {
    woken: Mutex<bool>,
    changed: Condvar,
}

impl Sleeper {
    /// Returns whether it was woken in time.
    fn sleep(&self, timeout: Timeout) -> bool {
        let mut woken = self.woken.lock();
        while !std::mem::take(&mut *woken) {
            match timeout.remaining() {
                None => self.changed.wait(&mut woken),
                Some(Duration::ZERO) => return false,
                Some(remaining) => _ = self.changed.wait_for(&mut woken, remaining),
            }
        }
        true
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        *self.woken.lock() = true;
        self.changed.notify_one();
    }
}
