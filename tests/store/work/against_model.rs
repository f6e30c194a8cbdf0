//! Random calls, restarts and passing time, against a list that is searched from end to end.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orchstate::work::{Backoff, Claim, ClaimId, Standing, WorkError};
use orchstate::{Error, Next, Queue, Timestamp};
use proptest::prelude::*;
use proptest::sample::Index;

use super::host::{Host, SYNC, seconds};
use crate::support::config;
use crate::tables::builder;

const LEASE: Duration = seconds(20);
const MAX_ATTEMPTS: u32 = 4;
const BACKOFF: Backoff = Backoff::new(seconds(4), seconds(12));
const QUEUE: Queue<u16> = SYNC
    .lease(LEASE)
    .backoff(BACKOFF.max_attempts(MAX_ATTEMPTS));

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ask {
    Enqueue,
    Force,
    Dequeue,
    /// A dequeue and then an enqueue, of a key that is claimed.
    Renew,
}

#[derive(Clone, Copy, Debug)]
enum Answer {
    Done,
    After(u64),
    Retry,
}

#[derive(Clone, Debug)]
enum Step {
    Ask(u16, Ask),
    Claim(usize),
    /// Of any claim ever made, so most are stale.
    Finish(Index, Answer),
    FinishNewest(Answer),
    Extend(Index, u64),
    Pass(u64),
    Expire,
    Abort,
    Restart,
    Release,
}

fn step() -> impl Strategy<Value = Step> {
    let ask = prop_oneof![6 => Just(Ask::Enqueue), 1 => Just(Ask::Force), 1 => Just(Ask::Dequeue)];
    let answer = || prop_oneof![1 => Just(Answer::Done), 1 => (0..9_u64).prop_map(Answer::After), 3 => Just(Answer::Retry)];
    prop_oneof![
        8 => (0..5_u16, ask).prop_map(|(key, ask)| Step::Ask(key, ask)),
        8 => (0..3_usize).prop_map(Step::Claim),
        3 => (any::<Index>(), answer()).prop_map(|(which, answer)| Step::Finish(which, answer)),
        6 => answer().prop_map(Step::FinishNewest),
        2 => (any::<Index>(), 0..40_u64).prop_map(|(which, length)| Step::Extend(which, length)),
        6 => (1..16_000_u64).prop_map(Step::Pass),
        2 => Just(Step::Expire),
        1 => Just(Step::Abort),
        1 => Just(Step::Restart),
        1 => Just(Step::Release),
    ]
}

/// The backoff of each key after each number of failures, as a queue with nothing else to do gives it.
fn undisturbed_backoffs() -> BTreeMap<(u16, u32), Duration> {
    let mut backoffs = BTreeMap::new();
    for key in 0..5 {
        let host = Host::with(SYNC.backoff(BACKOFF));
        host.enqueue([key]);
        for failures in 1..=4 * MAX_ATTEMPTS {
            host.finish(&host.claim_one(), Next::retry(""));
            backoffs.insert((key, failures), host.next_deadline().unwrap());
            host.advance(seconds(99));
        }
    }
    backoffs
}

#[derive(Clone, Copy)]
struct Key {
    standing: Standing,
    until: Option<Timestamp>,
    failures: u32,
    claim: Option<ClaimId>,
    asked: Option<Ask>,
}

#[derive(Clone, Default)]
struct Model {
    keys: BTreeMap<u16, Key>,
    line: VecDeque<u16>,
    backoffs: BTreeMap<(u16, u32), Duration>,
}

impl Model {
    fn set(&mut self, key: u16, standing: Standing, until: Option<Timestamp>, failures: u32) {
        self.line.retain(|other| *other != key);
        self.line
            .extend((standing == Standing::Waiting).then_some(key));
        let (claim, asked) = (None, None);
        self.keys.insert(
            key,
            Key {
                standing,
                until,
                failures,
                claim,
                asked,
            },
        );
    }

    fn put_first(&mut self, key: u16, failures: u32) {
        self.set(key, Standing::Waiting, None, failures);
        self.line.rotate_right(1);
    }

