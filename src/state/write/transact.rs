//! The ways to run a transaction on a state.

use std::future;
use std::task::{Poll, ready};

use super::ticket::Ticket;
use crate::Error;
use crate::state::State;
use crate::store::{ChangeSet, Revision, StoreError, Transaction};

/// # Transactions
impl State {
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
        let (mut begin_wait, mut work) = (self.0.store.begin_wait(), Some(work));
        let ticket = future::poll_fn(move |context| {
            let tx = ready!(begin_wait.poll(context.waker()))?;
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
        let value = work(&mut tx).map_err(|error| tx.missing_migration_or(error))?;
        tx.react()?;
        Ok((value, tx.prepare().map_err(Error::from)?))
    }
}
