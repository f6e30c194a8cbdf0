//! The watcher: a cursor, and how it turns into events.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker};

use super::delivery::{self, Delivery};
use super::signals::Signals;
use super::topic::Topic;
use super::waiters::Ticket;
use super::{Baseline, Changes, Event, Hub, changes};
use crate::store::Position;

/// Follows some of a state's rows, as [`Event`]s.
///
/// The first event is a snapshot, ready at once. Each later one holds every matching commit since
/// the last, or is a fresh snapshot if the watcher fell too far behind. A watcher never slows a
/// commit and queues nothing, so it may be read as seldom as you like. See
/// [the watcher contract](crate::manual::watchers).
///
/// ```
/// use orchstate::{Event, Machine, MachineSpec, State};
///
/// let state = State::new();
/// let mut watcher = state.watch_all();
/// assert!(matches!(watcher.try_recv()?, Some(Event::Snapshot(_))));
/// assert!(watcher.try_recv()?.is_none());
///
/// state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// assert_eq!(watcher.recv()?.rows::<Machine>().count(), 1);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use = "a watcher does nothing unless it is read"]
pub struct Watcher {
    hub: Arc<Hub>,
    pub(super) topic: Arc<Topic>,
    /// The topic's touches up to this version are delivered, or covered by `owed`.
    cursor: u64,
    owed: Option<Owed>,
    lagged: bool,
    /// The place of a blocked or pending read among the topic's waiting.
    pub(super) ticket: Option<Ticket>,
    pub(super) signals: Option<Box<Signals>>,
}

/// An event that is due whether or not the topic is touched.
enum Owed {
    Snapshot,
    /// The matching commits between a resumed position and the cursor.
    Backlog(Box<(u64, u64)>),
}

/// Why a watcher gives no more events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WatchError {
    /// Its [`Stopper`](crate::Stopper) was used.
    #[error("cannot read the watcher: it was stopped")]
    Stopped,
    /// The last [`State`](crate::State) handle was dropped, and every commit has been delivered.
    #[error("cannot read the watcher: its state was dropped")]
    Closed,
}

impl Watcher {
    pub(super) fn new(hub: Arc<Hub>, topic: Arc<Topic>) -> Self {
        hub.watchers.fetch_add(1, Ordering::Relaxed);
        Self {
            hub,
            topic,
            cursor: 0,
            owed: Some(Owed::Snapshot),
            lagged: false,
            ticket: None,
            signals: None,
        }
    }

    /// Continues from the [position](Event::position) of an earlier event with the same
    /// selection, or of a [`Snapshot`](crate::Snapshot), instead of starting with a snapshot.
    ///
    /// If the log no longer reaches back to it, or it is from another history, the first event
    /// is a snapshot after all.
    pub fn resume(mut self, position: Position) -> Self {
        // The tables are ahead of the log while a commit is under way, so either may match.
        let snapshot = self.hub.published.snapshot();
        (self.cursor, self.owed) = if snapshot.position() == position {
            (snapshot.version(), None)
        } else {
            self.backlog_since(position)
        };
        self.refresh_channel();
        self
    }

    fn backlog_since(&self, position: Position) -> (u64, Option<Owed>) {
        let log = self.hub.log.lock();
        if let Some(version) = log.version_if_at(position) {
            return (version, None);
        }
        let Some(window) = log.window_after(position) else {
            return (0, Some(Owed::Snapshot));
        };
        drop(log);
        let shows_some = |batch| {
            changes::shown(batch, &self.topic.selection)
                .next()
                .is_some()
        };
        let mut matching = (window.commits().zip(window.first..))
            .filter(|(commit, _)| commit.batches.iter().any(shows_some))
            .map(|(_, version)| version);
        let backlog = matching
            .next()
            .map(|first| (first, matching.last().unwrap_or(first)));
        (
            window.last,
            backlog.map(|range| Owed::Backlog(Box::new(range))),
        )
    }

