//! The leases and retries of actions and hooks.
//!
//! Actions and hooks are ordered by their own rows, so they are never claimed from a queue's line.
//! A key gets an entry only when it has a lease or has failed, so other work costs nothing here.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::queue::{
    Entry, KeyBytes, Lane, OpenQueue, QueueKind, QueueName, Queued, Side, Stage, Tally, Then,
};
use super::{AFTER_REFUSAL, Backoff, WorkError};
use crate::Error;
use crate::store::{Key, Row, Timestamp, Transaction, View};

pub(crate) struct Attempts<K> {
    pub(crate) name: &'static str,
    keys: PhantomData<fn(K) -> K>,
}

/// A lease or a backoff that has ended. It stays first in order until its key is failed, released
/// or forgotten.
pub(crate) enum Overdue<K> {
    Lease(K),
    Backoff(K),
}

impl<K: Key + Serialize + DeserializeOwned> Attempts<K> {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self {
            name,
            keys: PhantomData,
        }
    }

    pub(crate) fn check_lease(&self, lease: Option<Duration>) -> Result<(), WorkError> {
        match lease {
            Some(Duration::ZERO) => Err(WorkError::ZeroLease {
                work: self.name.into(),
            }),
            _ => Ok(()),
        }
    }

    pub(crate) fn get(&self, view: &View, key: &K) -> Option<Queued<K>> {
        Queued::new(self.entry(view, key)?, view.read_time()).ok()
    }

    /// Notes that a worker has claimed the key, and returns how many attempts in a row have failed.
    pub(crate) fn begin(
        &self,
        tx: &mut Transaction<'_>,
        key: &K,
        lease: Option<Duration>,
    ) -> Result<u32, Error> {
        if lease.is_none() && self.entry(tx, key).is_none() {
            return Ok(0);
        }
        self.with_entry(tx, key, |open, entry| {
            let failures = entry.failures;
            open.claim(entry, lease).map(|_| failures)
        })
    }

    /// Whether the key is claimed under a lease that is over.
    pub(crate) fn has_lapsed(&self, tx: &Transaction<'_>, key: &K) -> bool {
        (self.entry(tx, key)).is_some_and(|entry| entry.has_lapsed(tx.time()))
    }

    /// Makes the claim of a key last at least `length` from now, and gives its end if it has one.
    pub(crate) fn extend(
        &self,
        tx: &mut Transaction<'_>,
        key: &K,
        length: Duration,
    ) -> Result<Option<Timestamp>, Error> {
        let is_leased = self
            .entry(tx, key)
            .is_some_and(|entry| entry.stage.end().is_some());
        is_leased
            .then(|| self.with_entry(tx, key, |open, entry| open.extend(entry, length)))
            .transpose()
    }

    /// Whether the current attempt is the last that `backoff` allows.
    pub(crate) fn is_last(&self, view: &View, key: &K, backoff: Backoff) -> bool {
        backoff.is_spent(
            self.entry(view, key)
                .map_or(0, |entry| entry.failures)
                .saturating_add(1),
        )
    }

    /// Counts a failure that [is not the last](Self::is_last), and starts a backoff.
    pub(crate) fn fail(
        &self,
        tx: &mut Transaction<'_>,
        key: &K,
        reason: SmolStr,
        backoff: Backoff,
        delay: Option<Duration>,
    ) -> Result<(), Error> {
        self.with_entry(tx, key, |open, entry| {
            let lapsed = entry.stage.end().filter(|end| open.now.has_reached(*end));
            let at = lapsed.map_or(open.now, |end| open.now.moved_to(end));
            open.fail(entry, (at, reason), backoff, delay)
        })
    }

    /// Ends a claim or a backoff. The key's failures still count.
    pub(crate) fn release(&self, tx: &mut Transaction<'_>, key: &K) -> Result<(), Error> {
        match self.entry(tx, key).map(|entry| entry.failures) {
            Some(1..) => self.with_entry(tx, key, |open, entry| {
                open.wait(entry, Side::Back, open.now.wall)
            }),
            _ => self.forget(tx, key),
        }
    }

    pub(crate) fn forget(&self, tx: &mut Transaction<'_>, key: &K) -> Result<(), Error> {
        match self.entry(tx, key) {
            Some(_) => self.with_entry(tx, key, |open, entry| open.remove(entry.key)),
            None => Ok(()),
        }
    }

    /// Calls `act` for each lease and backoff that has ended, and returns how many there were.
    pub(crate) fn expire(
        &self,
        tx: &mut Transaction<'_>,
        act: impl Fn(&mut Transaction<'_>, &Overdue<K>) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let mut expired = 0;
        while let Some(overdue) = self.first_overdue(tx)? {
            if !tx.try_expiring(|tx| act(tx, &overdue))? {
                let (Overdue::Lease(key) | Overdue::Backoff(key)) = &overdue;
                self.with_entry(tx, key, |open, mut entry| {
                    if let Stage::Claimed { then, .. } = &mut entry.stage {
                        *then = Then::Expire;
                    }
                    open.extend(entry, AFTER_REFUSAL)
                })?;
            }
            expired += 1;
        }
        Ok(expired)
    }

    fn first_overdue(&self, tx: &mut Transaction<'_>) -> Result<Option<Overdue<K>>, Error> {
        if tx.peek::<Tally>(&self.queue()).is_none() {
            return Ok(None);
        }
        let Some((_, entry)) = tx.in_queue(&self.queue(), |open| Ok(open.first_overdue()))? else {
            return Ok(None);
        };
        Ok(Some(match entry.stage.lane() {
            Lane::Claimed => Overdue::Lease(entry.key.read()?),
            _ => Overdue::Backoff(entry.key.read()?),
        }))
    }

    fn entry<'v>(&self, view: &'v View, key: &K) -> Option<&'v Row<Entry>> {
        let tally = view.peek::<Tally>(&self.queue())?;
        tally.entry(view, &KeyBytes::of(key, self.name).ok()?)
    }

    fn with_entry<T>(
        &self,
        tx: &mut Transaction<'_>,
        key: &K,
        operation: impl FnOnce(&mut OpenQueue<'_, '_>, Entry) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let key = KeyBytes::of(key, self.name)?;
        tx.in_queue(&self.queue(), |open| {
            let entry = open.get(&key).unwrap_or_else(|| open.new_entry(key));
            operation(open, entry)
        })
    }

    fn queue(&self) -> QueueName {
        (QueueKind::Attempts, SmolStr::new_static(self.name))
    }
}
