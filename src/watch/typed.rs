//! The watcher of one table that lends its changes.

use std::any::TypeId;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, future};

use crossbeam_channel::Receiver;

use super::error::WatchError;
use super::event::{Event, Lent, LentChanges};
use super::log::{SegmentId, Shown, Slots};
use super::wait::Stopper;
use super::watcher::Watcher;
use crate::store::{Position, Record, StoreError};

/// A [`Watcher`] of one table, which lends its changes instead of returning owned events. It is the
/// fastest way to read. [`Watcher::typed`] creates a typed watcher, which keeps the same
/// [contract](crate::watch#the-contract).
///
/// A typed watcher keeps what it last lent until its next read, and after that at most one segment
/// of the log.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::{Machine, MachineSpec, State};
///
/// let state = State::new();
/// let mut machines = state.watch_table::<Machine>()?.typed::<Machine>()?;
/// assert!(machines.recv()?.is_snapshot());
///
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// for change in machines.recv()? {
///     assert_eq!(change.key, &id);
/// }
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use = "a watcher does nothing unless it is read"]
pub struct TypedWatcher<R: Record> {
    watcher: Watcher,
    /// The segment that held the last two touches. Further touches in it are read without writing
    /// to shared memory.
    held: Option<(SegmentId, Arc<Slots<R>>)>,
    /// The event that was last lent, unless those changes were in the held segment.
    event: Option<Event>,
}

/// The result of a read: `Some` if the changes are in the held segment, and `None` if they are in
/// `event`.
type Read = Option<Shown>;

impl<R: Record> TypedWatcher<R> {
    pub(crate) fn new(watcher: Watcher) -> Result<Self, StoreError> {
        match &*watcher.topic.selection {
            [only] if only.record() == TypeId::of::<R>() => Ok(Self::of(watcher)),
            tables => Err(StoreError::WrongWatcherType {
                table: R::TABLE,
                watched: tables.iter().map(|selector| selector.name()).collect(),
            }),
        }
    }

    fn of(watcher: Watcher) -> Self {
        let (held, event) = (None, None);
        Self {
            watcher,
            held,
            event,
        }
    }

    /// The next changes, if any are ready.
    ///
    /// # Errors
    ///
    /// As for [`Watcher::try_recv`].
    #[inline]
    pub fn try_recv(&mut self) -> Result<Option<LentChanges<'_, R>>, WatchError> {
        let read = self.read_held();
        if read.is_none() {
            self.read_event(Watcher::try_recv)?;
        }
        Ok(self.lend(read))
    }

    /// Blocks until there are changes.
    ///
    /// # Errors
    ///
    /// As for [`Watcher::recv`].
    #[inline]
    pub fn recv(&mut self) -> Result<LentChanges<'_, R>, WatchError> {
        let read = self.read_held();
        if read.is_none() {
            self.read_event(|watcher| watcher.recv().map(Some))?;
        }
        self.lend(read).ok_or(WatchError::Closed)
    }

    /// Blocks until there are changes, or gives `None` once `timeout` has passed.
    ///
    /// # Errors
    ///
    /// As for [`Watcher::recv`].
    pub fn recv_timeout(
        &mut self,
        timeout: Duration,
    ) -> Result<Option<LentChanges<'_, R>>, WatchError> {
        let read = self.read_held();
        if read.is_none() {
            self.read_event(|watcher| watcher.recv_timeout(timeout))?;
        }
        Ok(self.lend(read))
    }

    /// Waits for changes on any async runtime. It is cancel-safe.
    ///
    /// # Errors
    ///
    /// As for [`Watcher::recv_async`].
    #[inline]
    pub async fn recv_async(&mut self) -> Result<LentChanges<'_, R>, WatchError> {
        let read = future::poll_fn(|context| self.poll_read(context)).await?;
        self.lend(read).ok_or(WatchError::Closed)
    }

    /// Polls for the next changes, for use in a custom future.
    #[inline]
    pub fn poll_recv(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<LentChanges<'_, R>, WatchError>> {
        let read = ready!(self.poll_read(context))?;
        Poll::Ready(self.lend(read).ok_or(WatchError::Closed))
    }

    /// Continues from a position, as [`Watcher::resume`] does.
    pub fn resume(self, position: Position) -> Self {
        Self::of(self.watcher.resume(position))
    }

    /// Asks for net changes in place of a fresh snapshot, as [`Watcher::net_on_lag`] does.
    pub fn net_on_lag(self) -> Self {
        Self::of(self.watcher.net_on_lag())
    }

    /// Where to resume in order to receive everything that has not been lent yet. See
    /// [`Watcher::position`].
    #[must_use]
    pub fn position(&self) -> Position {
        self.watcher.position()
    }

    /// A handle with which any thread can end this watcher, even while it is being read.
    pub fn stopper(&mut self) -> Stopper {
        self.watcher.stopper()
    }

    /// A channel that is ready when [`try_recv`](Self::try_recv) has something to give. See
    /// [`Watcher::channel`].
    #[must_use]
    pub fn channel(&mut self) -> Receiver<()> {
        self.watcher.channel()
    }

    #[inline]
    fn poll_read(&mut self, context: &Context<'_>) -> Poll<Result<Read, WatchError>> {
        loop {
            if let read @ Some(_) = self.read_held() {
                return Poll::Ready(Ok(read));
            }
            if self.watcher.arm_if_idle(context.waker()) {
                return Poll::Pending;
            }
            self.read_event(Watcher::try_recv)?;
            if self.event.is_some() {
                return Poll::Ready(Ok(None));
            }
        }
    }

    /// The fast path that starts every read. It returns the unread changes if they are all in the
    /// held segment.
    #[inline]
    fn read_held(&mut self) -> Read {
        if self.event.is_some() {
            self.drop_event();
        }
        let (last, shown) = self.watcher.due_run()?;
        self.held.as_ref().filter(|held| held.0 == last.segment())?;
        self.watcher.advance_to(last);
        Some(shown)
    }

    #[cold]
    fn drop_event(&mut self) {
        self.event = None;
    }

    #[inline(never)]
    fn read_event(
        &mut self,
        read: impl FnOnce(&mut Watcher) -> Result<Option<Event>, WatchError>,
    ) -> Result<(), WatchError> {
        let before = self.watcher.cursor.segment();
        self.event = read(&mut self.watcher).inspect_err(|_| self.held = None)?;
        let segment = self.watcher.cursor.segment();
        // Hold a segment only after two reads in it. A watcher that is seldom touched would gain
        // nothing from keeping it alive.
        if segment != before {
            self.held = None;
        } else if let (Some(Event::Changes(changes)), None) = (&self.event, &self.held) {
            let last = changes.last_segment().filter(|last| last.id == segment);
            self.held = last.and_then(|last| Some((segment, last.share_slots()?)));
        }
        Ok(())
    }

    #[inline]
    fn lend(&self, read: Read) -> Option<LentChanges<'_, R>> {
        Some(LentChanges(match read {
            Some(shown) => Lent::Held(&self.held.as_ref()?.1, shown, self.watcher.selection_id()),
            None => Lent::Event(self.event.as_ref()?),
        }))
    }
}

/// Converts back to a watcher of owned events, at the same position. A
/// [`WatchSet`](super::WatchSet) needs this form.
impl<R: Record> From<TypedWatcher<R>> for Watcher {
    fn from(typed: TypedWatcher<R>) -> Self {
        typed.watcher
    }
}

impl<R: Record> fmt::Debug for TypedWatcher<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedWatcher")
            .field("table", &R::TABLE)
            .finish_non_exhaustive()
    }
}