    /// The next event, if one is ready.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended.
    #[inline]
    pub fn try_recv(&mut self) -> Result<Option<Event>, WatchError> {
        // The two cases that make fan-out fast: there is nothing new, or this thread has just
        // read the same commits for another watcher of the topic.
        if self.signals.is_none() && self.owed.is_none() {
            let last = self.topic.last();
            if last > self.cursor {
                if let Some(event) = self.reuse_delivery(last) {
                    return Ok(Some(event));
                }
            } else if !self.hub.is_closed() {
                return Ok(None);
            }
        }
        self.try_recv_in_full()
    }

    #[inline]
    fn reuse_delivery(&mut self, last: u64) -> Option<Event> {
        let delivery = Delivery::reuse(self.topic.id, self.cursor, last)?;
        self.cursor = last;
        Some(Event::Changes(Changes(delivery)))
    }

    fn try_recv_in_full(&mut self) -> Result<Option<Event>, WatchError> {
        let read = self.read();
        self.refresh_channel();
        read
    }

    /// Polls for the next event, for those who write their own futures.
    #[inline]
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Event, WatchError>> {
        loop {
            if let Some(ready) = self.try_recv().transpose() {
                return Poll::Ready(ready);
            }
            if self.arm(context.waker()) {
                return Poll::Pending;
            }
        }
    }

    /// Returns false if there is something to read after all.
    pub(super) fn arm(&mut self, waker: &Waker) -> bool {
        (self.signals.as_deref()).is_none_or(|signals| signals.wake_read_on_stop(waker))
            && self.topic.arm(self.cursor, waker, &mut self.ticket)
    }

    fn read(&mut self) -> Result<Option<Event>, WatchError> {
        if self.signals.as_deref().is_some_and(Signals::is_stopped) {
            return Err(WatchError::Stopped);
        }
        // Read in this order, a closed hub means that `last` is final.
        let closed = self.hub.is_closed();
        let last = self.topic.last();
        let touched = last > self.cursor;
        let (first, last) = match self.owed.take() {
            Some(Owed::Snapshot) => return Ok(Some(self.start_afresh())),
            Some(Owed::Backlog(range)) => (range.0, if touched { last } else { range.1 }),
            None if touched => match self.reuse_delivery(last) {
                Some(event) => return Ok(Some(event)),
                None if last == self.cursor + 1 => (last, last),
                None => self.topic.unread(self.cursor),
            },
            None if closed => return Err(WatchError::Closed),
            None => return Ok(None),
        };
        let log = self.hub.log.lock();
        let (window, restored_at) = (log.window(first, last), log.restored_at());
        drop(log);
        let Some(window) = window else {
            if first > restored_at {
                self.count_lag();
            }
            return Ok(Some(self.start_afresh()));
        };
        let delivery = Delivery::new(&self.topic, window, self.cursor);
        self.cursor = self.cursor.max(last);
        Ok(Some(Event::Changes(Changes(delivery))))
    }

    fn start_afresh(&mut self) -> Event {
        let snapshot = self.hub.published.snapshot();
        self.cursor = snapshot.version();
        Event::Snapshot(Baseline::new(snapshot, self.topic.selection.clone()))
    }

    fn count_lag(&mut self) {
        self.hub.lags.fetch_add(1, Ordering::Relaxed);
        if !std::mem::replace(&mut self.lagged, true) {
            self.hub.lagged_watchers.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Makes the channel, if there is one, ready now or as soon as a read would give something.
    pub(super) fn refresh_channel(&mut self) {
        if let Some(signals) = &mut self.signals {
            let idle_at = self.owed.is_none().then_some(self.cursor);
            signals.refresh_channel(&self.topic, idle_at);
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.topic.disarm(&mut self.ticket);
        if let Some(signals) = &mut self.signals {
            signals.release(&self.topic);
        }
        self.hub.routes.lock().leave(&self.topic);
        delivery::forget_spare();
        self.hub.watchers.fetch_sub(1, Ordering::Relaxed);
        (self.hub.lagged_watchers).fetch_sub(self.lagged.into(), Ordering::Relaxed);
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
