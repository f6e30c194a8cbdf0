//! A state with a journal in memory, and a clock that the test sets.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use orchstate::{ChangeSet, EncodingError, Error, State, StateBuilder, Timestamp};
use parking_lot::Mutex;

pub struct Recorder {
    pub state: State,
    journal: Arc<Mutex<Vec<ChangeSet>>>,
    now: Arc<Mutex<Timestamp>>,
}

impl Recorder {
    pub fn new(builder: StateBuilder) -> Self {
        let (journal, now) = <(Arc<Mutex<Vec<_>>>, Arc<Mutex<Timestamp>>)>::default();
        let (written, clock) = (Arc::clone(&journal), Arc::clone(&now));
        let builder = builder
            .clock(move || *clock.lock())
            .journal(move |changes| {
                written.lock().push(changes.clone());
                Ok::<(), Infallible>(())
            });
        let state = builder.build().unwrap();
        Self {
            state,
            journal,
            now,
        }
    }

    pub fn set_clock(&self, seconds: usize) {
        *self.now.lock() = Timestamp::UNIX_EPOCH + Duration::from_secs(seconds as u64);
    }

    pub fn journal(&self) -> Vec<ChangeSet> {
        self.journal.lock().clone()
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
