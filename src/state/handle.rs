//! The handle, and the ways to write through it.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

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

impl Drop for Shared {
    fn drop(&mut self) {
        self.hub.close(WatchError::Closed);
    }
}

impl State {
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

    /// [`transact`](Self::transact), and also gives the revision that it made, or that it read if
    /// it changed nothing. A replica that has [reached](Self::wait_for) that shows its writes.
    ///
    /// # Errors
    ///
    /// As for `transact`.
    pub fn transact_with_revision<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<(T, Revision), Error> {
        let mut tx = self.begin()?;
        Ok((work(&mut tx)?, tx.commit()?))
    }

    /// Opens a transaction, first waiting for any that another thread has open.
    ///
    /// # Errors
    ///
    /// [`Nested`](crate::StoreError::Nested) if this thread has one open, and
    /// [`Halted`](crate::StoreError::Halted) after a journal failure.
    pub fn begin(&self) -> Result<Transaction<'_>, Error> {
        Ok(Transaction::begin(&self.0.store)?)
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
        Ok((value, tx.prepare().map_err(Error::from)?))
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
        Ok(self.0.store.apply(changes)?)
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
        Ok(self.0.store.restore(&mut image)?)
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("revision", &self.snapshot().revision().get())
            .finish_non_exhaustive()
    }
}
