//! The `State` handle, and its methods for snapshots, forks and change sets.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use crate::Error;
use crate::store::{
    ChangeSet, EncodingError, Published, Revision, Snapshot, Store, StoredRow, Timestamp,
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

/// # Rows: snapshots and forks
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
}

/// # Recovery: change sets and stored data
impl State {
    /// Commits a change set that was made at exactly the state's current position. Applying runs no
    /// business rule, reads no clock and skips the journal. Watchers see an ordinary commit. On a
    /// replica with an outbox, applying the oldest staged commit publishes it, and applying any
    /// other change set fails all staged commits as [`Lost`](crate::StoreError::Lost).
    ///
    /// # Errors
    ///
    /// [`AlreadyApplied`](crate::StoreError::AlreadyApplied), [`Stale`](crate::StoreError::Stale),
    /// [`Gap`](crate::StoreError::Gap) or [`Diverged`](crate::StoreError::Diverged) if the state is
    /// at another position; an [`EncodingError`] or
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
