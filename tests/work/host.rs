//! A state with a journal, on a clock that the test sets.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use orchstate::work::{Claim, Standing};
use orchstate::{Error, Next, Queue, State, StateBuilder, Timestamp, Transaction};
use parking_lot::Mutex;

use crate::tables::builder;

pub const SYNC: Queue<u16> = Queue::new("sync");

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub struct Host {
    pub state: State,
    pub clock: Arc<Mutex<Timestamp>>,
    journal: Arc<Mutex<Vec<u8>>>,
}

impl Host {
    pub fn with(queue: Queue<u16>) -> Self {
        Self::new(builder().queue(queue))
    }

    pub fn new(builder: StateBuilder) -> Self {
        let clock = Arc::new(Mutex::new(Timestamp::UNIX_EPOCH + seconds(1_000_000)));
        Self::on(builder, clock, Arc::default())
    }

    fn on(
        builder: StateBuilder,
        clock: Arc<Mutex<Timestamp>>,
        journal: Arc<Mutex<Vec<u8>>>,
    ) -> Self {
        let (time, written) = (Arc::clone(&clock), Arc::clone(&journal));
        let builder = builder.clock(move || *time.lock()).journal(move |changes| {
            written.lock().extend(changes.as_bytes());
            Ok::<(), Infallible>(())
        });
        let state = builder.build().unwrap();
        Self {
            state,
            clock,
            journal,
        }
    }

    /// Another host, that knows only what the journal holds.
    pub fn restarted(&self, builder: StateBuilder) -> Result<Self, Error> {
        let host = Self::on(builder, Arc::clone(&self.clock), Arc::clone(&self.journal));
        let empty = crate::tables::image(&State::new());
        let recovery = host.state.recover(&*empty, &*self.journal.lock().clone())?;
        assert_eq!(recovery.revision, self.state.snapshot().revision());
        Ok(host)
    }

    pub fn advance(&self, time: Duration) {
        *self.clock.lock() += time;
    }

    pub fn set_back(&self, time: Duration) {
        *self.clock.lock() -= time;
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
