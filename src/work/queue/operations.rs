//! What a host does with its queues.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::claim::{Claim, Next, Verdict};
use super::entry::{Entry, LEASE_ENDED, Lane, Stage, Then};
use super::handle::{Policy, Queue};
use super::key::KeyBytes;
use super::open::{OpenQueue, Side};
use super::tally::{QueueKind, QueueName, Tally};
use crate::Error;
use crate::store::{Key, Moment, Row, Scale, Timestamp, Transaction};
use crate::text::bounded;
use crate::work::{Backoff, Declared, WorkError};

/// # Queues
impl<'a> Transaction<'a> {
    /// Marks a key as needing attention.
    ///
    /// | The key is | Then |
    /// |---|---|
    /// | absent, or put off with [`Next::after`] | it waits, at the back of the line |
    /// | claimed | it waits again after its finish, so this change is not lost |
    /// | waiting, backing off or parked | nothing changes |
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`], and [`WorkError::UnencodableKey`] if the key would not decode
    /// to the same value.
    pub fn enqueue<K>(&mut self, queue: Queue<K>, key: K) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.apply_request(queue, &key, Then::Enqueue)
    }

    /// Sends a key to the front of the line and resets its backoff, even if it is parked. A claimed
    /// key goes to the front when its claim is finished.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue).
    pub fn enqueue_now<K>(&mut self, queue: Queue<K>, key: K) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.apply_request(queue, &key, Then::EnqueueNow)
    }

    /// Removes a key from a queue, if it is there, and forgets its failures. A claimed key is
    /// removed when its claim is finished. If the key is enqueued again before then, it starts
    /// afresh regardless of its worker's answer.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue).
    pub fn dequeue<K>(&mut self, queue: Queue<K>, key: K) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.apply_request(queue, &key, Then::Dequeue)
    }

    /// Takes up to `limit` keys, the longest waiting first. Each goes to no other worker until it
    /// is [finished](Self::finish) or its lease ends. [`watch_queue`](crate::State::watch_queue)
    /// tells when there are more.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn claim<K>(&mut self, queue: Queue<K>, limit: usize) -> Result<Vec<Claim<K>>, Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let claims: Vec<_> =
            self.in_host_queue::<K, _>(queue.name(), |open, Policy { lease, .. }| {
                let waiting: Vec<_> = open.lane(Lane::Waiting).take(limit).cloned().collect();
                let claim = |entry: &Row<Entry>| {
                    let id = open.claim(Entry::clone(entry), Some(lease))?;
                    Ok(Claim::new(queue.name(), entry, id, open.now.wall + lease)?)
                };
                waiting.iter().map(claim).collect()
            })?;
        self.release_unless_received(claims.iter().cloned(), |tx, claim| {
            let name = (QueueKind::Host, claim.queue.clone());
            tx.release_in(&name, |open| Vec::from_iter(open.held("release", &claim)))
                .map(drop)
        });
        Ok(claims)
    }

    /// Ends a claim. Write the results of the work in the same transaction, and propagate this
    /// method's error. A worker whose lease has ended then writes nothing.
    ///
    /// # Errors
    ///
    /// [`WorkError::StaleClaim`] if the lease has ended, or the claim was finished or released.
    pub fn finish<K>(&mut self, claim: &Claim<K>, next: Next) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.with_held("finish", claim, |open, entry, backoff| {
            let is_delayed = next.0 != Verdict::Done;
            open.end_claim(entry, open.now, next.0, backoff)?;
            // A zero delay has already ended, so let the key wait at once.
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
        self.with_held("extend", claim, |open, entry, _| open.extend(entry, length))
    }

    /// Ends every claim of a queue, for a host that has restarted and knows their workers to be
    /// gone. The keys go to the front of the line, and no attempt is counted. Returns how many
    /// there were.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn release_claims<K: Key>(&mut self, queue: Queue<K>) -> Result<usize, Error> {
        let (name, _) = Declared::queue::<K>(self, queue.name())?;
        self.release_in(&name, |open| open.claimed())
    }

    /// Ends the claims of every queue, even of one that this state does not know.
    pub(crate) fn release_all_claims(&mut self) -> Result<(), Error> {
        let queues = Tally::of_kind(self, QueueKind::Host).map(|tally| tally.name.clone());
        (Vec::from_iter(queues).iter())
            .try_for_each(|name| self.release_in(name, |open| open.claimed()).map(drop))
    }

    /// Ends the claims that `select` returns, and puts their keys at the front of the line in the
    /// same order.
    fn release_in(
        &mut self,
        name: &QueueName,
        select: impl FnOnce(&OpenQueue<'_, '_>) -> Vec<Entry>,
    ) -> Result<usize, Error> {
        let policy = Declared::any_queue(self, &name.1).unwrap_or(Policy::DEFAULT);
        self.in_queue(name, |open| {
            let claimed = select(open);
            let released = claimed.len();
            for entry in claimed.into_iter().rev() {
                let since = entry.since;
                match entry.stage.then() {
                    Then::Dequeue => open.remove(entry.key),
                    Then::EnqueueNow => open.wait(entry.reset(), Side::Front, since),
                    _ => open.wait(entry, Side::Front, since),
                }?;
            }
            open.catch_up(policy.backoff).map(|_| released)
        })
    }

    /// Ends the leases and delays of a queue that are over, even if this state does not know it.
    pub(crate) fn expire_in_queue(&mut self, name: &SmolStr) -> Result<usize, Error> {
        let policy = Declared::any_queue(self, name).unwrap_or(Policy::DEFAULT);
        self.in_queue(&(QueueKind::Host, name.clone()), |open| {
            open.catch_up(policy.backoff)
        })
    }

    fn apply_request<K>(&mut self, queue: Queue<K>, key: &K, request: Then) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.in_host_queue::<K, _>(queue.name(), |open, _| {
            open.apply_request(KeyBytes::of(key, queue.name())?, request)
        })
    }

    /// Runs `operation` on a claim's entry. A stale claim is refused before the queue catches up,
    /// because the refusal would roll the catching up back.
    fn with_held<K, T>(
        &mut self,
        request: &'static str,
        claim: &Claim<K>,
        operation: impl FnOnce(&mut OpenQueue<'_, 'a>, Entry, Backoff) -> Result<T, Error>,
    ) -> Result<T, Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let (name, Policy { backoff, .. }) = Declared::queue::<K>(self, &claim.queue)?;
        self.in_queue(&name, |open| {
            let entry = open.held(request, claim)?;
            open.catch_up(backoff)?;
            operation(open, entry, backoff)
        })
    }

    /// Runs `operation` on a host's queue. Overdue leases and delays are ended first, so the result
    /// does not depend on when `expire` last ran.
    fn in_host_queue<K: Key, T>(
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
    fn apply_request(&mut self, key: KeyBytes, request: Then) -> Result<(), Error> {
        let stored = self.get(&key);
        let stage = stored.as_ref().map(|entry| entry.stage);
        let mut entry = stored.unwrap_or_else(|| self.new_entry(key));
        match (stage, request) {
            (Some(Stage::Claimed { id, lease, then }), _) => {
                let then = match (then, request) {
                    (Then::EnqueueNow | Then::Renew, Then::Enqueue) => then,
                    (Then::Dequeue, Then::Enqueue) => Then::Renew,
                    _ => request,
                };
                entry.stage = Stage::Claimed { id, lease, then };
                match request {
                    Then::Dequeue => self.write(entry.reset()),
                    _ => self.write(entry),
                }
            }
            (_, Then::Dequeue) => self.remove(entry.key),
            (Some(Stage::Waiting(_)), Then::EnqueueNow) => {
                let since = entry.since;
                self.wait(entry.reset(), Side::Front, since)
            }
            (_, Then::EnqueueNow) => self.wait(entry.reset(), Side::Front, self.now.wall),
            (None | Some(Stage::Postponed(_)), _) => self.wait(entry, Side::Back, self.now.wall),
            (Some(Stage::Waiting(_) | Stage::BackingOff(_) | Stage::Parked), _) => Ok(()),
        }
    }

    /// Ends the leases and delays that are over, in the order of their ends.
    fn catch_up(&mut self, backoff: Backoff) -> Result<usize, Error> {
        let mut ended = 0;
        while let Some((at, entry)) = self.first_overdue() {
            let (reason, after) = (LEASE_ENDED.into(), None);
            match entry.stage.lane() {
                Lane::Claimed => {
                    self.end_claim(entry, at, Verdict::Retry { reason, after }, backoff)
                }
                _ => self.wait(entry, Side::Back, at.wall),
            }?;
            ended += 1;
        }
        Ok(ended)
    }

    /// The entries that are claimed, in the order of their claims.
    fn claimed(&self) -> Vec<Entry> {
        let mut claimed = Vec::from_iter(self.lane(Lane::Claimed).map(|row| Entry::clone(row)));
        claimed.sort_unstable_by_key(|entry| entry.stage.claim());
        claimed
    }

    fn held<K>(&self, request: &'static str, claim: &Claim<K>) -> Result<Entry, WorkError>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let is_held =
            |entry: &Entry| entry.stage.claim() == Some(*claim.id()) && !entry.has_lapsed(self.now);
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
        at: Moment,
        verdict: Verdict,
        backoff: Backoff,
    ) -> Result<(), Error> {
        let (reason, backoff, delay) = match (entry.stage.then(), verdict) {
            (Then::Dequeue, _) | (Then::Nothing | Then::Expire, Verdict::Done) => {
                return self.remove(entry.key);
            }
            (Then::EnqueueNow, _) => return self.wait(entry.reset(), Side::Front, at.wall),
            (Then::Renew, _) | (Then::Enqueue, Verdict::Done | Verdict::After(_)) => {
                return self.wait(entry.reset(), Side::Back, at.wall);
            }
            (_, Verdict::After(delay)) => {
                return self.enter(
                    entry.reset(),
                    Stage::Postponed(at.after(Scale::Passed, delay)),
                );
            }
            (Then::Nothing | Then::Expire, Verdict::Park(reason)) => {
                (reason, backoff.max_attempts(0), None)
            }
            // The worker did not see the latest change, so the key gets another attempt.
            (Then::Enqueue, Verdict::Park(reason)) => {
                (reason, backoff.max_attempts(u32::MAX), None)
            }
            (Then::Enqueue, Verdict::Retry { reason, after }) => {
                (reason, backoff.max_attempts(u32::MAX), after)
            }
            (_, Verdict::Retry { reason, after }) => (reason, backoff, after),
        };
        self.fail(entry, (at, bounded(&reason)), backoff, delay)
    }
}
