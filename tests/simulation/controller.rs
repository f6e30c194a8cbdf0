//! A controller of the host's own, whose two workers fail, stall and die. It publishes addresses.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orchstate::testing::Fault;
use orchstate::work::{Claim, ClaimId, Standing};
use orchstate::{MachineId, Next, Queue, Timestamp, View};

use super::addresses::{self, Address};
use super::bell::Bell;
use super::host::{Failure, Host};
use super::tally::{Excuse::*, Situation::*};
use super::time::{End, Time};

const LEASE: Duration = Duration::from_secs(30);

pub const PUBLISH: Queue<MachineId> = Queue::new("publish").lease(LEASE);

/// What the name server holds for each machine.
pub type Published = BTreeMap<MachineId, (u8, u32)>;

#[derive(Default)]
pub struct Controller {
    pub faults: VecDeque<Fault>,
    workers: Vec<Worker>,
    // The rest is the outside world's or the judge's, and survives a crash.
    pub published: Published,
    /// Until when each key is some worker's.
    held: BTreeMap<MachineId, End>,
    /// How many claims of others each waiting key has seen, less the keys that were ahead of it.
    passed_over: BTreeMap<MachineId, isize>,
    /// The highest id of a claim in any history.
    last_claim: Option<ClaimId>,
    /// The newest claim of each key, and those of a history that was lost.
    claims: BTreeMap<MachineId, Claim<MachineId>>,
    lost: Vec<Claim<MachineId>>,
}

struct Worker {
    bell: Bell,
    is_awake: bool,
    job: Option<Job>,
}

struct Job {
    claim: Claim<MachineId>,
    lease: End,
    /// The row as the worker read it.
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

    /// The name server keeps what the lost history published, so the host queues each key that differs from the backup's.
    pub fn go_back(&mut self, host: &mut Host, published_then: &Published) {
        assert!(
            host.view().claims(PUBLISH).unwrap().is_empty(),
            "a claim has outlived its history"
        );
        self.lost = std::mem::take(&mut self.claims).into_values().collect();
        self.held.clear();
        self.passed_over.clear();
        let keys = self.published.keys().chain(published_then.keys());
        let mut changed = keys.filter(|key| self.published.get(key) != published_then.get(key));
        host.must(|tx| changed.try_for_each(|key| tx.enqueue(PUBLISH, key.clone())));
    }

    pub fn repeat_reports(&self, host: &mut Host) {
        for claim in &self.lost {
            let result = host.commit(|tx| tx.finish(claim, Next::done()));
            assert!(
                matches!(result, Err(Failure::Refused(_))),
                "{claim:?} is of a lost history, and counts"
            );
            host.seen.note(JobOfALostHistoryRefused);
        }
    }

    pub fn next_end(&self) -> Option<Timestamp> {
        let jobs = self.workers.iter().filter_map(|worker| worker.job.as_ref());
        jobs.map(|job| job.ends).min()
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
            .and_then(|mut claims| claims.pop())
        {
            self.note_claim(host, &claim);
            let job = self.begin(host, claim);
            (self.workers[which].job, self.workers[which].is_awake) = (job, true);
        }
        Some(())
    }

    /// Each claim that the state shows ends when its lease does by true time.
    pub fn check(&self, view: &View, time: &Time) {
        for claim in view.claims(PUBLISH).unwrap() {
            time.check_shown(&claim, claim.expires(), self.held[claim.key()]);
        }
    }

    pub fn check_at_rest(&self, view: &View) {
        let addresses = addresses::all(view).map(|row| (row.machine.clone(), row.published()));
        assert_eq!(
            Published::from_iter(addresses),
            self.published,
            "a change was never published"
        );
    }

    fn note_claim(&mut self, host: &mut Host, claim: &Claim<MachineId>) {
        assert!(
            self.last_claim.replace(*claim.id()) < Some(*claim.id()),
            "the id of {claim:?} repeats"
        );
        self.claims.insert(claim.key().clone(), claim.clone());
        let rival = self.held.insert(claim.key().clone(), host.lease_of(LEASE));
        assert!(
            rival.is_none_or(|end| host.is_over(end, JobsLeaseMayBeOver) != Some(false)),
            "two workers have {claim:?}"
        );
        (host.seen).note_if(rival.is_some(), JobTakenOverFromADeadWorker);

        let view = host.view();
        let keys = Vec::from_iter(view.queue_keys(PUBLISH, Standing::Waiting).unwrap());
        let (others, mut waiting) = (keys.len() as isize - 1, BTreeMap::new());
        for key in keys.into_iter().map(|queued| queued.key) {
            let count = self
                .passed_over
                .get(&key)
                .map_or(-others, |count| count + 1);
            assert!(
                count <= 0,
                "machine {key} is starved of its turn in the queue"
            );
            waiting.insert(key, count);
        }
        self.passed_over = waiting;
    }

    /// There is none if the worker dies.
    fn begin(&mut self, host: &Host, claim: Claim<MachineId>) -> Option<Job> {
        let address = addresses::all(&host.view()).find(|row| row.machine == *claim.key());
        let (next, seconds) = match self.faults.pop_front() {
            None => (Next::done(), 0),
            Some(Fault::Slow(seconds)) => (Next::done(), seconds),
            Some(Fault::Silent | Fault::Lost) => return None,
            Some(_) => (Next::retry("the name server is down"), 0),
        };
        Some(Job {
            lease: self.held[claim.key()],
            claim,
            address,
            next,
            ends: host.now() + Duration::from_secs(seconds.into()),
        })
    }

    fn finish(&mut self, host: &mut Host, job: Job) {
        let (key, is_late) = (job.claim.key(), host.is_over(job.lease, JobsLeaseMayBeOver));
        let is_done = job.next == Next::done();
        let result = host.commit(|tx| tx.finish(&job.claim, job.next));
        let is_refused = matches!(result, Err(Failure::Refused(_)));
        assert!(
            is_late.is_none_or(|is_late| is_late == is_refused),
            "{:?}: {result:?}",
            job.claim
        );
        host.seen.note_if(is_refused, LateWorkerRefused);
        if result.is_ok() {
            self.held.remove(key);
            if is_done {
                self.published.remove(key);
                (self.published).extend(job.address.map(|row| (key.clone(), row.published())));
            }
        }
    }
}
