//! The result of a transaction, held back until it is confirmed.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

use super::unreceived::Unreceived;
use crate::Error;
use crate::state::State;
use crate::state::handle::Shared;
use crate::store::{
    Claimed, Confirmation, HeldBatches, Release, Revision, RunId, StoreError, Transaction,
    wait_unless_holding_batch,
};
use crate::sync::{Parker, Timeout};

/// The pending result of a [staged](crate::State::stage) transaction. It becomes ready when
/// everything that the transaction wrote or read is confirmed. [`wait`](Self::wait) for it, or
/// `.await` it.
///
/// Dropping the ticket does not undo the transaction. It does release the keys, actions and hooks
/// that the transaction claimed, since no worker will receive them.
///
/// ```
/// use orchstate::State;
///
/// let (state, mut outbox) = State::builder().build_with_outbox()?;
/// # #[cfg(feature = "fleet")] {
/// let ticket = state.stage(|tx| tx.add_machine(orchstate::MachineSpec::new("ubuntu@24.04")))?;
/// assert!(!ticket.is_ready());
/// outbox.recv()?.confirm();
/// assert_eq!(ticket.wait()?.to_string(), "0");
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use = "only the ticket tells whether the transaction took effect"]
pub struct Ticket<T, E = Error> {
    /// `None` once the result has been returned.
    result: Option<Result<T, E>>,
    pub(super) revision: Revision,
    confirmation: Confirmation,
    releases: Vec<Release>,
    run: Option<RunId>,
    /// Set if the caller may keep the ticket for later or drop it, instead of waiting at once.
    origin: Option<(Weak<Shared>, HeldBatches)>,
}

impl<T, E: From<Error>> Ticket<T, E> {
    #[inline]
    pub(super) fn run(
        mut tx: Transaction<'_>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Self {
        let (mut revision, run) = (tx.revision(), tx.run());
        let result = work(&mut tx).and_then(|value| Ok(tx.react().map(|()| value)?));
        let mut releases = mem::take(&mut tx.releases);
        let (result, confirmation) = match result {
            Ok(value) => match tx.stage() {
                (Ok(made), confirmation) => {
                    revision = made;
                    (Ok(value), confirmation)
                }
                (Err(refusal), confirmation) => (Err(Error::from(refusal).into()), confirmation),
            },
            Err(error) => (Err(tx.missing_migration_or(error)), tx.abort()),
        };
        if result.is_err() {
            releases.clear();
        }
        Self {
            result: Some(result),
            revision,
            confirmation,
            releases,
            run,
            origin: None,
        }
    }

    /// Links the ticket to its state, for a caller that does not wait at once. The link lets `drop`
    /// release claims, and lets `wait` detect a deadlock.
    pub(super) fn detached(mut self, state: &State) -> Self {
        if !self.releases.is_empty() || !self.is_ready() {
            self.origin = Some((Arc::downgrade(&state.0), state.0.store.held_batches()));
        }
        self
    }

    /// Whether [`wait`](Self::wait) would return at once.
    #[must_use]
    pub fn is_ready(&self) -> bool {
        self.confirmation.outcome().is_some()
    }

    /// Blocks until the ticket is ready or `timeout` has passed. Returns whether it is ready.
    #[must_use]
    pub fn is_ready_within(&mut self, timeout: Duration) -> bool {
        self.wait_until(Timeout::after(timeout)).is_some()
    }

    /// Blocks until the ticket is ready, and returns what [`transact`](crate::State::transact)
    /// would have returned.
    ///
    /// # Errors
    ///
    /// As for `transact`, and [`InTransaction`](StoreError::InTransaction) if this thread has a
    /// transaction open. With that error or [`HoldsBatch`](StoreError::HoldsBatch), the ticket's
    /// transaction stays staged.
    #[inline]
    pub fn wait(mut self) -> Result<T, E> {
        let outcome = match self.origin {
            Some(_) if self.would_block_a_transaction() => Err(StoreError::InTransaction),
            Some((_, held_batches)) => {
                wait_unless_holding_batch(&mut self, |_| held_batches.hold(), Self::wait_until)
                    .unwrap_or(Err(StoreError::HoldsBatch))
            }
            None => self.confirmation.wait(),
        };
        self.finish(outcome)
    }

    fn would_block_a_transaction(&self) -> bool {
        let state = (self.origin.as_ref()).and_then(|(state, _)| state.upgrade());
        state.is_some_and(|state| state.store.occupancy().is_held_by_this_thread())
            && !self.is_ready()
    }

    fn wait_until(&mut self, timeout: Timeout) -> Option<Result<(), StoreError>> {
        let block = |confirmation: &mut Confirmation| {
            Parker::reusing(None).block_on(timeout, |context| confirmation.poll(context.waker()))
        };
        (self.confirmation.outcome()).or_else(|| block(&mut self.confirmation))
    }

    fn finish(&mut self, outcome: Result<(), StoreError>) -> Result<T, E> {
        outcome.map_err(Error::from)?;
        self.releases.clear();
        (self.result.take()).unwrap_or_else(|| Err(Error::from(StoreError::TicketUsed).into()))
    }
}

/// # Transactions: committing
impl Transaction<'_> {
    /// Makes the writes visible, and returns the state's new revision. If the writes have no net
    /// effect, the revision stays the same and no watcher is woken.
    ///
    /// With an outbox, the call blocks until the commit and everything that it read are confirmed.
    ///
    /// # Errors
    ///
    /// The errors of [`on_change`](crate::StateBuilder::on_change). [`StoreError::Replica`] on a
    /// replica without an outbox. [`StoreError::NeedsMigration`] if the data is older than the
    /// program. With a journal or an outbox, or in a debug build, an
    /// [`EncodingError`](crate::EncodingError) if a row cannot be encoded. [`StoreError::Journal`]
    /// if the journal fails, and [`StoreError::Unconfirmed`] or [`StoreError::Lost`] if a batch
    /// does. [`StoreError::HoldsBatch`] if this thread has a batch that the commit would wait for.
    pub fn commit(self) -> Result<Revision, Error> {
        self.check_no_batch_held()?;
        let ticket = Ticket::run(self.with_blocking_caller(), |_| Ok::<_, Error>(()));
        let revision = ticket.revision;
        ticket.wait().map(|()| revision)
    }
}

impl Transaction<'_> {
    /// Chooses the error of a failed transaction: the need for a migration, or else `error`.
    pub(super) fn missing_migration_or<E: From<Error>>(&self, error: E) -> E {
        (self.missing_migration()).map_or(error, |missing| Error::from(missing).into())
    }
}

impl<T, E> Drop for Ticket<T, E> {
    #[inline]
    fn drop(&mut self) {
        if let Some((state, _)) = self.origin.take_if(|_| !self.releases.is_empty()) {
            let claimed = Claimed {
                commit: self.confirmation.share(),
                run: self.run,
                releases: mem::take(&mut self.releases),
            };
            Unreceived::release(state, claimed);
        }
    }
}

impl<T, E> Unpin for Ticket<T, E> {}

impl<T, E: From<Error>> Future for Ticket<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.confirmation.poll(context.waker()));
        Poll::Ready(self.finish(outcome))
    }
}

/// Omits the result, which may not be confirmed yet.
impl<T, E> fmt::Debug for Ticket<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").finish_non_exhaustive()
    }
}
