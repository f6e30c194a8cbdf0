//! Loading a history as it is, going back to a backup, and taking a state over.

use std::io::Read;

use super::State;
use crate::Error;
use crate::store::{Fences, Loading, Recovery, Revision, Transaction, View};
use crate::work::ClaimId;

/// The counters whose numbers serve as fencing tokens.
const FENCING_COUNTERS: &[&str] = &[
    ClaimId::COUNTER,
    #[cfg(feature = "fleet")]
    crate::fleet::Lease::TERM_COUNTER,
];

pub(super) const FENCES: Fences = Fences(|view: &View| {
    let issued = FENCING_COUNTERS.iter().map(|counter| view.issued(counter));
    issued.max().unwrap_or_default()
});

impl State {
    /// Replaces everything with an [image](crate::Snapshot::write_image), exactly: rows, revisions,
    /// counters and work in flight. It skips the journal, and sends every watcher a snapshot.
    ///
    /// If the image is of an earlier revision than the state has, or of another commit at the same
    /// revision, this is [`restore_backup`](Self::restore_backup). A replica loads any image as it is.
    ///
    /// # Errors
    ///
    /// An [`EncodingError`](crate::EncodingError) that says what is wrong with the image,
    /// [`NotUnique`](crate::StoreError::NotUnique) if its rows break an index,
    /// [`SkipsJournal`](crate::StoreError::SkipsJournal) as for [`apply`](Self::apply), and those of
    /// [`begin`](Self::begin). The state then stays as it was.
    pub fn restore(&self, mut image: impl Read) -> Result<Revision, Error> {
        (self.0.store).restore(&mut image, Loading::Image, begin_history)
    }

    /// Goes back to an image after which more has happened, in a new state or a running one. It starts a
    /// new history, and returns the revision at which that begins.
    ///
    /// - Revisions, leadership terms and claim ids leap past the wall clock's microseconds, and past all
    ///   that this state has seen. So a compare-and-swap or a fencing token from the lost history is refused.
    ///   In a new state that needs a clock that is right.
    /// - Every claim and every leadership lease in the image ends, and its work is offered again.
    /// - An image that is older than the program is [migrated](crate::migration).
    ///
    /// [Going back to a backup](crate::manual::hosting#going-back-to-a-backup) has the steps for a durable
    /// state and for a cluster.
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
    /// Those of [`restore`](Self::restore). A state that has a journal, or an outbox and is no replica, always
    /// gives [`SkipsJournal`](crate::StoreError::SkipsJournal), since its next commit would follow an image that
    /// nobody has stored.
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
    /// together, and those of [`restore`](Self::restore). The state then stays as it was.
    pub fn recover(&self, image: impl Read, journal: impl Read) -> Result<Recovery, Error> {
        self.recover_through(image, journal, Revision::default())
    }

    /// [`recover`](Self::recover) for a host that has noted, apart from the journal, a revision that was
    /// acknowledged. Only that tells a journal which has lost its end from one that was always shorter.
    ///
    /// # Errors
    ///
    /// Those of `recover`, and [`EndsEarly`](crate::store::RecoveryError::EndsEarly) if the journal does not reach
    /// `acknowledged`.
    pub fn recover_through(
        &self,
        mut image: impl Read,
        mut journal: impl Read,
        acknowledged: Revision,
    ) -> Result<Recovery, Error> {
        Ok((self.0.store).recover(&mut image, &mut journal, acknowledged)??)
    }

    /// Ends a downtime: the [state's own time](crate::work#time) goes on from where it was last recorded. Call
    /// it on a replica each time that it becomes the leader, once it has caught up and before it takes requests.
    /// It commits nothing, and waits only for a transaction that is open.
    ///
    /// # Errors
    ///
    /// [`Nested`](crate::StoreError::Nested) and [`Halted`](crate::StoreError::Halted), as for
    /// [`begin`](Self::begin).
    pub fn take_over(&self) -> Result<(), Error> {
        Ok(self.0.store.take_over()?)
    }
}

/// Cuts a backup off from those who took part in the history that is lost. No number below `floor` is free.
fn begin_history(tx: &mut Transaction<'_>, floor: u64) -> Result<(), Error> {
    tx.migrate()?;
    (FENCING_COUNTERS.iter()).try_for_each(|counter| tx.raise_counter(counter, floor))?;
    // No rule of the host's may stand in the way of a recovery.
    (tx.unless_refused(end_claims_and_leases)?).or_else(|_refusal| end_claims_and_leases(tx))
}

fn end_claims_and_leases(tx: &mut Transaction<'_>) -> Result<(), Error> {
    tx.release_all_claims()?;
    #[cfg(feature = "fleet")]
    {
        tx.release_hooks()?;
        tx.end_all_leases()?;
        tx.disown_earlier_starts()?;
    }
    #[cfg(feature = "stack")]
    tx.release_actions()?;
    Ok(())
}
