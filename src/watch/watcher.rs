//! The watcher: a cursor, and how it turns into events.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::error::WatchError;
use super::event::{Baseline, Changes, Event};
use super::hub::{Hub, TopicSnapshot};
use super::large::Loan;
use super::log::{Gap, LogAddress, LogReader, Part, Parts, Shown};
use super::onset::NextOnset;
use super::route::{Backlog, LargeNumber, Subscription, Topic};
use super::wait::Signals;
use crate::store::{Key, Position, Revision, SelectionId, StoreError};

/// Follows some of a state's rows, as [`Event`]s.
///
/// The first event is a snapshot, ready at once. Each later one holds every matching commit since
/// the last, or is a fresh snapshot if the watcher fell too far behind. A watcher never blocks a
/// commit and queues nothing, so it may be read as seldom as you like. See
/// [the watcher contract](crate::watch).
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::{Event, Machine, MachineSpec, State};
///
/// let state = State::new();
/// let mut watcher = state.watch_all();
/// assert!(matches!(watcher.try_recv()?, Some(Event::Snapshot(_))));
/// assert!(watcher.try_recv()?.is_none());
///
/// state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// assert_eq!(watcher.recv()?.rows::<Machine>().count(), 1);
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use = "a watcher does nothing unless it is read"]
pub struct Watcher {
    pub(super) topic: Arc<Topic>,
    /// The topic's last touch that was delivered, or that `owed` covers.
    pub(super) cursor: LogAddress,
    reader: LogReader,
    pub(super) hub: Arc<Hub>,
    owed: Option<Box<Owed>>,
    net: Option<Box<Net>>,
    /// The number of the topic's last large commit that this watcher is done with.
    last_large_read: LargeNumber,
    /// Whether large commits are kept for this watcher. They are not while it has yet to read its
    /// first snapshot.
    is_reader: bool,
    has_lagged: bool,
    pub(super) signals: Signals,
}

/// An event that is due whether or not the topic is touched.
enum Owed {
    Snapshot,
    /// The matching changes between a resumed position and the cursor.
    Backlog(Backlog, Vec<Loan>),
}

/// The state of a `net_on_lag` watcher. `None` until it has delivered an event.
struct Net(Option<Delivered>);

struct Delivered {
    position: Position,
    restores: u64,
    onset: NextOnset,
}

impl Delivered {
    fn at(current: &TopicSnapshot) -> Option<Self> {
        Some(Self {
            position: current.snapshot.position(),
            restores: current.restores,
            onset: current.onset.clone()?,
        })
    }
}

impl Watcher {
    pub(crate) fn new<T: Key>(hub: &Arc<Hub>, subscription: Subscription<T>) -> Self {
        Self::of(hub, hub.join(subscription))
    }

    pub(crate) fn together(hub: &Arc<Hub>, parts: &[Self]) -> Result<Self, StoreError> {
        if parts.iter().any(|part| !Arc::ptr_eq(&part.hub, hub)) {
            let reason = "one of them watches another state".into();
            return Err(StoreError::CannotWatchTogether { reason });
        }
        let topic = hub.join_union(parts.iter().map(|part| &part.topic))?;
        Ok(Self::of(hub, topic))
    }

    fn of(hub: &Arc<Hub>, topic: Arc<Topic>) -> Self {
        Self {
            topic,
            last_large_read: LargeNumber::default(),
            is_reader: false,
            cursor: LogAddress::mark(0),
            reader: LogReader::default(),
            hub: Arc::clone(hub),
            owed: Some(Box::new(Owed::Snapshot)),
            net: None,
            has_lagged: false,
            signals: Signals::default(),
        }
    }

    /// Continues from a position instead of starting with a snapshot. Pass the
    /// [position](Self::position) of a watcher with the same selection, of one of its
    /// [events](Event::position), or of a [`Snapshot`](crate::Snapshot).
    ///
    /// The first event is still a snapshot if the missed changes have left the logs, or if the
    /// position is from another history or another selection.
    pub fn resume(mut self, position: Position) -> Self {
        self.start_reading();
        let loans = self.hub.borrow_large_commits(&self.topic);
        match self.hub.backlog(&self.topic, position) {
            Some((backlog, cursor)) if backlog.is_empty() => {
                self.hub.return_loans(loans);
                self.owe(None);
                self.cursor = cursor;
            }
            Some((backlog, cursor)) => {
                self.owe(Some(Owed::Backlog(backlog, loans)));
                self.cursor = cursor;
            }
            None => {
                self.hub.return_loans(loans);
                self.owe(Some(Owed::Snapshot));
                self.stop_reading();
                if position != Position::unknown(position.revision())
                    && position.serves(self.selection_id())
                {
                    self.count_lag();
                }
            }
        }
        self.release_large_commits();
        self.refresh_channel();
        match self.net {
            Some(_) => self.net_on_lag(),
            None => self,
        }
    }

