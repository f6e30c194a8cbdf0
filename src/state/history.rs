//! Restoring an image, recovering from a journal, going back to a backup, and taking over as
//! leader.

use std::io::Read;

use super::State;
use crate::Error;
use crate::store::{Fences, Loading, Recovery, Revision, Transaction, View};
use crate::work::ClaimId;

/// The counters whose numbers must not repeat in a new history. Claim ids and terms serve as
/// fencing tokens, and a client that still holds a lost stack's id must not reach another stack.
const FENCING_COUNTERS: &[&str] = &[
    ClaimId::COUNTER,
    #[cfg(feature = "fleet")]
    crate::fleet::Lease::TERM_COUNTER,
    #[cfg(feature = "stack")]
    crate::stack::StackId::COUNTER,
];

pub(super) const FENCES: Fences = Fences(|view: &View| {
    let issued = FENCING_COUNTERS.iter().map(|counter| view.issued(counter));
    issued.max().unwrap_or_default()
});

/// # Recovery
impl State {
    /// Replaces everything with an [image](crate::Snapshot::write_image), exactly: rows, revisions,
    /// counters and work in flight. It skips the journal, and sends every watcher a snapshot.
    ///
    /// If the image is older than the state, or holds a different commit at the same revision, this
    /// call behaves as [`restore_backup`](Self::restore_backup). A replica loads any image
    /// unchanged.
    ///
    /// # Errors
    ///
    /// An [`EncodingError`](crate::EncodingError) that says what is wrong with the image,
    /// [`NotUnique`](crate::StoreError::NotUnique) if its rows break an index,
    /// [`SkipsJournal`](crate::StoreError::SkipsJournal) as for [`apply`](Self::apply), and the
    /// errors of [`begin`](Self::begin). The state then stays as it was.
    pub fn restore(&self, mut image: impl Read) -> Result<Revision, Error> {
        (self.0.store).restore(&mut image, Loading::Image, begin_history)
    }

    /// Restores an image whose later commits are being abandoned, into a new state or a running
    /// one. This starts a new history. Returns the first revision of that history.
    ///
    /// - Revisions, leadership terms, claim ids and the ids of new stacks jump past the wall
    ///   clock's time in microseconds, and past every value that this state has seen. A
    ///   compare-and-swap, a fencing token or a stack id from the abandoned history is therefore
    ///   refused. A new state needs a correct clock for this.
    /// - Every claim and every leadership lease in the image ends, and its work is offered again.
    ///   Operators' tasks that were pending or running fail instead, since they may have run.
    /// - An image that is older than the program is [migrated](crate::migration).
    ///
    /// [Going back to a backup](crate::manual::backups#restoring-into-your-own-storage) has the steps for a
    /// durable state and for a cluster.
    ///
    /// ```
    /// use orchstate::State;
    ///
    /// let (state, mut backup) = (State::new(), Vec::new());
    /// state.snapshot().write_image(&mut backup)?;
    /// let (_, lost) = state.transact_with_revision(|tx| tx.next_id("jobs"))?;
    ///
    /// assert!(state.restore_backup(backup.as_slice())? > lost);
    /// assert_eq!(state.transact(|tx| tx.next_id("jobs"))?, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`restore`](Self::restore). A state with a journal, or a non-replica with an
    /// outbox, always returns [`SkipsJournal`](crate::StoreError::SkipsJournal), because its next
    /// commit would follow an image that was never stored.
    pub fn restore_backup(&self, mut image: impl Read) -> Result<Revision, Error> {
        (self.0.store).restore(&mut image, Loading::Backup, begin_history)
    }

    /// Replaces everything with an image and the commits that follow it in a journal. Call it
    /// once, on starting. The journal may begin before the image, and may have a torn tail. If it
    /// goes back to the first commit, the image may be [empty](std::io::empty).
    ///
    /// # Errors
    ///
    /// A [`RecoveryError`](crate::store::RecoveryError) if either is damaged or they do not belong
    /// together, and the errors of [`restore`](Self::restore). The state then stays as it was.
    pub fn recover(&self, image: impl Read, journal: impl Read) -> Result<Recovery, Error> {
        self.recover_through(image, journal, Revision::default())
    }

    /// Like [`recover`](Self::recover), for a host that stores an acknowledged revision apart from
    /// the journal. Without that revision, a journal that has lost its end looks like a complete,
    /// shorter journal.
    ///
    /// # Errors
    ///
    /// The errors of `recover`, and [`EndsEarly`](crate::store::RecoveryError::EndsEarly) if the
    /// journal does not reach `acknowledged`.
    pub fn recover_through(
        &self,
        mut image: impl Read,
        mut journal: impl Read,
        acknowledged: Revision,
    ) -> Result<Recovery, Error> {
        Ok((self.0.store).recover(&mut image, &mut journal, acknowledged)??)
    }

    /// Ends a downtime, so that the [state's own time](crate::work#how-the-state-counts-time) continues from where it
    /// was last recorded. Call it each time a replica becomes the leader, after it has caught up
    /// and before it takes requests. It commits nothing, and waits only for an open transaction.
    ///
    /// # Errors
    ///
    /// [`Nested`](crate::StoreError::Nested) and [`Halted`](crate::StoreError::Halted), as for
    /// [`begin`](Self::begin).
    pub fn take_over(&self) -> Result<(), Error> {
        Ok(self.0.store.take_over()?)
    }
}

/// Prepares a restored backup: migrates it, raises the fencing counters to `floor`, and ends its
/// claims and leases. Workers from the abandoned history can then no longer act on it.
fn begin_history(tx: &mut Transaction<'_>, floor: u64) -> Result<(), Error> {
    tx.migrate()?;
    (FENCING_COUNTERS.iter()).try_for_each(|counter| tx.raise_counter(counter, floor))?;
    // If `on_change` refuses these writes, make them anyway: a host's rule must not block a
    // recovery.
    (tx.unless_refused(end_claims_and_leases)?).or_else(|_refusal| end_claims_and_leases(tx))
}

fn end_claims_and_leases(tx: &mut Transaction<'_>) -> Result<(), Error> {
    tx.release_all_claims()?;
    #[cfg(feature = "fleet")]
    {
        let why = "the state went back to a backup, so it may have run";
        tx.fail_tasks(crate::fleet::TaskState::Pending, why)?;
        tx.release_hooks()?;
        tx.end_all_leases()?;
        tx.disown_earlier_starts()?;
    }
    #[cfg(feature = "stack")]
    tx.release_actions()?;
    Ok(())
}
