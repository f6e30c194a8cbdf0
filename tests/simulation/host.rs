//! The state, its clocks and its disk: commits, crashes, upgrades and returns to a backup.

use std::time::Duration;

use orchstate::store::RecoveryError;
use orchstate::testing::{Crash, Journal, Tear, check_no_secret};
use orchstate::{
    EncodingError, Error, Outbox, Revision, Snapshot, StackLimits, State, StateBuilder, StoreError,
    Timestamp, Transaction, Watcher,
};

use super::addresses::{self, Ledger};
use super::bell::Bell;
use super::controller::PUBLISH;
use super::history::Setup;
use super::machines::POLICY;
use super::must;
use super::tally::{Excuse, Seen, Situation::*};
use super::time::{Count, End, Mark, Scale, Time};

pub struct Host {
    pub state: State,
    outbox: Option<Outbox>,
    pub setup: Setup,
    pub seen: Seen,
    /// Set by a crash, until the workers have been replaced.
    pub has_restarted: bool,
    /// Whether the last call of `commit` had anything to write.
    pub has_written: bool,
    pub time: Time,
    /// The judge's count of time as the last commit began.
    began: Count,
    /// How often the wall clock has stepped, and how often the host has been down for a while.
    pub upsets: [u64; 2],
    pub ledger: Ledger,
    pub journal: Journal,
    boots: u64,
    /// How many tickets other callers have been given for good.
    tickets: u64,
}

/// An image, with the host's own records as of then.
pub struct Backup {
    image: Vec<u8>,
    mark: Mark,
    ledger: Ledger,
    tickets: u64,
}

#[derive(Debug)]
pub enum Failure {
    Refused(Error),
    /// The host crashed before the commit was on disk.
    Lost,
}

/// The counter that other callers draw on.
const TICKETS: &str = "tickets";

impl Host {
    pub fn new(setup: Setup) -> Self {
        let (time, journal) = (Time::new(setup.counts_downtime), Journal::new());
        let (state, outbox) = boot(&journal, builder(setup, &time, 0), setup).unwrap();
        Self {
            state,
            outbox,
            setup,
            seen: Seen::default(),
            has_restarted: false,
            has_written: false,
            began: time.count,
            time,
            upsets: [0; 2],
            ledger: Ledger::default(),
            journal,
            boots: 1,
            tickets: 0,
        }
    }

    /// The true time.
    pub fn now(&self) -> Timestamp {
        self.time.truth.now()
    }

    /// The end of a lease or a timeout that the last commit has granted.
    pub fn lease_of(&mut self, length: Duration) -> End {
        self.period_of(Scale::Lived, length)
    }

    pub fn period_of(&mut self, scale: Scale, length: Duration) -> End {
        self.note_time_read();
        self.began.after(scale, length)
    }

    /// The last commit has read the time, so it has stored the time unless it wrote nothing.
    pub fn note_time_read(&mut self) {
        if self.has_written {
            self.time.note_recorded();
        }
    }

    /// Whether a period is over. The excuse is counted where a takeover has left that open.
    pub fn is_over(&mut self, end: End, excuse: Excuse) -> Option<bool> {
        self.seen.needs(self.time.is_over(end), excuse)
    }

    pub fn view(&self) -> Snapshot {
        self.state.snapshot()
    }

    pub fn bell(&self, watcher: Watcher) -> Bell {
        Bell::new(watcher, self.setup.waking)
    }

