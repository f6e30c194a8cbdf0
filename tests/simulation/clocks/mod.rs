//! A control plane whose clocks step and differ, and which goes down, changes its leader and goes back to
//! backups, while its callers give up at any poll. It is judged by the time that has truly gone by.

mod cluster;
mod judge;

use std::time::Duration;

use futures::FutureExt;
use orchstate::testing::pick;
use orchstate::{Error, HookOutcome, Next, Outcome, Transaction};
use proptest::prelude::*;

use cluster::{Cluster, JOBS, SILENT};
use judge::{Held, Judge, Timed};

/// How often the nodes of the fleet send a heartbeat, and how long that keeps them.
const BEAT: Duration = Duration::from_secs(10);
const TIME_TO_LIVE: Duration = Duration::from_secs(30);
const BEATING_NODES: u8 = 3;

#[derive(Clone, Debug)]
pub enum Step {
    /// This many milliseconds go by under a leader.
    Pass(u64),
    /// One host's wall clock steps by this many seconds.
    Jump {
        host: u8,
        seconds: i64,
    },
    Outage(Outage),
    Lead {
        unit: u8,
        seconds: u64,
    },
    /// A node sends one heartbeat, and no more.
    LastBeat {
        seconds: u64,
    },
    /// A worker claims a key, a hook and an action. It may give up after some polls, even inside a transaction.
    Claim {
        gives_up: Option<(u8, bool)>,
    },
    Finish(u8),
    Backup,
    GoBack,
}

/// Nobody leads for a while.
#[derive(Clone, Copy, Debug)]
pub struct Outage {
    seconds: u64,
    /// Whether the old leader records the time first.
    is_planned: bool,
    restarts: bool,
    next_leader: u8,
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    let length = || prop_oneof![1..90_u64, 90..600_u64, Just(40 * 86_400)];
    let outage = (length(), any::<[bool; 2]>(), 0..3_u8);
    let step = prop_oneof![
        6 => prop_oneof![1..2000_u64, 2000..70_000_u64, 120_000..200_000_u64].prop_map(Step::Pass),
        3 => (0..3_u8, length(), any::<bool>()).prop_map(|(host, seconds, is_back)| {
            let seconds = seconds as i64 * if is_back { -1 } else { 1 };
            Step::Jump { host, seconds }
        }),
        3 => outage.prop_map(|(seconds, [is_planned, restarts], next_leader)| {
            Step::Outage(Outage { seconds, is_planned, restarts, next_leader })
        }),
        3 => (0..2_u8, 1..200_u64).prop_map(|(unit, seconds)| Step::Lead { unit, seconds }),
        2 => (1..400_u64).prop_map(|seconds| Step::LastBeat { seconds }),
        4 => prop::option::of((0..3_u8, any::<bool>())).prop_map(|gives_up| Step::Claim { gives_up }),
        2 => any::<u8>().prop_map(Step::Finish),
        1 => Just(Step::Backup),
        1 => Just(Step::GoBack),
    ];
    prop::collection::vec(step, 0..40)
}

struct World {
    cluster: Cluster,
    judge: Judge,
    /// The time under a leader at which the next heartbeats are due, if the fleet sends any.
    next_beat: Option<Duration>,
    /// The first backup is taken at the start, so that every `GoBack` has one.
    backup: Vec<u8>,
}

/// Panics at the first thing that is wrong. Without heartbeats, only the timer records the time.
pub fn play(hosts: usize, has_heartbeats: bool, steps: &[Step]) {
    let cluster = Cluster::new(hosts);
    let mut world = World {
        backup: cluster.image(),
        cluster,
        judge: Judge::default(),
        next_beat: has_heartbeats.then_some(Duration::ZERO),
    };
    for step in steps.iter().chain([&Step::Pass(60_000)]) {
        world.take(step);
        world.judge.check(&mut world.cluster);
    }
}

