//! The state, the clock and the disk: commits, crashes and recovery.

use orchstate::testing::{Journal, ManualClock, check_no_secret};
use orchstate::{
    Error, Outbox, Revision, Snapshot, StackLimits, State, StateBuilder, StoreError, Timestamp,
    Transaction, Watcher,
};

use super::bell::Bell;
use super::controller::{Address, PUBLISH};
use super::history::Setup;
use super::machines::POLICY;
use super::must;
use super::tally::{Seen, Situation::*};

pub struct Host {
    pub state: State,
    outbox: Option<Outbox>,
    pub setup: Setup,
    pub seen: Seen,
    /// Set by a crash, until the workers have been replaced.
    pub has_restarted: bool,
    pub clock: ManualClock,
    pub journal: Journal,
    boots: u64,
    /// How many tickets other callers have been given for good.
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
        let (clock, journal) = (ManualClock::new(), Journal::new());
        let (state, outbox) = boot(&journal, builder(setup, &clock), setup);
        Self {
            state,
            outbox,
            setup,
            seen: Seen::default(),
            has_restarted: false,
            clock,
            journal,
            boots: 1,
            tickets: 0,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn view(&self) -> Snapshot {
        self.state.snapshot()
    }

    pub fn bell(&self, watcher: Watcher) -> Bell {
        Bell::new(watcher, self.setup.waking)
    }

    /// Commits even after a refusal, which must have left nothing to commit.
    ///
    /// A commit that reached the disk as the host crashed is `Ok`, so that the oracles learn of
    /// it. The worker is replaced before it can act on that.
    pub fn commit<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let before = self.view().revision();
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
        let result = result.unwrap().map_err(|error| {
            assert!(!writes, "{error:?} left writes");
            assert!(
                matches!(error, Error::Fleet(_) | Error::Stack(_) | Error::Work(_)),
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
        let staged = batches.iter().map(|it| it.iter().len()).sum::<usize>();
        assert_eq!(
            self.state.snapshot().revision(),
            before,
            "readers saw a staged commit"
        );
        assert!(others.iter().all(|it| !it.is_ready()));

        let (writes, is_shared) = (staged > others.len(), staged > 1);
        let lost = batches
            .into_iter()
            .map(|it| self.journal.store(it))
            .filter(|it| !it)
            .count();
        self.seen.note_if(lost > 0 && is_shared, SharedBatchLost);
        for number in others.into_iter().filter_map(|it| it.wait().ok()) {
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

    /// A state with an outbox refuses this.
    pub fn reload(&self) {
        let mut image = Vec::new();
        self.view().write_image(&mut image).unwrap();
        assert!(self.state.restore(&image[..]).is_ok() || self.outbox.is_some());
    }

    /// Drops the state and recovers another from the disk, which must hold all that was seen.
    pub fn crash(&mut self) {
        let (seen, builder) = (self.view(), || builder(self.setup, &self.clock));
        must(self.journal.check_kept(&seen, builder()));
        self.boots += 1;
        let (state, outbox) = boot(&self.journal, builder().seed(self.boots), self.setup);
        // The state goes first, as it does when a process ends.
        self.state = state;
        (self.outbox, self.has_restarted) = (outbox, true);
        self.seen
            .note_if(seen.revision() > Revision::default(), Recovered);
    }
}

fn builder(setup: Setup, clock: &ManualClock) -> StateBuilder {
    let limits = StackLimits::new()
        .deleted_stacks(setup.stack_history)
        .events(3 * setup.stack_history);
    // The oracles here go by the wall clock. The simulation of clocks has those for the state's own time.
    (clock
        .builder()
        .count_downtime()
        .table::<Address>()
        .queue(PUBLISH))
    .on_change::<Address>(|tx, change| tx.enqueue(PUBLISH, change.key.clone()))
    .log_capacity(setup.log_capacity)
    .provisioning(POLICY)
    .stack_limits(limits)
}

fn boot(journal: &Journal, builder: StateBuilder, setup: Setup) -> (State, Option<Outbox>) {
    match setup.has_outbox {
        true => journal
            .open_with_outbox(builder)
            .map(|(state, it)| (state, Some(it))),
        false => journal.open(builder).map(|state| (state, None)),
    }
    .unwrap()
}
