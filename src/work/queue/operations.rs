//! What a host does with its queues.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::claim::{Claim, Next, Step};
use super::entry::{Entry, Lane, Stage, Then};
use super::handle::{Policy, Queue};
use super::key::KeyBytes;
use super::open::{End, OpenQueue};
use super::tally::QueueKind;
use crate::Error;
use crate::store::{Key, Row, Timestamp, Transaction};
use crate::text::bounded;
use crate::work::{Backoff, Declared, LEASE_ENDED, Period, WorkError};

impl<'a> Transaction<'a> {
    /// Says that a key needs attention.
    ///
    /// | The key is | Then |
    /// |---|---|
    /// | absent, or put off with [`Next::after`] | it waits, at the back of the line |
    /// | claimed | it waits again after its finish, so this change is not lost |
    /// | waiting, backing off or parked | nothing changes |
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`], and [`WorkError::UnencodableKey`] if it would not read back.
    pub fn enqueue<K>(&mut self, queue: Queue<K>, key: K) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.ask(queue, &key, Then::Enqueue)
    }

    /// Sends a key to the front of the line and resets its backoff, even if it is parked. One that is
    /// claimed goes there after its finish.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue).
    pub fn enqueue_now<K>(&mut self, queue: Queue<K>, key: K) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.ask(queue, &key, Then::EnqueueNow)
    }

    /// Takes a key out of a queue, if it is there, and forgets its failures. One that is claimed goes with
    /// its finish. If it is enqueued before that, it starts afresh whatever its worker answers.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue).
    pub fn dequeue<K>(&mut self, queue: Queue<K>, key: K) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.ask(queue, &key, Then::Dequeue)
    }

    /// Takes up to `limit` keys, the longest waiting first. Each goes to no other worker until it is
    /// [finished](Self::finish) or its lease ends. [`watch_queue`](crate::State::watch_queue) tells
    /// when there are more.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn claim<K>(&mut self, queue: Queue<K>, limit: usize) -> Result<Vec<Claim<K>>, Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.in_hosts_queue::<K, _>(queue.name(), |open, Policy { lease, .. }| {
            let waiting: Vec<_> = open.lane(Lane::Waiting).take(limit).cloned().collect();
            let claim = |entry: &Row<Entry>| {
                let id = open.claim(Entry::clone(entry), Some(lease))?;
                Ok(Claim::new(queue.name(), entry, id, open.now + lease)?)
            };
            waiting.iter().map(claim).collect()
        })
    }

    /// Ends a claim. Make the writes that follow from the work in this same transaction, and pass an
    /// error on: then a worker whose lease has ended writes nothing.
    ///
    /// # Errors
    ///
    /// [`WorkError::StaleClaim`] if its lease has ended, or it was finished or released.
    pub fn finish<K>(&mut self, claim: &Claim<K>, next: Next) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.in_hosts_queue::<K, _>(&claim.queue, |open, Policy { backoff, .. }| {
            let is_delayed = next.0 != Step::Done;
            open.end_claim(open.held("finish", claim)?, open.now, next.0, backoff)?;
            // A delay of no time is over already.
            is_delayed
                .then(|| open.catch_up(backoff))
                .transpose()
                .map(drop)
        })
    }

    /// Makes a claim's lease last at least `length` from now, and gives its end.
    ///
    /// # Errors
    ///
    /// As for [`finish`](Self::finish).
    pub fn extend<K>(&mut self, claim: &Claim<K>, length: Duration) -> Result<Timestamp, Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.in_hosts_queue::<K, _>(&claim.queue, |open, _| {
            open.extend(open.held("extend", claim)?, length)
        })
    }

    /// Ends every claim of a queue, for a host that has restarted and knows their workers to be gone.
    /// The keys go to the front of the line, and no attempt is counted. That includes a lease which has run
    /// out, unless `expire` or another write to the queue has ended it. Returns how many there were.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn release_claims<K: Key>(&mut self, queue: Queue<K>) -> Result<usize, Error> {
        let (name, policy) = Declared::queue::<K>(self, queue.name())?;
        self.in_queue(&name, |open| {
            let claimed = open
                .lane(Lane::Claimed)
                .filter_map(|entry| match entry.stage {
                    Stage::Claimed { id, then, .. } => Some((id, then, Entry::clone(entry))),
                    _ => None,
                });
            let mut claimed: Vec<_> = claimed.collect();
            claimed.sort_unstable_by_key(|(id, ..)| *id);
            let released = claimed.len();
            for (_, then, entry) in claimed.into_iter().rev() {
                let since = entry.since;
                match then {
                    Then::Dequeue => open.remove(entry.key),
                    Then::EnqueueNow => open.wait(entry.reset(), End::Front, since),
                    Then::Nothing | Then::Enqueue | Then::Renew => {
                        open.wait(entry, End::Front, since)
                    }
                }?;
            }
            open.catch_up(policy.backoff).map(|_| released)
        })
    }

    /// Ends the leases and delays of a queue that are over, even if this state does not know it.
    pub(crate) fn expire_in_queue(&mut self, name: &SmolStr) -> Result<usize, Error> {
        let policy = Declared::any_queue(self, name).unwrap_or(Policy::DEFAULT);
        self.in_queue(&(QueueKind::Host, name.clone()), |it| {
            it.catch_up(policy.backoff)
        })
    }

    fn ask<K>(&mut self, queue: Queue<K>, key: &K, asked: Then) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.in_hosts_queue::<K, _>(queue.name(), |open, _| {
            open.ask(KeyBytes::of(key, queue.name())?, asked)
        })
    }

    /// The operation first catches up with the time, so its result does not depend on when `expire` ran.
    fn in_hosts_queue<K: Key, T>(
        &mut self,
        name: &str,
        operation: impl FnOnce(&mut OpenQueue<'_, 'a>, Policy) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (name, policy) = Declared::queue::<K>(self, name)?;
        self.in_queue(&name, |open| {
            open.catch_up(policy.backoff)?;
            operation(open, policy)
        })
    }
}

impl OpenQueue<'_, '_> {
    fn ask(&mut self, key: KeyBytes, asked: Then) -> Result<(), Error> {
        let stored = self.get(&key);
        let stage = stored.as_ref().map(|entry| entry.stage);
        let mut entry = stored.unwrap_or_else(|| self.new_entry(key));
        match (stage, asked) {
            (Some(Stage::Claimed { id, lease, then }), _) => {
                let then = match (then, asked) {
                    (Then::EnqueueNow | Then::Renew, Then::Enqueue) => then,
                    (Then::Dequeue, Then::Enqueue) => Then::Renew,
                    _ => asked,
                };
                entry.stage = Stage::Claimed { id, lease, then };
                match asked {
                    Then::Dequeue => self.put(entry.reset()),
                    _ => self.put(entry),
                }
            }
            (_, Then::Dequeue) => self.remove(entry.key),
            (Some(Stage::Waiting(_)), Then::EnqueueNow) => {
                let since = entry.since;
                self.wait(entry.reset(), End::Front, since)
            }
            (_, Then::EnqueueNow) => self.wait(entry.reset(), End::Front, self.now),
            (None | Some(Stage::Postponed(_)), _) => self.wait(entry, End::Back, self.now),
            (Some(Stage::Waiting(_) | Stage::BackingOff(_) | Stage::Parked), _) => Ok(()),
        }
    }

    /// Ends the leases and delays that are over, in the order of their ends.
    fn catch_up(&mut self, backoff: Backoff) -> Result<usize, Error> {
        let mut ended = 0;
        while let Some(entry) = self.first_overdue() {
            let at = entry.due().unwrap_or(self.now);
            let (reason, after) = (LEASE_ENDED.into(), None);
            match entry.stage.lane() {
                Lane::Claimed => self.end_claim(entry, at, Step::Retry { reason, after }, backoff),
                _ => self.wait(entry, End::Back, at),
            }?;
            ended += 1;
        }
        Ok(ended)
    }

    fn held<K>(&self, request: &'static str, claim: &Claim<K>) -> Result<Entry, WorkError>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let is_held =
            |entry: &Entry| matches!(entry.stage, Stage::Claimed { id, .. } if id == *claim.id());
        let entry = self.get(&KeyBytes::of(claim.key(), &claim.queue)?);
        entry.filter(is_held).ok_or_else(|| WorkError::StaleClaim {
            request,
            queue: claim.queue.to_string(),
            key: format!("{:?}", claim.key()),
            claim: *claim.id(),
        })
    }

    fn end_claim(
        &mut self,
        entry: Entry,
        at: Timestamp,
        step: Step,
        backoff: Backoff,
    ) -> Result<(), Error> {
        let then = match entry.stage {
            Stage::Claimed { then, .. } => then,
            _ => Then::Nothing,
        };
        let (reason, backoff, delay) = match (then, step) {
            (Then::Dequeue, _) | (Then::Nothing, Step::Done) => return self.remove(entry.key),
            (Then::EnqueueNow, _) => return self.wait(entry.reset(), End::Front, at),
            (Then::Renew, _) | (Then::Enqueue, Step::Done | Step::After(_)) => {
                return self.wait(entry.reset(), End::Back, at);
            }
            (Then::Nothing, Step::After(delay)) => {
                return self.enter(entry.reset(), Stage::Postponed(Period::new(at, delay)));
            }
            (Then::Nothing, Step::Park(reason)) => (reason, backoff.max_attempts(0), None),
            // The worker did not see the last change, so that still gets an attempt.
            (Then::Enqueue, Step::Park(reason)) => (reason, backoff.max_attempts(u32::MAX), None),
            (Then::Enqueue, Step::Retry { reason, after }) => {
                (reason, backoff.max_attempts(u32::MAX), after)
            }
            (_, Step::Retry { reason, after }) => (reason, backoff, after),
        };
        self.fail(entry, (at, bounded(&reason)), backoff, delay)
    }
}
