//! A controller of the host's own, whose two workers fail, stall and die. It publishes addresses.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orchstate::testing::Fault;
use orchstate::work::{Claim, Standing};
use orchstate::{Index, Indexes, MachineId, Next, Queue, Record, Timestamp, View, Writable};
use serde::{Deserialize, Serialize};

use super::bell::Bell;
use super::host::{Failure, Host};
use super::tally::Situation::*;

/// A table of the host's own, with a row for each provisioned machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub machine: MachineId,
    pub zone: u8,
    pub boots: u32,
}

impl Address {
    pub const BY_ZONE: Index<Self, u8> = Index::new("zone", |address| address.zone);
}

impl Record for Address {
    const TABLE: &'static str = "addresses";
    type Key = MachineId;

    fn key(&self) -> MachineId {
        self.machine.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_ZONE);
    }
}

impl Writable for Address {}

pub const PUBLISH: Queue<MachineId> = Queue::new("publish").lease(Duration::from_secs(30));

#[derive(Default)]
pub struct Controller {
    pub faults: VecDeque<Fault>,
    workers: Vec<Worker>,
    // The rest is the outside world's or the oracle's, and survives a crash.
    published: BTreeMap<MachineId, Address>,
    /// Until when each key is some worker's.
    held: BTreeMap<MachineId, Timestamp>,
    /// How many claims of others each waiting key has seen, less the keys that were ahead of it.
    passed_over: BTreeMap<MachineId, isize>,
}

struct Worker {
    bell: Bell,
    is_awake: bool,
    job: Option<Job>,
}

struct Job {
    claim: Claim<MachineId>,
    /// The row as it read it.
    address: Option<Address>,
    next: Next,
    ends: Timestamp,
}

impl Controller {
    /// What the old workers held comes back when its lease ends.
    pub fn restart(&mut self, host: &Host) {
        self.workers = Vec::from([(); 2].map(|()| Worker {
            bell: host.bell(host.state.watch_queue(PUBLISH).unwrap()),
            is_awake: false,
            job: None,
        }));
    }

    pub fn next_end(&self) -> Option<Timestamp> {
        (self
            .workers
            .iter()
            .filter_map(|it| Some(it.job.as_ref()?.ends)))
        .min()
    }

    pub fn turn(&mut self, host: &mut Host, which: usize) -> Option<()> {
        let me = &mut self.workers[which];
        if me.job.is_some() {
            let job = me.job.take_if(|job| job.ends <= host.now())?;
            self.finish(host, job);
            return Some(());
        }
        (me.bell.rang() | std::mem::take(&mut me.is_awake)).then_some(())?;
        if let Some(claim) = host
            .must(|tx| tx.claim(PUBLISH, 1))
            .and_then(|mut it| it.pop())
        {
            self.note_claim(host, &claim);
            let job = self.begin(host, claim);
            (self.workers[which].job, self.workers[which].is_awake) = (job, true);
        }
        Some(())
    }

    fn note_claim(&mut self, host: &mut Host, claim: &Claim<MachineId>) {
        let rival = self.held.insert(claim.key().clone(), claim.expires());
        assert!(
            rival.is_none_or(|until| until <= host.now()),
            "two workers have {claim:?}"
        );
        host.seen
            .note_if(rival.is_some(), JobTakenOverFromADeadWorker);

        let (view, mut waiting) = (host.view(), BTreeMap::new());
        let is_waiting = |key: &&MachineId| {
            (view.queued(PUBLISH, *key).unwrap())
                .is_some_and(|it| matches!(it.standing, Standing::Waiting))
        };
        let keys = view
            .rows::<Address>()
            .map(|it| &it.machine)
            .chain(self.published.keys());
        let others = view.queue_stats(PUBLISH).unwrap().waiting as isize - 1;
        for key in keys.filter(is_waiting) {
            let count = self.passed_over.get(key).map_or(-others, |it| it + 1);
            assert!(
                count <= 0,
                "machine {key} is starved of its turn in the queue"
            );
            waiting.insert(key.clone(), count);
        }
        self.passed_over = waiting;
    }

    /// There is none if the worker dies.
    fn begin(&mut self, host: &Host, claim: Claim<MachineId>) -> Option<Job> {
        let address = host.view().get::<Address>(claim.key()).as_deref().cloned();
        let (next, seconds) = match self.faults.pop_front() {
            None => (Next::done(), 0),
            Some(Fault::Slow(seconds)) => (Next::done(), seconds),
            Some(Fault::Silent | Fault::Lost) => return None,
            Some(_) => (Next::retry("the name server is down"), 0),
        };
        let ends = host.now() + Duration::from_secs(seconds.into());
        Some(Job {
            claim,
            address,
            next,
            ends,
        })
    }

    fn finish(&mut self, host: &mut Host, job: Job) {
        let (key, is_late) = (job.claim.key(), job.claim.expires() <= host.now());
        let is_done = job.next == Next::done();
        let result = host.commit(|tx| tx.finish(&job.claim, job.next));
        assert_eq!(matches!(result, Err(Failure::Refused(_))), is_late);
        host.seen.note_if(is_late, LateWorkerRefused);
        if result.is_ok() {
            self.held.remove(key);
            if is_done {
                self.published.remove(key);
                self.published
                    .extend(job.address.map(|it| (key.clone(), it)));
            }
        }
    }

    pub fn check_at_rest(&self, view: &View) {
        let addresses = view.rows::<Address>().map(|row| &**row);
        assert!(
            addresses.eq(self.published.values()),
            "a change was never published"
        );
    }
}