    fn ask(&mut self, key: u16, ask: Ask) {
        match (self.keys.get_mut(&key), ask) {
            (
                Some(Key {
                    asked: Some(Ask::Force | Ask::Renew),
                    ..
                }),
                Ask::Enqueue,
            ) => {}
            (
                Some(Key {
                    asked: asked @ Some(Ask::Dequeue),
                    ..
                }),
                Ask::Enqueue,
            ) => *asked = Some(Ask::Renew),
            (
                Some(Key {
                    standing: Standing::Claimed,
                    asked,
                    failures,
                    ..
                }),
                _,
            ) => {
                *asked = Some(ask);
                *failures *= u32::from(ask != Ask::Dequeue);
            }
            (_, Ask::Renew) => self.set(key, Standing::Waiting, None, 0),
            (_, Ask::Force) => self.put_first(key, 0),
            (_, Ask::Dequeue) => {
                self.keys.remove(&key);
                self.line.retain(|other| *other != key);
            }
            (
                None
                | Some(Key {
                    standing: Standing::Postponed,
                    ..
                }),
                _,
            ) => self.set(key, Standing::Waiting, None, 0),
            _ => {}
        }
    }

    fn finish(&mut self, key: u16, answer: Answer, at: Timestamp) {
        let Key {
            failures, asked, ..
        } = self.keys.remove(&key).unwrap();
        let has_attempt = failures + 1 < MAX_ATTEMPTS || matches!(asked, Some(Ask::Enqueue));
        match (
            answer,
            has_attempt.then(|| &self.backoffs[&(key, failures + 1)]),
        ) {
            (Answer::Done, _) => {}
            (Answer::After(delay), _) => {
                self.set(key, Standing::Postponed, Some(at + seconds(delay)), 0)
            }
            (Answer::Retry, Some(wait)) => {
                self.set(key, Standing::BackingOff, Some(at + *wait), failures + 1)
            }
            (Answer::Retry, None) => self.set(key, Standing::Parked, None, failures + 1),
        }
        asked.into_iter().for_each(|ask| self.ask(key, ask));
    }

    /// Of two that end together, a delay goes before a lease.
    fn catch_up(&mut self, now: Timestamp) {
        let due = |(key, it): (&u16, &Key)| {
            Some((
                it.until.filter(|until| *until <= now)?,
                it.claim.is_some(),
                *key,
            ))
        };
        while let Some((at, is_lease, key)) = self.keys.iter().filter_map(due).min() {
            match is_lease {
                true => self.finish(key, Answer::Retry, at),
                false => self.set(key, Standing::Waiting, None, self.keys[&key].failures),
            }
        }
    }

    fn holds(&self, claim: &Claim<u16>) -> bool {
        (self.keys.get(claim.key())).is_some_and(|it| it.claim == Some(*claim.id()))
    }
}

struct Run {
    host: Host,
    model: Model,
    claims: Vec<Claim<u16>>,
}

impl Run {
    fn take(&mut self, step: Step) {
        let (now, before) = (self.host.state.now(), self.model.clone());
        // A release counts no attempt for a lease that has run out.
        if !matches!(step, Step::Release) {
            self.model.catch_up(now);
        }
        let is_committed = match step {
            Step::Ask(key, ask) => self.ask(key, ask),
            Step::Claim(limit) => self.claim(limit),
            Step::Finish(..) | Step::FinishNewest(_) | Step::Extend(..)
                if self.claims.is_empty() =>
            {
                false
            }
            Step::Finish(which, answer) => self.finish(which.index(self.claims.len()), answer),
            Step::FinishNewest(answer) => self.finish(self.claims.len() - 1, answer),
            Step::Extend(which, length) => {
                self.extend(which.index(self.claims.len()), seconds(length))
            }
            Step::Release => self.release(),
            Step::Expire => self.host.state.transact(|tx| tx.expire()).is_ok(),
            Step::Abort => self.host.state.begin().unwrap().claim(SYNC, 9).is_err(),
            Step::Pass(millis) => {
                self.host.advance(Duration::from_millis(millis));
                false
            }
            Step::Restart => {
                self.host.ok(|tx| tx.record_time());
                self.host = self.host.restarted(builder().queue(QUEUE)).unwrap();
                false
            }
        };
        if !is_committed {
            self.model = before;
        }
        self.compare();
    }

    fn ask(&mut self, key: u16, ask: Ask) -> bool {
        self.model.ask(key, ask);
        let asked = self.host.state.transact(|tx| match ask {
            Ask::Enqueue => tx.enqueue(SYNC, key),
            Ask::Force => tx.enqueue_now(SYNC, key),
            Ask::Dequeue => tx.dequeue(SYNC, key),
            Ask::Renew => unreachable!("only the model asks for it"),
        });
        asked.is_ok()
    }

