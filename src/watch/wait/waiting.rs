//! The ways to wait for an event, all built on [`Watcher::poll_recv`].

use std::future;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::signals::Stopper;
use crate::store::{BatchHold, wait_unless_holding_batch};
use crate::sync::{Parker, Timeout, thread};
use crate::watch::error::WatchError;
use crate::watch::event::Event;
use crate::watch::watcher::Watcher;

/// How many times a blocking read yields before it sleeps. While commits come quickly, yielding
/// spares the writer a system call for each reader.
const YIELDS: usize = 4;

impl Watcher {
    /// Blocks until there is an event.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended, and [`WatchError::InTransaction`] or
    /// [`WatchError::HoldsBatch`] if the calling thread itself blocks further commits.
    pub fn recv(&mut self) -> Result<Event, WatchError> {
        if let Some(event) = self.try_recv()? {
            return Ok(event);
        }
        let wait = |watcher: &mut Self, timeout| watcher.recv_until(timeout).transpose();
        wait_unless_holding_batch(self, Self::hold, wait).unwrap_or(Err(WatchError::HoldsBatch))
    }

    /// Blocks until there is an event, or gives `None` once `timeout` has passed.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Event>, WatchError> {
        self.recv_until(Timeout::after(timeout))
    }

    /// Waits for an event on any async runtime.
    ///
    /// This is cancel-safe: an event is taken only in the poll that returns it, so dropping the
    /// future loses nothing.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended.
    #[inline]
    pub fn recv_async(&mut self) -> impl Future<Output = Result<Event, WatchError>> + Send + Unpin {
        future::poll_fn(|context| self.poll_recv(context))
    }

    /// Polls for the next event, for use in a custom future.
    #[inline]
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Event, WatchError>> {
        loop {
            if self.arm_if_idle(context.waker()) {
                return Poll::Pending;
            }
            if let Some(ready) = self.try_recv().transpose() {
                return Poll::Ready(ready);
            }
        }
    }

    /// A handle with which any thread can end this watcher, even while it is being read.
    pub fn stopper(&mut self) -> Stopper {
        self.signals.stopper()
    }

    /// A channel for [`crossbeam_channel::select!`] that is ready when
    /// [`try_recv`](Self::try_recv) has an event or an error to give.
    ///
    /// Each time that you receive from the channel, call `try_recv` at least once to re-arm it.
    /// Spurious wake-ups are possible.
    ///
    /// ```
    /// use orchstate::State;
    /// use orchstate::crossbeam_channel::{never, select};
    ///
    /// let state = State::new();
    /// let mut watcher = state.watch_all();
    /// let (ready, shutdown) = (watcher.channel(), never::<()>());
    /// select! {
    ///     recv(ready) -> _ => assert!(watcher.try_recv()?.is_some()),
    ///     recv(shutdown) -> _ => unreachable!(),
    /// }
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    #[must_use]
    pub fn channel(&mut self) -> Receiver<()> {
        let receiver = self.signals.channel(&self.topic.waiters);
        self.refresh_channel();
        receiver
    }

    fn recv_until(&mut self, timeout: Timeout) -> Result<Option<Event>, WatchError> {
        if let Some(event) = self.try_recv()? {
            return Ok(Some(event));
        }
        if self.would_wait_for_itself(timeout) {
            return Err(WatchError::InTransaction);
        }
        for _ in (0..YIELDS).take_while(|_| !timeout.has_passed()) {
            thread::yield_now();
            if let Some(event) = self.try_recv()? {
                return Ok(Some(event));
            }
        }
        let parker = Parker::reusing(self.signals.parker.take());
        let read = parker.block_on(timeout, |context| self.poll_recv(context));
        self.signals.parker = Some(parker);
        if read.is_none() {
            self.signals.stop_waiting();
        }
        read.transpose()
    }

    pub(super) fn would_wait_for_itself(&self, timeout: Timeout) -> bool {
        self.hub.is_written_by_this_thread() && !timeout.has_passed()
    }

    pub(super) fn hold(&self) -> BatchHold {
        self.hub.held_batches().hold()
    }

    /// Returns true if there is nothing to read. In that case `waker` is woken when there is.
    #[inline]
    pub(in crate::watch) fn arm_if_idle(&mut self, waker: &Waker) -> bool {
        self.idle_at() == Some(self.topic.last()) && self.arm(waker)
    }

    /// Arranges for `waker` to be woken when there is something to read. Returns false instead if
    /// there already is.
    #[inline]
    pub(super) fn arm(&mut self, waker: &Waker) -> bool {
        let Some(cursor) = self.idle_at() else {
            return false;
        };
        let slot = self.signals.slot_of(waker, &self.topic.waiters);
        self.topic.arm(slot, cursor) && !self.signals.is_stopped()
    }
}

/// Blocks for each event, and ends where `recv` would give an error.
impl IntoIterator for Watcher {
    type Item = Event;
    type IntoIter = Events;

    fn into_iter(self) -> Events {
        Events(Some(self))
    }
}

/// A [`Watcher`] as a blocking iterator, which ends for good where [`recv`](Watcher::recv) would
/// give an error.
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
pub struct Events(Option<Watcher>);

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let event = self.0.as_mut()?.recv().ok();
        self.0.take_if(|_| event.is_none());
        event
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