    /// Commits even after a refusal, which must have left nothing to commit.
    ///
    /// A commit that reached the disk as the host crashed is `Ok`, so that the judges learn of
    /// it. The worker is replaced before it can act on that.
    pub fn commit<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let before = self.view().revision();
        self.began = self.time.count;
        let (mut result, mut basis) = (None, before);
        let own = |tx: &mut Transaction<'_>| {
            (basis, result) = (tx.revision(), Some(work(tx)));
            Ok(())
        };
        let (writes, is_confirmed) = match self.outbox.is_some() {
            true => self.commit_among_others(own),
            false => {
                let is_confirmed = self.state.transact(own).is_ok();
                (
                    !is_confirmed || self.view().revision() > before,
                    is_confirmed,
                )
            }
        };
        self.has_written = writes;
        self.seen.commits += u64::from(writes);
        let result = result.unwrap().map_err(|error| {
            assert!(!writes, "{error:?} left writes");
            assert!(
                matches!(
                    error,
                    Error::Fleet(_) | Error::Stack(_) | Error::Work(_) | Error::Secret(_)
                ),
                "{error}"
            );
            must(check_no_secret(&format!("{error} {error:?}")));
            Failure::Refused(error)
        });
        if !self.journal.is_down() {
            assert!(is_confirmed);
            return result;
        }
        let next = self.state.begin().map(drop);
        assert!(matches!(next, Err(Error::Store(StoreError::Halted { .. }))));
        assert!(
            is_confirmed || self.view().revision() <= basis,
            "readers saw a failed commit"
        );
        self.crash();
        let is_stored = !writes || self.view().revision() > basis;
        self.seen.excuses(!is_stored, Excuse::CommitWasLostInACrash);
        assert!(is_stored || !is_confirmed, "an acknowledged commit is lost");
        (self.seen).note_if(
            writes && is_stored && !is_confirmed,
            CommitStoredButNotAcknowledged,
        );
        result.and_then(|value| is_stored.then_some(value).ok_or(Failure::Lost))
    }

    /// Stages a commit between those of other callers, in one batch or two. Tells whether it wrote
    /// anything, and whether its caller was told that it holds.
    fn commit_among_others(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<(), Error>,
    ) -> (bool, bool) {
        let (outbox, before) = (
            self.outbox.as_mut().unwrap(),
            self.state.snapshot().revision(),
        );
        let pattern = before.get() % 7;
        let other =
            |is_there: bool| is_there.then(|| self.state.stage(|tx| tx.next_id(TICKETS)).unwrap());
        let earlier = other(pattern < 2);
        let first = (pattern == 0).then(|| outbox.try_recv().unwrap().unwrap());
        let own = self.state.stage(work).unwrap();
        let later = other(pattern == 1 || pattern == 2);
        let batches = Vec::from_iter(first.into_iter().chain(outbox.try_recv().unwrap()));
        let others = Vec::from_iter(earlier.into_iter().chain(later));
        let staged = batches
            .iter()
            .map(|batch| batch.iter().len())
            .sum::<usize>();
        assert_eq!(
            self.state.snapshot().revision(),
            before,
            "readers saw a staged commit"
        );
        assert!(others.iter().all(|ticket| !ticket.is_ready()));

        let (writes, is_shared) = (staged > others.len(), staged > 1);
        let lost = batches
            .into_iter()
            .map(|batch| self.journal.store(batch))
            .filter(|is_stored| !is_stored)
            .count();
        self.seen.note_if(lost > 0 && is_shared, SharedBatchLost);
        for number in others.into_iter().filter_map(|ticket| ticket.wait().ok()) {
            assert!(number >= self.tickets, "an acknowledged commit is lost");
            self.tickets = number + 1;
        }
        (writes, own.wait().is_ok())
    }

    /// Commits what must not be refused. It gives `None` if a crash lost it.
    #[track_caller]
    pub fn must<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Option<T> {
        match self.commit(work) {
            Err(Failure::Refused(error)) => panic!("refused: {error}"),
            result => result.ok(),
        }
    }

    pub fn checkpoint(&mut self) {
        self.journal.checkpoint(&self.view()).unwrap();
        self.seen.note(Checkpointed);
    }

    /// Restores the running state from its own image, which is a takeover. A state with an outbox refuses that.
    pub fn reload(&mut self) {
        match self.state.restore(&*image_of(&self.state)) {
            Ok(_) => self.time.note_takeover(),
            Err(error) => assert!(self.outbox.is_some(), "{error}"),
        }
    }

    /// Drops the state and recovers another from the disk, which must hold all that was seen.
    pub fn crash(&mut self) {
        let seen = self.view();
        self.start(self.ledger.release).unwrap();
        // The new state is proof enough, unless the disk also holds commits that nobody had seen.
        let recovered = self.view();
        match recovered.position() == seen.position() {
            true => assert_eq!(
                recovered.digest(),
                seen.digest(),
                "the state comes back with other rows"
            ),
            false => must(
                self.journal
                    .check_kept(&seen, self.builder(self.ledger.release)),
            ),
        }
        (self.seen).note_if(seen.revision() > Revision::default(), Recovered);
    }

    /// Restarts as a later release. If the power is cut in its migration, the operator may try the old release first.
    pub fn upgrade(&mut self, release: u32, tear: Option<Tear>, falls_back: bool) {
        let (before, mut migrated) = (self.view(), release);
        if let Some(tear) = tear {
            self.journal.crash(Crash { after: 0, tear });
        }
        if let Err(error) = self.start(release) {
            assert!(self.journal.is_down(), "{error}");
            self.seen.note(CrashInAMigration);
            match falls_back.then(|| self.start(self.ledger.release)) {
                Some(Ok(())) => migrated = self.ledger.release,
                Some(Err(error)) if !is_newer_schema(&error) => panic!("{error}"),
                refusal => {
                    self.seen
                        .note_if(refusal.is_some(), OldReleaseRefusedMigratedData);
                    self.start(release).unwrap();
                }
            }
        }
        let (after, has_migrated) = (self.view(), migrated == release);
        assert_eq!(
            after.revision().get(),
            before.revision().get() + u64::from(has_migrated)
        );
        let queued = |view: &Snapshot| view.queue_stats(PUBLISH).unwrap().waiting;
        assert_eq!(
            queued(&after),
            queued(&before),
            "`on_change` has heard of a migration"
        );
        self.seen
            .note_if(!has_migrated, OldReleaseWentOnAfterATornMigration);
        (self.seen).note_if(has_migrated && !self.ledger.rows.is_empty(), RowsMigrated);
        self.ledger.migrate(migrated);
    }

    pub fn back_up(&self) -> Backup {
        Backup {
            image: image_of(&self.state),
            mark: self.time.mark(),
            ledger: self.ledger.clone(),
            tickets: self.tickets,
        }
    }

    /// Takes the manual's steps: a plain state restores the backup, and its image starts a new disk.
    pub fn go_back(&mut self, backup: &Backup) {
        let (lost, release) = (self.view().revision(), self.ledger.release);
        self.time.pass_down(Duration::from_secs(1));
        // A fork knows how far the lost history got. A new state has only its clock to go by.
        let scratch = match self.setup.restores_in_a_fork {
            true => self.state.fork(),
            false => {
                self.time.correct_wall_clock();
                self.boots += 1;
                self.builder(release).build().unwrap()
            }
        };
        let first = scratch.restore_backup(&*backup.image).unwrap();
        assert!(first > lost, "revision {first} repeats");
        self.journal = Journal::new();
        self.journal.checkpoint(&scratch.snapshot()).unwrap();
        self.time.go_back(backup.mark);
        self.start(release).unwrap();
        assert_eq!(self.view().revision(), first);

        (self.ledger, self.tickets) = (backup.ledger.clone(), backup.tickets);
        let is_older = self.ledger.release < release && !self.ledger.rows.is_empty();
        self.seen.note_if(is_older, BackupOfAnOlderReleaseRestored);
        self.ledger.migrate(release);
    }

    /// Replaces the state with one that a release recovers from the disk.
    fn start(&mut self, release: u32) -> Result<(), Error> {
        self.boots += 1;
        let (state, outbox) = boot(&self.journal, self.builder(release), self.setup)?;
        // The state goes first, as it does when a process ends.
        self.state = state;
        (self.outbox, self.has_restarted) = (outbox, true);
        self.time.note_takeover();
        Ok(())
    }

    fn builder(&self, release: u32) -> StateBuilder {
        builder(self.setup, &self.time, release).seed(self.boots)
    }
}

