//! The watcher: a cursor, and how it turns into events.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::delivery::{Contents, Due};
use super::signals::Signals;
use super::topic::{Topic, TopicId};
use super::waiters::Seat;
use super::window::Window;
use super::{Baseline, Changes, Event, Hub, changes, spare};
use crate::store::Position;

/// Follows some of a state's rows, as [`Event`]s.
///
/// The first event is a snapshot, ready at once. Each later one holds every matching commit since
/// the last, or is a fresh snapshot if the watcher fell too far behind. A watcher never blocks a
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
    pub(super) topic: Arc<Topic>,
    /// The topic's touches up to this version are delivered, or covered by what is [`Owed`].
    pub(super) cursor: u64,
    /// The topic's id while a read has only the topic to look at, and otherwise none.
    shortcut: TopicId,
    /// Kept apart, so that thousands of watchers fit in a processor's cache.
    pub(super) details: Box<Details>,
}

pub(super) struct Details {
    hub: Arc<Hub>,
    owed: Option<Owed>,
    lagged: bool,
    /// The place of a blocked or pending read among the topic's waiters.
    pub(super) seat: Option<Seat>,
    pub(super) signals: Option<Box<Signals>>,
}

/// An event that is due whether or not the topic is touched.
enum Owed {
    Snapshot,
    /// The runs of matching commits between a resumed position and the cursor.
    Backlog(Box<[Range<u64>]>),
}

/// An [`Event`] whose contents are sure to be there. Made into one inline, it lets the optimizer
/// drop every check for that from the caller's loop.
enum Read {
    Snapshot(Baseline),
    Changes(Box<Contents>),
}

