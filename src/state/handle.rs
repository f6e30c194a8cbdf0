//! The `State` handle, and its methods for transactions.

use std::io::Read;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::{fmt, future};

use super::Ticket;
use crate::Error;
use crate::store::{
    ChangeSet, EncodingError, Published, Revision, Snapshot, Store, StoreError, StoredRow,
    Timestamp, Transaction,
};
use crate::watch::Hub;

/// One model: its tables, its one writer at a time, and its watchers.
///
/// This is a handle, cheap to clone and to share between threads. Read through
/// [`snapshot`](Self::snapshot), write through [`transact`](Self::transact), and follow changes
/// through [`watch_all`](Self::watch_all) and the like.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::{MachineSpec, State};
///
/// let state = State::new();
/// let before = state.snapshot();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// assert!(state.snapshot().machine(&id).is_ok());
/// assert!(before.machine(&id).is_err());
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone)]
pub struct State(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) store: Store,
    pub(super) hub: Arc<Hub>,
}

impl State {
    /// Returns a snapshot of the whole state. It never waits for a transaction.
    #[must_use]
    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        self.0.store.snapshot()
    }

    /// Creates an independent state that starts from this state's [snapshot](Self::snapshot), for
    /// trying things out. Forking takes constant time, because the two share their rows until
    /// either writes. It never waits for a transaction.
    ///
    /// The fork has the same tables, queues, callbacks and limits, and its time continues from this
    /// state's. It has no journal, outbox or watchers, and is not a replica. Counters continue from
    /// the same number in both states, but the fork issues its own labels and its own ids for
    /// actions, hooks and claims. Its rows still describe the real world, so do not carry out its
    /// actions, hooks or plans.
    ///
    /// ```
    /// let state = orchstate::State::new();
    /// state.transact(|tx| tx.next_id("jobs"))?;
    /// let fork = state.fork();
    /// assert_eq!(fork.transact(|tx| tx.next_id("jobs"))?, 1);
    /// assert_eq!(state.transact(|tx| tx.next_id("jobs"))?, 1);
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    #[must_use]
    pub fn fork(&self) -> Self {
        let published = Arc::new(Published::starting_at(&self.snapshot()));
        let hub = Arc::new(self.0.hub.fork(Arc::clone(&published)));
        let store = self.0.store.fork(published, hub.clone());
        Self(Arc::new(Shared { store, hub }))
    }

    /// Whether the state was built as a [replica](crate::StateBuilder::replica).
    #[must_use]
    pub fn is_replica(&self) -> bool {
        self.0.store.is_replica()
    }

    /// The time of day on the state's [clock](crate::StateBuilder::clock). The ends of leases and
    /// deadlines are shown on that clock too.
    #[must_use]
    pub fn now(&self) -> Timestamp {
        self.snapshot().read_time().wall
    }

    /// Runs `work` as one transaction, and commits it if it succeeds. If it fails or panics, the
    /// state stays as it was. With an [outbox](crate::store::Outbox), the call returns only when
    /// everything that the transaction wrote or read is confirmed, even if `work` fails.
    ///
    /// # Errors
    ///
    /// The errors of `work`, [`begin`](Self::begin) and [`Transaction::commit`].
    pub fn transact<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact_with(work)
    }

    /// [`transact`](Self::transact) with an error type of your own.
    ///
    /// # Errors
    ///
    /// As for `transact`.
    pub fn transact_with<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let tx = self.0.store.begin_and_wait().map_err(Error::from)?;
        Ticket::run(tx, work).wait()
    }

    /// Like [`transact`](Self::transact), but also returns the revision that the transaction
    /// committed. If nothing changed, it returns the revision that was read. A replica shows the
    /// writes once it has [reached](Self::wait_for) that revision.
    ///
    /// # Errors
    ///
    /// As for `transact`.
    pub fn transact_with_revision<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<(T, Revision), Error> {
        let ticket = Ticket::run(self.0.store.begin_and_wait()?, work);
        let revision = ticket.revision;
        Ok((ticket.wait()?, revision))
    }

    /// [`transact`](Self::transact) on any async runtime. It waits for other writers, for room in
    /// the [outbox](crate::store::Outbox) and for its confirmation without holding up a thread. It
    /// never blocks, and busy threads cannot starve it.
    ///
    /// `work` runs within one poll. If the future is dropped before that poll, nothing runs.
    /// Dropping the future afterwards does not undo the transaction, but releases the keys, actions
    /// and hooks that it claimed. A future that is kept but no longer polled loses its turn after a
    /// short grace period.
    ///
    /// # Errors
    ///
    /// As for `transact`.
    pub async fn transact_async<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact_with_async(work).await
    }

    /// [`transact_async`](Self::transact_async) with an error type of your own.
    ///
    /// # Errors
    ///
    /// As for `transact`.
    pub async fn transact_with_async<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut opening, mut work) = (self.0.store.opening(), Some(work));
        let ticket = future::poll_fn(move |context| {
            let tx = ready!(opening.poll(context.waker()))?;
            (work.take()).map_or(Poll::Pending, |work| {
                Poll::Ready(Ok(Ticket::run(tx, work).detached(self)))
            })
        });
        let ticket: Result<_, StoreError> = ticket.await;
        ticket.map_err(Error::from)?.await
    }

    /// Runs `work` as a transaction and stages the commit, without waiting for the
    /// [outbox](crate::store::Outbox). The thread that drains the outbox can therefore call it, and
    /// one thread can put many commits into a batch. It waits only for an open transaction. While
    /// other writers wait for room, it may take every second free place ahead of them.
    ///
    /// # Errors
    ///
    /// [`OutboxFull`](crate::StoreError::OutboxFull), and the errors of [`begin`](Self::begin). In
    /// these cases `work` has not run. The result of `work` comes from the ticket.
    pub fn stage<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<Ticket<T>, Error> {
        Ok(Ticket::run(self.0.store.begin_unless_full()?, work).detached(self))
    }

    /// Opens a transaction. It first waits for any other thread's transaction to end, and for room
    /// in the outbox. Writers take turns.
    ///
    /// # Errors
    ///
    /// [`Nested`](crate::StoreError::Nested) if this thread has a transaction open,
    /// [`HoldsBatch`](crate::StoreError::HoldsBatch) if the outbox is full and this thread has a
    /// batch, and [`Halted`](crate::StoreError::Halted) after a journal or a batch has failed.
    pub fn begin(&self) -> Result<Transaction<'_>, Error> {
        Ok(self.0.store.begin()?)
    }

    /// Runs `work` as a transaction without committing it. Returns the value of `work`, and the
    /// change set to replicate if anything changed. The value is valid only once that change set is
    /// applied. The transaction does not see staged commits.
    ///
    /// # Errors
    ///
    /// The errors of `work` and [`begin`](Self::begin), and an
    /// [`EncodingError`](crate::EncodingError) if a row cannot be encoded.
    pub fn prepare<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<(T, Option<ChangeSet>), Error> {
        self.prepare_with(work)
    }

    /// [`prepare`](Self::prepare) with an error type of your own.
    ///
    /// # Errors
    ///
    /// As for `prepare`.
    pub fn prepare_with<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, Option<ChangeSet>), E> {
        let mut tx = self.0.store.begin_on_published().map_err(Error::from)?;
        let value = work(&mut tx).map_err(|error| tx.blame(error))?;
        tx.react()?;
        Ok((value, tx.prepare().map_err(Error::from)?))
    }

    /// Commits a change set that was made at exactly the state's current position. Applying runs no
    /// business rule, reads no clock and skips the journal. Watchers see an ordinary commit. On a
    /// replica with an outbox, applying the oldest staged commit publishes it, and applying any
    /// other change set fails all staged commits as [`Lost`](crate::StoreError::Lost).
    ///
    /// # Errors
    ///
    /// [`AlreadyApplied`](crate::StoreError::AlreadyApplied), [`Stale`](crate::StoreError::Stale),
    /// [`Gap`](crate::StoreError::Gap) or [`Diverged`](crate::StoreError::Diverged) if the state is
    /// at another position; an [`EncodingError`](crate::EncodingError) or
    /// [`NotUnique`](crate::StoreError::NotUnique) if the rows do not fit this state's tables;
    /// [`SkipsJournal`](crate::StoreError::SkipsJournal) once its journal or outbox is in use; and
    /// the errors of [`begin`](Self::begin). The state then stays as it was.
    pub fn apply(&self, changes: &ChangeSet) -> Result<Revision, Error> {
        Ok(self.0.store.apply(changes)?)
    }

    /// Iterates over the rows in an image or a journal, for a tool that prints them. Nothing is
    /// loaded into the state. Tables need not be registered, but only the rows of registered tables
    /// can be redacted field by field.
    ///
    /// The iterator ends after the first error. An incomplete last record gives
    /// [`Truncated`](EncodingError::Truncated), and a last record that ends in zeros counts as
    /// corrupt.
    pub fn inspect<R: Read>(
        &self,
        stored: R,
    ) -> impl Iterator<Item = Result<StoredRow, EncodingError>> + use<R> {
        self.snapshot().inspect(stored)
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("revision", &self.snapshot().revision().get())
            .finish_non_exhaustive()
    }
}