    /// Asks for net changes instead of a fresh snapshot, however far the watcher falls behind. They
    /// arrive as one [`Event::Changes`], with one change for each row that differs, all at the
    /// newest revision. The cost depends on how much has changed in the watched tables, and not on
    /// their size.
    ///
    /// While the watcher has an unread commit, it keeps its tables as they were at that commit, so
    /// rows replaced since then stay in memory. A watcher of one key keeps only that row, and a
    /// watcher that is up to date keeps nothing. A restore still causes a snapshot, and so does
    /// falling behind between a resume and the first event.
    ///
    /// ```
    /// # #[cfg(feature = "fleet")] {
    /// use orchstate::{MachineSpec, State};
    ///
    /// let state = State::builder().log_capacity(2).build()?;
    /// let mut watcher = state.watch_all().net_on_lag();
    /// assert!(watcher.recv()?.is_snapshot());
    /// for _ in 0..10 {
    ///     state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
    /// }
    /// let event = watcher.recv()?;
    /// assert!(!event.is_snapshot() && event.iter().count() == 10);
    /// # }
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    pub fn net_on_lag(mut self) -> Self {
        let current = self.hub.topic_snapshot(&self.topic, true);
        let is_current = self.owed.is_none() && current.last == self.cursor;
        self.net = Some(Box::new(
            Net(Delivered::at(&current).filter(|_| is_current)),
        ));
        self
    }

    /// Where to [resume](Self::resume) in order to receive everything that this watcher has not
    /// delivered yet.
    ///
    /// If nothing is unread, this is the state's newest position, so even a client that has had no
    /// events for a long time can be given a fresh position. If a snapshot is due, resuming from
    /// the position delivers a snapshot.
    #[must_use]
    pub fn position(&self) -> Position {
        let (newest, last) = self.hub.newest(&self.topic);
        let mut parts = Parts::new();
        match self.gather(&mut self.reader.clone(), last, &mut parts) {
            Ok(()) if parts.is_empty() => Some(newest),
            Ok(()) => {
                let first = parts.iter().filter_map(Part::first_position);
                let first = first.min_by_key(|position| position.revision());
                first.and_then(|first| {
                    let before = self
                        .hub
                        .position_at(Revision::new(first.revision().get().checked_sub(1)?));
                    // A restore may have come in between.
                    before.filter(|_| self.hub.position_at(first.revision()) == Some(first))
                })
            }
            Err(Gap::Lag) => self
                .net
                .as_ref()
                .and_then(|net| Some(net.0.as_ref()?.position)),
            Err(Gap::Mark) => None,
        }
        .map_or(Position::NOWHERE, |position| {
            position.of(self.selection_id())
        })
    }

    /// The next event, if one is ready.
    ///
    /// # Errors
    ///
    /// A [`WatchError`] once the watcher has ended.
    #[inline]
    pub fn try_recv(&mut self) -> Result<Option<Event>, WatchError> {
        Ok(match self.read_fast() {
            Some(part) => Some(Event::Changes(Changes::one(part, self.selection_id()))),
            None => self.read_slow()?,
        })
    }

    /// The fast path of a read. It is not inlined and returns only two words, so that the caller
    /// builds the event in place and never copies it.
    #[inline(never)]
    fn read_fast(&mut self) -> Option<Part> {
        let (last, shown) = self.due_run()?;
        let segment = self.reader.segment(&self.hub.retained, last.segment())?;
        self.advance_to(last);
        Some(Part { segment, shown })
    }

    /// Returns the topic's last touch and the unread changes, if they are all in one segment and
    /// the read needs no other bookkeeping. A watcher that keeps up finds nearly all its changes
    /// this way.
    #[inline]
    pub(super) fn due_run(&self) -> Option<(LogAddress, Shown)> {
        let (cursor, last) = (self.idle_at()?, self.topic.last());
        let is_plain = self.net.is_none() && self.last_large_read == self.topic.last_large();
        if last == cursor || !is_plain || self.signals.is_stopped() {
            return None;
        }
        let (shown, before) = self.topic.link_at(last)?.after((cursor, last));
        (before == cursor).then_some((last, shown))
    }

    #[inline]
    pub(super) fn advance_to(&mut self, last: LogAddress) {
        self.cursor = last;
        self.refresh_channel();
    }

    #[inline]
    pub(super) fn selection_id(&self) -> SelectionId {
        self.topic.selection.id
    }

    #[inline(never)]
    fn read_slow(&mut self) -> Result<Option<Event>, WatchError> {
        let read = self.read();
        self.release_large_commits();
        self.refresh_channel();
        read
    }

    fn start_reading(&mut self) {
        if !std::mem::replace(&mut self.is_reader, true) {
            self.last_large_read = self.hub.add_reader(&self.topic);
        }
    }

    fn stop_reading(&mut self) {
        if std::mem::take(&mut self.is_reader) {
            self.hub.remove_reader(&self.topic, self.last_large_read);
        }
    }

