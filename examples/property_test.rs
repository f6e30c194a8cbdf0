//! A property test of a controller: `cargo test --features testing --example property_test`.

use std::collections::BTreeMap;

use orchstate::testing::proptest::{collection::vec, option, prelude::*};
use orchstate::testing::{Journal, ManualClock, Mirror, strategy};
use orchstate::{Error, Next, Queue, Record, State, Writable};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Job(u8, u8);

impl Record for Job {
    const TABLE: &'static str = "jobs";
    type Key = u8;
    fn key(&self) -> u8 {
        self.0
    }
}
impl Writable for Job {}

const SYNC: Queue<u8> = Queue::new("sync");

/// The controller, which tells a cluster how many replicas each job should have.
fn sync(state: &State, cluster: &mut BTreeMap<u8, u8>) -> Result<(), Error> {
    for claim in state.transact(|tx| tx.claim(SYNC, 10))? {
        if let Some(job) = state.snapshot().get::<Job>(claim.key()) {
            cluster.insert(job.0, job.1);
        }
        state.transact(|tx| tx.finish(&claim, Next::done()))?;
    }
    Ok(())
}

#[cfg_attr(test, test)]
fn main() {
    proptest!(|(steps in vec((0..3_u8, 0..9_u8, option::of(strategy::crash())), 0..20))| {
        let (clock, journal, mut cluster) = (ManualClock::new(), Journal::new(), BTreeMap::new());
        let open = |boot| journal.open(clock.builder().seed(boot).table::<Job>().queue(SYNC)
            .on_change::<Job>(|tx, change| tx.enqueue(SYNC, *change.key)));
        let mut state = open(0)?;
        let mut mirror = Mirror::new(&state, State::watch_table::<Job>)?;
        for (boot, (job, replicas, crash)) in (1..).zip(steps) {
            journal.crash(crash);
            let step = state.transact(|tx| tx.put(Job(job, replicas)));
            if step.and_then(|()| sync(&state, &mut cluster)).is_err() {
                prop_assert!(journal.is_down());
                state = open(boot)?;
                mirror.reconnect(&state)?;
                state.transact(|tx| tx.release_claims(SYNC))?;
            }
            mirror.check(&state)?;
        }
        journal.crash(None);
        sync(&state, &mut cluster)?;
        state.snapshot().check_invariants()?;
        prop_assert!(state.snapshot().rows::<Job>().map(|job| (job.0, job.1)).eq(cluster));
    });
}
