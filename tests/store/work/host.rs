//! A state with a journal, on a clock that the test sets.

use std::fmt::Debug;
use std::time::Duration;

use orchstate::testing::{Journal, ManualClock};
use orchstate::work::{Claim, Standing};
use orchstate::{Error, Next, Queue, State, StateBuilder, Transaction};

use crate::tables::builder;

pub const SYNC: Queue<u16> = Queue::new("sync");

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub struct Host {
    pub state: State,
    pub clock: ManualClock,
    journal: Journal,
}

impl Host {
    pub fn with(queue: Queue<u16>) -> Self {
        Self::new(builder().queue(queue))
    }

    pub fn new(builder: StateBuilder) -> Self {
        let clock = ManualClock::new();
        clock.advance(seconds(1_000_000));
        Self::on(builder, clock, Journal::new()).unwrap()
    }

    fn on(builder: StateBuilder, clock: ManualClock, journal: Journal) -> Result<Self, Error> {
        let state = journal.open(clock.install(builder))?;
        Ok(Self {
            state,
            clock,
            journal,
        })
    }

    /// Another host, that knows only what the journal holds.
    pub fn restarted(&self, builder: StateBuilder) -> Result<Self, Error> {
        let host = Self::on(builder, self.clock.clone(), self.journal.clone())?;
        assert_eq!(
            host.state.snapshot().revision(),
            self.state.snapshot().revision()
        );
        Ok(host)
    }

    pub fn advance(&self, time: Duration) {
        self.clock.advance(time);
    }

    pub fn set_back(&self, time: Duration) {
        self.clock.step_back(time);
    }

    /// How long it is until the next deadline.
    pub fn next_deadline(&self) -> Option<Duration> {
        Some(self.state.snapshot().next_deadline()? - self.state.now())
    }

    #[track_caller]
    pub fn ok<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>) -> T {
        self.state.transact(work).unwrap()
    }

    /// The message of an operation that fails, having checked that it wrote nothing.
    #[track_caller]
    pub fn refusal<T: Debug>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> String {
        let before = self.state.snapshot().revision();
        let error = self.ok(|tx| Ok(work(tx))).unwrap_err();
        assert_eq!(self.state.snapshot().revision(), before);
        error.to_string()
    }

    pub fn expire(&self) -> usize {
        self.ok(|tx| tx.expire())
    }

    pub fn enqueue(&self, keys: impl IntoIterator<Item = u16>) {
        self.ok(|tx| keys.into_iter().try_for_each(|key| tx.enqueue(SYNC, key)));
    }

    #[track_caller]
    pub fn claim_one(&self) -> Claim<u16> {
        self.ok(|tx| tx.claim(SYNC, 1)).pop().expect("a key")
    }

    /// Claims all that waits.
    pub fn claimed_keys(&self) -> Vec<u16> {
        let claims = self.ok(|tx| tx.claim(SYNC, usize::MAX));
        claims.iter().map(|claim| *claim.key()).collect()
    }

    #[track_caller]
    pub fn finish(&self, claim: &Claim<u16>, next: Next) {
        self.ok(|tx| tx.finish(claim, next));
    }

    pub fn standing(&self, key: u16) -> Option<Standing> {
        Some(self.state.snapshot().queued(SYNC, &key).unwrap()?.standing)
    }
}