    fn claim(&mut self, limit: usize) -> bool {
        let claims = self.host.ok(|tx| tx.claim(SYNC, limit));
        assert!(
            claims
                .iter()
                .map(Claim::key)
                .eq(self.model.line.iter().take(limit))
        );
        for claim in claims {
            let (key, end) = (*claim.key(), self.host.state.now() + LEASE);
            assert_eq!(
                (claim.attempt(), claim.expires()),
                (self.model.keys[&key].failures + 1, end)
            );
            self.model
                .set(key, Standing::Claimed, Some(end), claim.attempt() - 1);
            self.model.keys.get_mut(&key).unwrap().claim = Some(*claim.id());
            self.claims.push(claim);
        }
        true
    }

    fn finish(&mut self, which: usize, answer: Answer) -> bool {
        let (claim, now) = (&self.claims[which], self.host.state.now());
        let next = match answer {
            Answer::Done => Next::done(),
            Answer::After(delay) => Next::after(seconds(delay)),
            Answer::Retry => Next::retry("no"),
        };
        let is_held = accepted(self.host.state.transact(|tx| tx.finish(claim, next))).is_some();
        assert_eq!(is_held, self.model.holds(claim));
        if is_held {
            self.model.finish(*claim.key(), answer, now);
            self.model.catch_up(now);
        }
        is_held
    }

    fn extend(&mut self, which: usize, length: Duration) -> bool {
        let claim = &self.claims[which];
        let end = accepted(self.host.state.transact(|tx| tx.extend(claim, length)));
        assert_eq!(end.is_some(), self.model.holds(claim));
        if let Some(key) = end.and(self.model.keys.get_mut(claim.key())) {
            key.until = key.until.max(Some(self.host.state.now() + length));
            assert_eq!(key.until, end);
        }
        end.is_some()
    }

    fn release(&mut self) -> bool {
        let held = Vec::from_iter(self.claims.iter().filter(|it| self.model.holds(it)));
        assert_eq!(self.host.ok(|tx| tx.release_claims(SYNC)), held.len());
        for key in held.iter().rev().map(|claim| *claim.key()) {
            let Key {
                failures, asked, ..
            } = self.model.keys[&key];
            self.model.put_first(key, failures);
            let asked = asked.filter(|ask| *ask != Ask::Renew);
            asked.into_iter().for_each(|ask| self.model.ask(key, ask));
        }
        self.model.catch_up(self.host.state.now());
        true
    }

    fn compare(&self) {
        let (view, keys) = (self.host.state.snapshot(), &self.model.keys);
        let waiting = view.queue_keys(SYNC, Standing::Waiting).unwrap();
        assert_eq!(
            self.model.line,
            Vec::from_iter(waiting.map(|queued| queued.key))
        );
        for standing in [
            Standing::Postponed,
            Standing::BackingOff,
            Standing::Claimed,
            Standing::Parked,
        ] {
            let mut listed = Vec::from_iter(
                view.queue_keys(SYNC, standing)
                    .unwrap()
                    .map(|queued| queued.key),
            );
            listed.sort_unstable();
            assert!(
                listed
                    .iter()
                    .eq(keys.keys().filter(|key| keys[key].standing == standing))
            );
        }
        for key in 0..5 {
            let stored = view.queued(SYNC, &key).unwrap();
            assert_eq!(
                stored.map(|it| (it.standing, it.until, it.failures)),
                keys.get(&key)
                    .map(|it| (it.standing, it.until, it.failures)),
                "key {key}"
            );
        }
        assert_eq!(
            view.next_deadline(),
            keys.values().filter_map(|it| it.until).min()
        );
        let stats = view.queue_stats(SYNC).unwrap();
        assert_eq!(stats.waiting, self.model.line.len());
        assert_eq!(
            stats.waiting + stats.delayed + stats.claimed + stats.parked,
            keys.len()
        );
    }
}

fn accepted<T>(result: Result<T, Error>) -> Option<T> {
    match result {
        Err(Error::Work(WorkError::StaleClaim { .. })) => None,
        result => Some(result.unwrap()),
    }
}

proptest! {
    #![proptest_config(config(300))]

    /// The model has one claim for each key, a line in the order of arrival, and backoffs that depend
    /// on the failures alone.
    #[test]
    fn no_key_is_lost_starved_or_with_two_workers_and_no_trigger_moves_a_backoff(
        steps in proptest::collection::vec(step(), 0..150),
    ) {
        let model = Model { backoffs: undisturbed_backoffs(), ..Model::default() };
        let mut run = Run { host: Host::with(QUEUE), model, claims: Vec::new() };
        steps.into_iter().chain([Step::Pass(100_000), Step::Claim(9)]).for_each(|step| run.take(step));
        let is_served = |key: &Key| matches!(key.standing, Standing::Claimed | Standing::Parked);
        prop_assert!(run.model.keys.values().all(is_served));
    }
}
