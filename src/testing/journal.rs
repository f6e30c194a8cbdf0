//! A disk in memory, whose power can be cut.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Finding, FindingKind};
use crate::{Batch, ChangeSet, Error, Outbox, Position, Revision, Snapshot, State, StateBuilder};

/// A journal and an image in memory. Both outlive any state that is opened on them, so a test
/// simulates a crash by dropping the state and opening another. Clones share the same journal.
///
/// ```
/// use orchstate::State;
/// use orchstate::testing::{Crash, Journal, Tear};
///
/// let journal = Journal::new();
/// let state = journal.open(State::builder())?;
/// journal.crash(Crash { after: 1, tear: Tear::Part(128) });
/// assert!(state.transact(|tx| tx.next_id("jobs")).is_ok());
/// assert!(state.transact(|tx| tx.next_id("jobs")).is_err());
///
/// journal.check_kept(&state.snapshot(), State::builder())?;
/// let recovered = journal.open(State::builder())?;
/// assert_eq!(recovered.transact(|tx| tx.next_id("jobs"))?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Disk>>);

/// A power cut in the middle of writing a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crash {
    /// How many commits are written whole before the power is cut.
    pub after: u8,
    /// How much of the interrupted commit is written.
    pub tear: Tear,
}

/// How much of an interrupted commit reaches the disk. In every case, the caller is told that the
/// outcome is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tear {
    /// No byte is written.
    Nothing,
    /// This many 256ths of the commit are written.
    Part(u8),
    /// The whole commit is written.
    Whole,
}

struct Disk {
    image: Vec<u8>,
    checkpoint: Option<Revision>,
    /// The position that the next commit must follow. `None` before the first commit.
    tip: Option<Position>,
    journal: Vec<u8>,
    crash: Option<Crash>,
    /// Counts the states that were opened. Only the newest can write.
    boot: u64,
    is_down: bool,
}

const POWER_CUT: &str = "the power was cut";

impl Journal {
    /// Creates an empty journal.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Builds a state that writes each commit to this journal, recovers it from what is stored, and
    /// migrates it. Any state that was opened earlier halts at its next commit.
    ///
    /// # Errors
    ///
    /// The errors of [`build`](StateBuilder::build), [`recover`](State::recover) and
    /// [`migrate`](crate::Transaction::migrate).
    pub fn open(&self, builder: StateBuilder) -> Result<State, Error> {
        let (disk, boot) = (Arc::clone(&self.0), self.0.lock().boot + 1);
        let write = move |changes: &ChangeSet| {
            let mut disk = disk.lock();
            match disk.boot == boot {
                true => disk.append(changes),
                false => Err("another state has opened the journal"),
            }
        };
        let state = builder.journal(write).build()?;
        self.recover(&state)?;
        state.transact(|tx| tx.migrate()).map(|()| state)
    }