impl From<Read> for Event {
    #[inline(always)]
    fn from(read: Read) -> Self {
        match read {
            Read::Snapshot(baseline) => Self::Snapshot(baseline),
            Read::Changes(contents) => Self::Changes(Changes(contents.into())),
        }
    }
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
            topic,
            cursor: 0,
            shortcut: TopicId::NONE,
            details: Box::new(Details {
                hub,
                owed: Some(Owed::Snapshot),
                lagged: false,
                seat: None,
                signals: None,
            }),
        }
    }

    /// Continues from the [position](Event::position) of an earlier event with the same
    /// selection, or of a [`Snapshot`](crate::Snapshot), instead of starting with a snapshot.
    ///
    /// If the log no longer reaches back to it, or it is from another history, the first event
    /// is a snapshot after all.
    pub fn resume(mut self, position: Position) -> Self {
        // The tables are ahead of the log while a commit is under way, so either may match.
        let snapshot = self.details.hub.published.snapshot();
        (self.cursor, self.details.owed) = if snapshot.position() == position {
            (snapshot.version(), None)
        } else {
            (self.backlog_since(position)).unwrap_or((0, Some(Owed::Snapshot)))
        };
        self.refresh();
        self
    }

    fn backlog_since(&self, position: Position) -> Option<(u64, Option<Owed>)> {
        let log = &self.details.hub.log;
        let versions = {
            let log = log.lock();
            if let Some(version) = log.version_if_at(position) {
                return Some((version, None));
            }
            log.versions_after(position)?
        };
        let mut window = Window::default();
        window.add_earlier(log, versions.clone())?;
        let shows_some = |batch| {
            changes::shown(batch, &self.topic.selection)
                .next()
                .is_some()
        };
        let matching: Vec<_> = (window.commits().zip(versions))
            .filter(|(commit, _)| commit.batches.iter().any(shows_some))
            .map(|(_, version)| version)
            .collect();
        let runs = (matching.chunk_by(|earlier, later| earlier + 1 == *later))
            .filter_map(|run| Some(*run.first()?..run.last()? + 1));
        let backlog = (!matching.is_empty()).then(|| Owed::Backlog(runs.collect()));
        Some((window.last(), backlog))
    }

    /// The next event, if one is ready.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended.
    #[inline(always)]
    pub fn try_recv(&mut self) -> Result<Option<Event>, WatchError> {
        // What makes fan-out fast: this thread has just read the same for another watcher.
        let due = Due {
            topic: self.shortcut,
            cursor: self.cursor,
            last: self.topic.last(),
        };
        if let Some(contents) = spare::take_latest(due) {
            self.cursor = due.last;
            return Ok(Some(Read::Changes(contents).into()));
        }
        Ok(self.read_unless_idle()?.map(Event::from))
    }

    /// Not rare, but marked so to keep the shortcut a straight line.
    #[cold]
    #[inline(never)]
    fn read_unless_idle(&mut self) -> Result<Option<Read>, WatchError> {
        if self.is_idle() {
            return Ok(None);
        }
        self.read_and_refresh()
    }

    /// Whether a read is sure to have found nothing a moment ago.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.shortcut != TopicId::NONE
            && self.topic.last() <= self.cursor
            && !self.topic.is_closed()
    }

    #[inline(never)]
    fn read_and_refresh(&mut self) -> Result<Option<Read>, WatchError> {
        let read = self.read();
        self.refresh();
        read
    }

    fn read(&mut self) -> Result<Option<Read>, WatchError> {
        if self.is_stopped() {
            return Err(WatchError::Stopped);
        }
        // Read in this order, a closed topic means that `last` is final.
        let closed = self.topic.is_closed();
        let due = Due {
            topic: self.topic.id,
            cursor: self.cursor,
            last: self.topic.last(),
        };
        let contents = match self.details.owed.take() {
            Some(Owed::Snapshot) => return Ok(Some(self.start_afresh())),
            Some(Owed::Backlog(backlog)) => self.deliver(due, &backlog),
            None if due.last > due.cursor => self.reuse(due).or_else(|| self.deliver(due, &[])),
            None if closed => return Err(WatchError::Closed),
            None => return Ok(None),
        };
        let Some(contents) = contents else {
            self.count_lag();
            spare::forget();
            return Ok(Some(self.start_afresh()));
        };
        self.cursor = self.cursor.max(due.last);
        Ok(Some(Read::Changes(contents)))
    }

    fn reuse(&self, due: Due) -> Option<Box<Contents>> {
        self.topic.is_crowded().then(|| spare::take(due))?
    }

    /// The backlog and what is due, unless some of that has left the log.
    #[inline(never)]
    fn deliver(&self, due: Due, backlog: &[Range<u64>]) -> Option<Box<Contents>> {
        let log = &self.details.hub.log;
        let mut contents = Contents::empty(self.topic.selection.clone());
        contents.window.add_touches(log, due)?;
        for run in backlog.iter().rev() {
            contents.window.add_earlier(log, run.clone())?;
        }
        contents.complete();
        // A backlog is no other watcher's.
        if backlog.is_empty() && self.topic.is_crowded() {
            contents.share(due);
        }
        Some(contents)
    }

    fn start_afresh(&mut self) -> Read {
        let snapshot = self.details.hub.published.snapshot();
        self.cursor = snapshot.version();
        Read::Snapshot(Baseline::new(snapshot, self.topic.selection.clone()))
    }

    /// Counts that it fell off the log, unless a restore took the log away.
    fn count_lag(&mut self) {
        let Details { hub, lagged, .. } = &mut *self.details;
        if self.cursor < hub.log.lock().restored_at() {
            return;
        }
        hub.lags.fetch_add(1, Ordering::Relaxed);
        if !std::mem::replace(lagged, true) {
            hub.lagged_watchers.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        (self.details.signals.as_deref()).is_some_and(Signals::is_stopped)
    }

    /// Brings the shortcut and the channel up to date with what is owed and what signals there are.
    pub(super) fn refresh(&mut self) {
        let idle_at = self.details.owed.is_none().then_some(self.cursor);
        self.shortcut = TopicId::NONE;
        match &self.details.signals {
            Some(signals) => signals.refresh_channel(&self.topic, idle_at),
            None if idle_at.is_some() => self.shortcut = self.topic.id,
            None => {}
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let details = &mut *self.details;
        let channel_seat = (details.signals.take()).and_then(|signals| signals.release());
        for seat in details.seat.take().into_iter().chain(channel_seat) {
            self.topic.waiters.vacate(seat);
        }
        details.hub.routes.lock().leave(&self.topic);
        spare::forget();
        details.hub.watchers.fetch_sub(1, Ordering::Relaxed);
        (details.hub.lagged_watchers).fetch_sub(details.lagged.into(), Ordering::Relaxed);
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
