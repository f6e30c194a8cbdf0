//! The result of a transaction, held back until it is confirmed.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::Error;
use crate::store::{Confirmation, Revision, StoreError, Transaction};
use crate::sync::{Parker, Timeout};

/// Gives the result of a transaction that was [staged](crate::State::stage), once all that it wrote
/// and read is confirmed. [`wait`](Self::wait) for it, or `.await` it.
///
/// Dropping it does not undo the transaction.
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
    /// It is taken when the future is done.
    result: Option<Result<T, E>>,
    pub(super) revision: Revision,
    confirmation: Confirmation,
}

impl<T, E: From<Error>> Ticket<T, E> {
    #[inline]
    pub(super) fn run(
        mut tx: Transaction<'_>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Self {
        let mut revision = tx.revision();
        let result = work(&mut tx).and_then(|value| Ok(tx.react().map(|()| value)?));
        let (result, confirmation) = match result {
            Ok(value) => match tx.stage() {
                (Ok(made), confirmation) => {
                    revision = made;
                    (Ok(value), confirmation)
                }
                (Err(refusal), confirmation) => (Err(Error::from(refusal).into()), confirmation),
            },
            Err(error) => (Err(error), tx.abort()),
        };
        Self {
            result: Some(result),
            revision,
            confirmation,
        }
    }

    /// Whether [`wait`](Self::wait) would return at once.
    #[must_use]
    pub fn is_ready(&self) -> bool {
        self.confirmation.outcome().is_some()
    }

    /// Blocks until it is ready or `timeout` has passed, and tells whether it is ready.
    #[must_use]
    pub fn is_ready_within(&mut self, timeout: Duration) -> bool {
        let poll = |context: &mut Context<'_>| self.confirmation.poll(context.waker());
        (Parker::reusing(None).block_on(Timeout::after(timeout), poll)).is_some()
    }

    /// Blocks until it is ready, and gives what [`transact`](crate::State::transact) would have.
    ///
    /// # Errors
    ///
    /// As for `transact`.
    #[inline]
    pub fn wait(mut self) -> Result<T, E> {
        let outcome = self.confirmation.wait();
        self.finish(outcome)
    }

    fn finish(&mut self, outcome: Result<(), StoreError>) -> Result<T, E> {
        outcome.map_err(Error::from)?;
        (self.result.take()).unwrap_or_else(|| Err(Error::from(StoreError::TicketUsed).into()))
    }
}

impl Transaction<'_> {
    /// Makes the writes visible, and returns the revision that the state is now at. If they
    /// add up to no change, there is no new revision and nobody is woken.
    ///
    /// With an outbox it blocks until its commit, and all that it has read, is confirmed.
    ///
    /// # Errors
    ///
    /// Those of [`on_change`](crate::StateBuilder::on_change).
    /// [`StoreError::Replica`] on a replica without an outbox. With a journal or an outbox, an
    /// [`EncodingError`](crate::EncodingError) if a row cannot be encoded. [`StoreError::Journal`]
    /// if the journal fails, and [`StoreError::Unconfirmed`] or [`StoreError::Lost`] if a batch does.
    pub fn commit(self) -> Result<Revision, Error> {
        let ticket = Ticket::run(self, |_| Ok::<_, Error>(()));
        let revision = ticket.revision;
        ticket.wait().map(|()| revision)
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

/// Shows nothing of the result, which may not hold.
impl<T, E> fmt::Debug for Ticket<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").finish_non_exhaustive()
    }
}
