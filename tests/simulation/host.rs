//! The state, the clock and the disk: commits, crashes and recovery.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use orchstate::{
    ChangeSet, EncodingError, Error, Snapshot, StackLimits, State, StoreError, Timestamp,
    Transaction, Watcher,
};

use super::bell::Bell;
use super::fleet_world::at;
use super::history::{Setup, Tear};
use super::machines::Address;
use super::tally::{Seen, Situation::*};

pub struct Host {
    pub state: State,
    pub setup: Setup,
    pub seen: Seen,
    /// Set by a crash, until the workers have been replaced.
    pub has_restarted: bool,
    seconds: Arc<AtomicU64>,
    disk: Arc<Mutex<Disk>>,
}

#[derive(Default)]
struct Disk {
    image: Option<Vec<u8>>,
    journal: Vec<u8>,
    /// How many more commits succeed, and what becomes of the one after.
    doom: Option<(u8, Tear)>,
}

#[derive(Debug)]
pub enum Failure {
    Refused(Error),
    /// The host crashed before the commit was on disk.
    Lost,
}

impl Host {
    pub fn new(setup: Setup) -> Self {
        let (seconds, disk) = (Arc::default(), Arc::default());
        Self {
            state: boot(setup, &seconds, &disk),
            setup,
            seen: Seen::default(),
            has_restarted: false,
            seconds,
            disk,
        }
    }

    pub fn now(&self) -> Timestamp {
        at(self.seconds.load(Ordering::Relaxed))
    }

    pub fn wait(&self, seconds: u64) {
        self.seconds.fetch_add(seconds, Ordering::Relaxed);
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
        let mut tx = self.state.begin().unwrap();
        let before = self.view().revision();
        let result = work(&mut tx);
        match (result, tx.commit()) {
            (Ok(value), Ok(_)) => Ok(value),
            (Err(error), revision) => {
                assert_eq!(revision, Ok(before), "{error:?} left writes");
                assert!(
                    matches!(error, Error::Fleet(_) | Error::Stack(_)),
                    "{error}"
                );
                Err(Failure::Refused(error))
            }
            (Ok(value), Err(error)) => {
                let doom = self.disk.lock().unwrap().doom.take();
                let (_, tear) = doom.unwrap_or_else(|| panic!("{error}"));
                assert_eq!(
                    self.view().revision(),
                    before,
                    "readers saw a failed commit"
                );
                let next = self.state.begin().map(drop);
                assert!(matches!(next, Err(Error::Store(StoreError::Halted { .. }))));
                self.crash();
                let is_stored = tear == Tear::Whole;
                let after = self.view().revision().get();
                assert_eq!(after, before.get() + u64::from(is_stored));
                self.seen.note_if(is_stored, CommitStoredButNotAcknowledged);
                is_stored.then_some(value).ok_or(Failure::Lost)
            }
        }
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

    pub fn doom(&self, doom: Option<(u8, Tear)>) {
        self.disk.lock().unwrap().doom = doom;
    }

    pub fn checkpoint(&self) {
        let mut disk = self.disk.lock().unwrap();
        disk.image = Some(self.image());
        disk.journal.clear();
    }

    pub fn reload(&self) {
        self.state.restore(&self.image()[..]).unwrap();
    }

    fn image(&self) -> Vec<u8> {
        let mut image = Vec::new();
        self.view().write_image(&mut image).unwrap();
        image
    }

    /// Drops the state and recovers another from the disk, which must hold all that was seen.
    pub fn crash(&mut self) {
        let seen = self.view();
        self.state = boot(self.setup, &self.seconds, &self.disk);
        self.has_restarted = true;
        let mut disk = self.disk.lock().unwrap();
        if let Some(image) = &disk.image {
            self.state.restore(&image[..]).unwrap();
        }
        self.seen.note(match disk.image {
            Some(_) => RecoveredFromImageAndJournal,
            None => RecoveredFromJournal,
        });

        let (mut rest, mut intact) = (&disk.journal[..], 0);
        let mut recovered = self.view();
        loop {
            match ChangeSet::read_from(&mut rest) {
                Ok(Some(changes)) => {
                    intact += changes.as_bytes().len();
                    if self.state.apply(&changes).unwrap() == seen.revision() {
                        recovered = self.view();
                    }
                }
                Ok(None) => break,
                Err(EncodingError::Truncated { .. }) => break self.seen.note(TornJournalTail),
                Err(error) => panic!("{error}"),
            }
        }
        disk.journal.truncate(intact);
        assert_eq!(recovered.position(), seen.position());
        assert_eq!(recovered.digest().unwrap(), seen.digest().unwrap());
    }
}

fn boot(setup: Setup, seconds: &Arc<AtomicU64>, disk: &Arc<Mutex<Disk>>) -> State {
    let (seconds, disk) = (Arc::clone(seconds), Arc::clone(disk));
    let limits = StackLimits::new()
        .deleted_stacks(setup.stack_history)
        .events(3 * setup.stack_history);
    State::builder()
        .table::<Address>()
        .seed(1)
        .log_capacity(setup.log_capacity)
        .stack_limits(limits)
        .clock(move || at(seconds.load(Ordering::Relaxed)))
        .journal(move |changes| disk.lock().unwrap().append(changes.as_bytes()))
        .build()
        .unwrap()
}

impl Disk {
    fn append(&mut self, bytes: &[u8]) -> Result<(), &'static str> {
        let (written, result) = match &mut self.doom {
            Some((0, Tear::Nothing)) => (0, Err("power cut")),
            Some((0, Tear::Part(share))) => {
                (bytes.len() * usize::from(*share) / 256, Err("power cut"))
            }
            Some((0, Tear::Whole)) => (bytes.len(), Err("power cut")),
            Some((spared, _)) => {
                *spared -= 1;
                (bytes.len(), Ok(()))
            }
            None => (bytes.len(), Ok(())),
        };
        self.journal.extend(&bytes[..written]);
        result
    }
}