    fn owe(&mut self, owed: Option<Owed>) {
        let earlier = std::mem::replace(&mut self.owed, owed.map(Box::new));
        if let Some(Owed::Backlog(_, loans)) = earlier.map(|earlier| *earlier) {
            self.hub.return_loans(loans);
        }
    }

    fn release_large_commits(&mut self) {
        let is_stopped = self.signals.is_stopped();
        let holds_large_commits = self.is_reader && self.last_large_read != self.topic.last_large();
        if holds_large_commits && (is_stopped || self.owed.is_none()) {
            let cursor = (!is_stopped).then_some(self.cursor);
            self.last_large_read =
                self.hub
                    .release_large(&self.topic, cursor, self.last_large_read);
        }
    }

    fn read(&mut self) -> Result<Option<Event>, WatchError> {
        if self.signals.is_stopped() {
            return Err(WatchError::Stopped);
        }
        // Load `is_closed` first: if the topic is closed, `last` is then final.
        let (is_closed, last) = (self.topic.is_closed(), self.topic.last());
        if self.idle_at() == Some(last) {
            return match is_closed {
                true => Err(self.hub.end.get().copied().unwrap_or(WatchError::Closed)),
                false => Ok(None),
            };
        }
        let (mut parts, due) = (Parts::new(), (self.cursor, last));
        if self.owed.is_some()
            || self.net.is_some()
            || (self
                .reader
                .gather(&self.hub.retained, self.topic.id, due, &mut parts))
            .is_err()
        {
            return self.read_with_snapshot();
        }
        self.cursor = last;
        Ok(Some(self.event_of(parts)))
    }

    /// The slow path of a read. It takes a snapshot together with the topic's last touch, in case
    /// the logs cannot supply the changes.
    fn read_with_snapshot(&mut self) -> Result<Option<Event>, WatchError> {
        self.start_reading();
        let current = self.hub.topic_snapshot(&self.topic, self.net.is_some());
        let (mut reader, mut parts) = (std::mem::take(&mut self.reader), Parts::new());
        let gathered = self.gather(&mut reader, current.last, &mut parts);
        (self.reader, self.cursor) = (reader, current.last);
        self.owe(None);
        let now = Delivered::at(&current);
        let before = (self.net.as_mut()).and_then(|net| std::mem::replace(&mut net.0, now));
        let Err(gap) = gathered else {
            return Ok(Some(self.event_of(parts)));
        };
        if gap == Gap::Lag {
            self.count_lag();
        }
        // Compare the counts of restores, because a restore's mark may be hidden behind evicted
        // changes.
        let before = before.filter(|before| before.restores == current.restores);
        let onset = before.as_ref().and_then(|before| before.onset.get());
        let Some(onset) = onset.filter(|_| gap == Gap::Lag) else {
            let baseline = Baseline::new(current.snapshot, self.topic.selection.clone());
            return Ok(Some(Event::Snapshot(baseline)));
        };
        let parts = onset.net_until(&self.topic.selection, &current.snapshot);
        match parts.is_empty() {
            // The changes cancelled out, so there is no event for them.
            true => self.read(),
            false => Ok(Some(self.event_of(parts))),
        }
    }

    /// Collects the `owed` changes, and the touches up to `last`.
    fn gather(
        &self,
        reader: &mut LogReader,
        last: LogAddress,
        parts: &mut Parts,
    ) -> Result<(), Gap> {
        let logs = &self.hub.retained;
        match self.owed.as_deref() {
            Some(Owed::Snapshot) => return Err(Gap::Mark),
            Some(Owed::Backlog(backlog, _)) => {
                for &(id, shown) in backlog {
                    let segment = reader.segment(logs, id).ok_or(Gap::Lag)?;
                    parts.push(Part { segment, shown });
                }
            }
            None => {}
        }
        reader.gather(logs, self.topic.id, (self.cursor, last), parts)
    }

    fn event_of(&self, parts: Parts) -> Event {
        Event::Changes(Changes::several(parts, self.selection_id()))
    }

    fn count_lag(&mut self) {
        self.hub.lags.fetch_add(1, Ordering::Relaxed);
        if !std::mem::replace(&mut self.has_lagged, true) {
            self.hub.lagged_watchers.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// The cursor, or `None` if an event is due regardless of new touches.
    #[inline]
    pub(super) fn idle_at(&self) -> Option<LogAddress> {
        self.owed.is_none().then_some(self.cursor)
    }

    #[inline]
    pub(super) fn refresh_channel(&self) {
        self.signals.refresh_channel(&self.topic, self.idle_at());
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.signals.release(&self.topic.waiters);
        self.owe(None);
        self.stop_reading();
        self.hub.leave(&self.topic);
        (self.hub.lagged_watchers).fetch_sub(self.has_lagged.into(), Ordering::Relaxed);
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