    /// Like [`open`](Self::open), but with an outbox, whose batches you pass to
    /// [`store`](Self::store). If two states share a journal, the first to store a batch continues,
    /// and the other halts at its next batch. This method does not migrate, because that commit
    /// must also go through the outbox.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub fn open_with_outbox(&self, builder: StateBuilder) -> Result<(State, Outbox), Error> {
        let (state, outbox) = builder.build_with_outbox()?;
        self.recover(&state).map(|()| (state, outbox))
    }

    /// Writes a batch and confirms it, or fails the batch if it cannot be written, as after a power
    /// cut. Returns whether the batch was confirmed.
    pub fn store(&self, batch: Batch) -> bool {
        let written = batch
            .iter()
            .try_for_each(|changes| self.0.lock().append(changes));
        match written {
            Ok(()) => batch.confirm(),
            Err(reason) => batch.fail(reason),
        }
        written.is_ok()
    }

    /// Schedules a crash, replacing any that was scheduled. `None` cancels the scheduled crash.
    pub fn crash(&self, crash: impl Into<Option<Crash>>) {
        self.0.lock().crash = crash.into();
    }

    /// Whether the power has been cut since a state was last opened.
    #[must_use]
    pub fn is_down(&self) -> bool {
        self.0.lock().is_down
    }

    /// Stores an image of a snapshot, and trims the commits that it covers.
    ///
    /// # Errors
    ///
    /// An [`EncodingError`](crate::EncodingError) if a row cannot be encoded.
    pub fn checkpoint(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let (mut image, mut later) = (Vec::new(), self.commits());
        snapshot.write_image(&mut image)?;
        later.retain(|changes| changes.revision() > snapshot.revision());
        let mut disk = self.0.lock();
        if !disk.is_down {
            (disk.image, disk.checkpoint) = (image, Some(snapshot.revision()));
            disk.journal = later
                .iter()
                .flat_map(ChangeSet::as_bytes)
                .copied()
                .collect();
        }
        Ok(())
    }

    /// The whole commits since the last checkpoint.
    #[must_use]
    pub fn commits(&self) -> Vec<ChangeSet> {
        let disk = self.0.lock();
        let mut rest = &disk.journal[..];
        std::iter::from_fn(|| ChangeSet::read_from(&mut rest).ok()?).collect()
    }

    /// Returns a separate journal for each moment between two commits since the last checkpoint.
    /// Each holds what a crash at that moment would have left.
    pub fn moments(&self) -> impl Iterator<Item = Self> + use<> {
        let image = self.0.lock().image.clone();
        let checkpoint = self.0.lock().checkpoint;
        let commits = self.commits();
        (0..=commits.len()).map(move |count| {
            let kept = commits.iter().take(count).flat_map(ChangeSet::as_bytes);
            Self(Arc::new(Mutex::new(Disk {
                image: image.clone(),
                checkpoint,
                journal: kept.copied().collect(),
                ..Disk::default()
            })))
        })
    }

    /// Checks that recovering up to a snapshot's revision gives exactly that snapshot, so that a
    /// crash now would lose nothing that a reader or a caller has seen. The builder supplies the
    /// tables. A snapshot from before the last checkpoint always passes, because the checkpoint has
    /// replaced its commits.
    ///
    /// # Errors
    ///
    /// [`FindingKind::Lost`], as when a host confirms a batch that it has not stored.
    pub fn check_kept(&self, seen: &Snapshot, builder: StateBuilder) -> Result<(), Finding> {
        let revision = seen.revision();
        if self.0.lock().checkpoint > Some(revision) {
            return Ok(());
        }
        let lost = |cause: &dyn fmt::Display| {
            FindingKind::Lost.found(format!("revision {revision}: {cause}"))
        };
        let commits = self
            .commits()
            .into_iter()
            .filter(|changes| changes.revision() <= revision);
        let journal = Vec::from_iter(commits.flat_map(|changes| changes.as_bytes().to_vec()));
        let (state, image) = (
            builder.build().map_err(|error| lost(&error))?,
            self.0.lock().image.clone(),
        );
        _ = state
            .recover(&*image, &*journal)
            .map_err(|error| lost(&error))?;
        let recovered = state.snapshot();
        if recovered.position() != seen.position() {
            return Err(lost(&format_args!(
                "the journal leads to {}",
                recovered.position()
            )));
        }
        match recovered.digest() == seen.digest() {
            true => Ok(()),
            false => Err(lost(&"it comes back with other rows")),
        }
    }

    fn recover(&self, state: &State) -> Result<(), Error> {
        let mut disk = self.0.lock();
        // Skip recovery if nothing is stored, so that the caller can still restore an image or
        // apply commits.
        if disk.checkpoint.is_some() || !disk.journal.is_empty() {
            let length = state.recover(&*disk.image, &*disk.journal)?.journal_length;
            disk.journal
                .truncate(length.try_into().unwrap_or(usize::MAX));
        }
        disk.tip = Some(state.snapshot().position()).filter(|tip| tip.revision().get() > 0);
        (disk.boot, disk.is_down) = (disk.boot + 1, false);
        Ok(())
    }
}

impl Default for Disk {
    /// A new disk holds the image of an empty state, which a host writes at its first start.
    fn default() -> Self {
        let mut image = Vec::new();
        // There is no row that could fail to encode.
        _ = State::new().snapshot().write_image(&mut image);
        Self {
            image,
            checkpoint: None,
            tip: None,
            journal: Vec::new(),
            crash: None,
            boot: 0,
            is_down: false,
        }
    }
}

impl Disk {
    fn append(&mut self, changes: &ChangeSet) -> Result<(), &'static str> {
        if self.is_down {
            return Err(POWER_CUT);
        }
        if self
            .tip
            .is_some_and(|tip| changes.check_follows(tip).is_err())
        {
            return Err("another state has written to the journal");
        }
        self.tip = Some(changes.position());
        let bytes = changes.as_bytes();
        let cut = self.crash.take_if(|crash| crash.after == 0);
        let written = match cut.map(|crash| crash.tear) {
            Some(Tear::Nothing) => 0,
            Some(Tear::Part(share)) => bytes.len() * usize::from(share) / 256,
            Some(Tear::Whole) | None => bytes.len(),
        };
        self.journal.extend(bytes.iter().take(written));
        self.crash.iter_mut().for_each(|crash| crash.after -= 1);
        self.is_down = cut.is_some();
        cut.map_or(Ok(()), |_| Err(POWER_CUT))
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let disk = self.0.lock();
        f.debug_struct("Journal")
            .field("image_bytes", &disk.image.len())
            .field("journal_bytes", &disk.journal.len())
            .field("crash", &disk.crash)
            .finish_non_exhaustive()
    }
}
