//! The handle that puts the store, its watchers, the fleet and the stacks together.

mod builder;
#[cfg(feature = "fleet")]
mod fleet_watchers;
#[cfg(feature = "stack")]
mod stack_watchers;
mod stats;
mod watching;

use std::fmt;
use std::io::Read;
use std::sync::Arc;

pub use builder::StateBuilder;
pub use stats::Stats;

use crate::Error;
use crate::store::{ChangeSet, Revision, Snapshot, Store, Transaction};
use crate::watch::{Hub, WatchError};

/// One model: its tables, its one writer at a time, and its watchers.
///
/// This is a handle, cheap to clone and to share between threads. Read through
/// [`snapshot`](Self::snapshot), write through [`transact`](Self::transact), and follow changes
/// through [`watch_all`](Self::watch_all) and its kin.
///
/// ```
/// use orchstate::{MachineSpec, State};
///
/// let state = State::new();
/// let before = state.snapshot();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// assert!(state.snapshot().machine(&id).is_ok());
/// assert!(before.machine(&id).is_err());
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone)]
pub struct State(Arc<Shared>);

struct Shared {
    store: Store,
    hub: Arc<Hub>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.hub.close(WatchError::Closed);
    }
}

impl State {
    /// An empty state with the built-in tables, the system clock and no journal.
    #[must_use]
    pub fn new() -> Self {
        Self::builder().assemble()
    }

    /// Starts a state with tables of your own, another clock, a journal or other limits.
    pub fn builder() -> StateBuilder {
        StateBuilder::new()
    }

    /// Everything as it is now. It waits for no transaction.
    #[must_use]
    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        self.0.store.snapshot()
    }

    /// Runs `work` as one transaction, and commits it if it succeeds. If it fails or panics, the
    /// state stays as it was.
    ///
    /// # Errors
    ///
    /// Those of `work`, [`begin`](Self::begin) and [`Transaction::commit`].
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
        let mut tx = self.begin()?;
        let value = work(&mut tx)?;
        tx.commit()?;
        Ok(value)
    }

    /// Opens a transaction, first waiting for any that another thread has open.
    ///
    /// # Errors
    ///
    /// [`Nested`](crate::StoreError::Nested) if this thread has one open, and
    /// [`Halted`](crate::StoreError::Halted) after a journal failure.
    pub fn begin(&self) -> Result<Transaction<'_>, Error> {
        self.0.store.begin()
    }

    /// Runs `work` as a transaction without committing it. Returns its value and, unless it
    /// changed nothing, the change set to replicate. The value holds only once that is applied.
    ///
    /// # Errors
    ///
    /// Those of `work` and [`begin`](Self::begin), and an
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
        let mut tx = self.begin()?;
        let value = work(&mut tx)?;
        Ok((value, tx.prepare()?))
    }

    /// Commits a change set that was made on exactly this position. It runs no business rule,
    /// reads no clock and skips the journal; watchers hear of it as of any commit.
    ///
    /// # Errors
    ///
    /// [`AlreadyApplied`](crate::StoreError::AlreadyApplied), [`Stale`](crate::StoreError::Stale),
    /// [`Gap`](crate::StoreError::Gap) or [`Diverged`](crate::StoreError::Diverged) if the state
    /// is elsewhere; an [`EncodingError`](crate::EncodingError) or
    /// [`NotUnique`](crate::StoreError::NotUnique) if the rows do not fit this state's tables;
    /// and those of [`begin`](Self::begin). The state then stays as it was.
    pub fn apply(&self, changes: &ChangeSet) -> Result<Revision, Error> {
        self.0.store.apply(changes)
    }

    /// Replaces everything with an [image](Snapshot::write_image), exactly: rows, revisions,
    /// counters and work in flight. It skips the journal, and sends every watcher a snapshot.
    ///
    /// # Errors
    ///
    /// An [`EncodingError`](crate::EncodingError) that says what is wrong with the image,
    /// [`NotUnique`](crate::StoreError::NotUnique) if its rows break an index, and those of
    /// [`begin`](Self::begin). The state then stays as it was.
    pub fn restore(&self, mut image: impl Read) -> Result<Revision, Error> {
        self.0.store.restore(&mut image)
    }
}

impl Transaction<'_> {
    /// Acts on every deadline that has come: overdue leases end, and overdue stacks fail. Returns
    /// how many there were. Call it at [`next_deadline`](crate::View::next_deadline).
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn expire(&mut self) -> Result<usize, Error> {
        self.atomically(|tx| {
            let mut expired = 0;
            while let Some((kind, subject)) = tx.take_due_deadline()? {
                match kind.as_str() {
                    #[cfg(feature = "fleet")]
                    crate::fleet::Lease::DEADLINE => tx.expire_lease(&subject)?,
                    #[cfg(feature = "stack")]
                    crate::stack::TIMEOUT => crate::stack::time_out(tx, &subject)?,
                    _ => {}
                }
                expired += 1;
            }
            Ok(expired)
        })
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("revision", &self.snapshot().revision().get())
            .finish_non_exhaustive()
    }
}