fn builder(setup: Setup, time: &Time, release: u32) -> StateBuilder {
    let limits = StackLimits::new()
        .deleted_stacks(setup.stack_history)
        .events(3 * setup.stack_history);
    let builder = addresses::declare(time.host.builder().queue(PUBLISH), release)
        .log_capacity(setup.log_capacity)
        .provisioning(POLICY)
        .stack_limits(limits);
    match setup.counts_downtime {
        true => builder.count_downtime(),
        false => builder,
    }
}

/// Recovers a state, and migrates it.
fn boot(
    journal: &Journal,
    builder: StateBuilder,
    setup: Setup,
) -> Result<(State, Option<Outbox>), Error> {
    if !setup.has_outbox {
        return Ok((journal.open(builder)?, None));
    }
    let (state, mut outbox) = journal.open_with_outbox(builder)?;
    let migration = state.stage(|tx| tx.migrate())?;
    if let Some(batch) = outbox.try_recv().unwrap() {
        journal.store(batch);
    }
    migration.wait()?;
    Ok((state, Some(outbox)))
}

fn image_of(state: &State) -> Vec<u8> {
    let mut image = Vec::new();
    state.snapshot().write_image(&mut image).unwrap();
    image
}

fn is_newer_schema(error: &Error) -> bool {
    matches!(
        error,
        Error::Recovery(RecoveryError::Journal {
            cause: EncodingError::NewerSchema { .. },
            ..
        })
    )
}
