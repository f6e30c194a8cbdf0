//! A state with a journal in memory, and a clock that the test sets.

use std::time::Duration;

use orchstate::testing::{Journal, ManualClock};
use orchstate::{ChangeSet, EncodingError, Error, State, StateBuilder, Timestamp};

pub struct Recorder {
    pub state: State,
    journal: Journal,
    clock: ManualClock,
}

impl Recorder {
    pub fn new(builder: StateBuilder) -> Self {
        let (journal, clock) = (Journal::new(), ManualClock::new());
        let state = journal.open(clock.install(builder)).unwrap();
        Self {
            state,
            journal,
            clock,
        }
    }

    pub fn set_clock(&self, seconds: usize) {
        (self.clock).set(Timestamp::UNIX_EPOCH + Duration::from_secs(seconds as u64));
    }

    pub fn journal(&self) -> Vec<ChangeSet> {
        self.journal.commits()
    }
}

pub fn to_bytes(journal: &[ChangeSet]) -> Vec<u8> {
    let records: Vec<_> = journal.iter().map(ChangeSet::as_bytes).collect();
    records.concat()
}

pub fn replay(state: &State, mut journal: &[u8]) -> Result<(), Error> {
    while let Some(changes) = ChangeSet::read_from(&mut journal)? {
        state.apply(&changes)?;
    }
    Ok(())
}

/// The error with which `attempt` fails, having changed nothing and told no watcher of a commit.
#[track_caller]
pub fn refusal<T>(state: &State, attempt: impl FnOnce(&State) -> Result<T, Error>) -> Error {
    let before = crate::tables::image(state);
    let mut watcher = crate::tables::started(state.watch_all());
    let error = attempt(state).err().expect("a refusal");
    assert!(crate::tables::image(state) == before, "{error}");
    let heard = watcher.try_recv();
    assert!(
        matches!(heard, Ok(None) | Err(orchstate::WatchError::Halted(_))),
        "{error}"
    );
    error
}

#[track_caller]
pub fn encoding(error: Error) -> EncodingError {
    match error {
        Error::Encoding(error) => error,
        other => panic!("not about the encoding: {other}"),
    }
}