impl World {
    fn take(&mut self, step: &Step) {
        let (cluster, judge) = (&mut self.cluster, &mut self.judge);
        match *step {
            Step::Pass(millis) => self.pass(Duration::from_millis(millis)),
            Step::Jump { host, seconds } => cluster.step_clock(host, seconds),
            Step::Outage(outage) => {
                if outage.is_planned {
                    cluster.commit(|tx| tx.record_time()).unwrap();
                }
                judge.note_outage(outage.is_planned);
                cluster.go_down(outage);
            }
            Step::Lead { unit, seconds } => {
                let (unit, length) = (format!("db/{unit}"), Duration::from_secs(seconds));
                if let Ok(lease) = cluster.commit(|tx| tx.claim_leadership(&unit.parse()?, length))
                {
                    judge.note_leader(&lease, length);
                }
            }
            Step::LastBeat { seconds } => {
                let length = Duration::from_secs(seconds);
                (cluster.commit(|tx| tx.set_deadline(SILENT, BEATING_NODES, length))).unwrap();
                judge.start(Timed::Node(BEATING_NODES), length);
            }
            Step::Claim { gives_up } => self.claim(gives_up),
            Step::Finish(which) => self.finish(which),
            Step::Backup => self.backup = cluster.image(),
            Step::GoBack => {
                cluster.go_back(&self.backup);
                let lost = judge.note_going_back();
                lost.iter()
                    .for_each(|held| assert!(cluster.commit(|tx| end(tx, held)).is_err()));
                // The fleet finds its control plane again, within the time that it would have taken anyway.
                self.next_beat = self.next_beat.map(|_| judge.lived + BEAT / 2);
            }
        }
    }

    /// The timer runs at least every five seconds.
    fn pass(&mut self, mut time: Duration) {
        while !time.is_zero() {
            let tick = time.min(BEAT / 2);
            time -= tick;
            self.cluster.pass(tick);
            self.judge.lived += tick;
            self.cluster.commit(|tx| tx.expire()).unwrap();
            self.judge.check(&mut self.cluster);
            if let Some(next) = self
                .next_beat
                .as_mut()
                .filter(|next| **next <= self.judge.lived)
            {
                *next = self.judge.lived + BEAT;
                let beat = |tx: &mut Transaction<'_>| {
                    (0..BEATING_NODES)
                        .try_for_each(|node| tx.set_deadline(SILENT, node, TIME_TO_LIVE))
                };
                self.cluster.commit(beat).unwrap();
            }
        }
    }

    fn claim(&mut self, gives_up: Option<(u8, bool)>) {
        let state = self.cluster.leader().clone();
        let mut future = Box::pin(state.transact_async(|tx| {
            let keys = tx.claim(JOBS, 1)?.into_iter().map(Held::Key);
            let hooks = tx.claim_hooks(1)?.into_iter().map(Held::Hook);
            let actions = tx
                .claim_actions(1)?
                .into_iter()
                .map(|action| Held::Action(*action.id()));
            Ok(Vec::from_iter(keys.chain(hooks).chain(actions)))
        }));
        let (polls, is_in_transaction) = gives_up.unwrap_or((3, false));
        for turn in 0..polls {
            if turn == 1 {
                self.cluster.confirm();
            } else if let Some(received) = future.as_mut().now_or_never() {
                self.cluster.confirm();
                return (received.unwrap().into_iter())
                    .for_each(|held| self.judge.note_claim(held));
            }
        }
        match is_in_transaction {
            true => {
                let prepared = state.prepare(|_| {
                    drop(future);
                    Ok(())
                });
                drop(prepared.unwrap());
            }
            false => drop(future),
        }
        self.cluster.confirm();
    }

    fn finish(&mut self, which: u8) {
        if let Some(at) = pick(0..self.judge.held.len(), which) {
            let held = self.judge.note_finish(at);
            self.cluster.commit(|tx| end(tx, &held)).unwrap();
        }
    }
}

fn end(tx: &mut Transaction<'_>, held: &Held) -> Result<(), Error> {
    match held {
        Held::Key(claim) => tx.finish(claim, Next::after(Duration::ZERO)),
        Held::Hook(hook) => tx.report_hook(hook.id(), HookOutcome::succeeded()),
        Held::Action(id) => tx.report(id, Outcome::created(id.to_string())),
    }
}
