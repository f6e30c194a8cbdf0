//! Looking into a host's queues.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::entry::{Entry, Lane, Stage};
use super::handle::Queue;
use super::key::KeyBytes;
use super::tally::{QueueKind, Tally};
use crate::Error;
use crate::store::{AsKey, Key, Moment, Row, Timestamp, View};
use crate::work::{Declared, WorkError};

/// How many keys a queue has at each stage, from [`View::queue_stats`] or [`View::queues`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QueueStats {
    /// The queue's name.
    pub name: String,
    /// The keys that can be claimed. This is the queue's depth.
    pub waiting: usize,
    /// The keys that are backing off or postponed.
    pub delayed: usize,
    /// The keys that workers have claimed.
    pub claimed: usize,
    /// The keys that have been given up on.
    pub parked: usize,
    /// When the longest-waiting key began to wait.
    pub waiting_since: Option<Timestamp>,
}

/// One key of a queue, from [`View::queued`], [`View::queue_keys`] or [`View::parked`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Queued<K> {
    /// The key.
    pub key: K,
    /// The key's stage.
    pub standing: Standing,
    /// When the key reached that stage.
    pub since: Timestamp,
    /// When the key's lease or delay ends.
    pub until: Option<Timestamp>,
    /// How many attempts in a row have failed.
    pub failures: u32,
    /// Why the last failed attempt failed.
    pub reason: Option<String>,
}

/// The stages of a [`Queued`] key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// The key can be claimed.
    Waiting,
    /// The key was postponed with [`Next::after`](crate::Next::after).
    Postponed,
    /// An attempt has failed, and it is too soon for the next.
    BackingOff,
    /// A worker has claimed the key.
    Claimed,
    /// The key has been given up on. It stays until
    /// [`enqueue_now`](crate::Transaction::enqueue_now) or [`dequeue`](crate::Transaction::dequeue)
    /// is called for it.
    Parked,
}

impl<K: DeserializeOwned> Queued<K> {
    pub(in crate::work) fn new(entry: &Row<Entry>, now: Moment) -> Result<Self, WorkError> {
        Ok(Self {
            key: entry.key.read()?,
            standing: match entry.stage {
                Stage::Waiting(_) => Standing::Waiting,
                Stage::Postponed(_) => Standing::Postponed,
                Stage::BackingOff(_) => Standing::BackingOff,
                Stage::Claimed { .. } => Standing::Claimed,
                Stage::Parked => Standing::Parked,
            },
            since: entry.since,
            until: entry.stage.end().map(|end| now.time_of_day(end)),
            failures: entry.failures,
            reason: (entry.failures > 0).then(|| entry.reason.to_string()),
        })
    }
}

/// # Queues
///
/// These methods show what is stored. An expired lease or delay stays visible until
/// [`expire`](crate::Transaction::expire) runs, or until the next write to its queue.
impl View {
    /// Returns a queue's statistics. The cost grows only with the number of keys that were sent to
    /// the front.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn queue_stats<K: Key>(&self, queue: Queue<K>) -> Result<QueueStats, Error> {
        let unused = || QueueStats {
            name: queue.name().into(),
            ..QueueStats::default()
        };
        Ok(self
            .tally(queue)?
            .map_or_else(unused, |tally| self.stats(tally)))
    }

    /// Returns the statistics of every queue that has ever had a key, registered or not, in order
    /// of name.
    pub fn queues(&self) -> impl Iterator<Item = QueueStats> {
        Tally::of_kind(self, QueueKind::Host).map(|tally| self.stats(tally))
    }

    /// Where one key stands, if it is in the queue.
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](crate::Transaction::enqueue).
    pub fn queued<K>(&self, queue: Queue<K>, key: impl AsKey<K>) -> Result<Option<Queued<K>>, Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let key = KeyBytes::of(&*key.as_key(), queue.name())?;
        let entry = self.tally(queue)?.and_then(|tally| tally.entry(self, &key));
        Ok(entry
            .map(|entry| Queued::new(entry, self.read_time()))
            .transpose()?)
    }

    /// A queue's keys at one stage, each with its failures and the last reason. Waiting keys come
    /// in line order, parked keys oldest first, and the others by the end of their delay or lease.
    ///
    /// ```
    /// use orchstate::{Next, Queue, State, work::Standing};
    ///
    /// const SYNC: Queue<u32> = Queue::new("sync");
    /// let state = State::builder().queue(SYNC).build()?;
    /// state.transact(|tx| {
    ///     tx.enqueue(SYNC, 7)?;
    ///     let claim = tx.claim(SYNC, 1)?.remove(0);
    ///     tx.finish(&claim, Next::retry("no route to host"))
    /// })?;
    ///
    /// let failing = state.snapshot().queue_keys(SYNC, Standing::BackingOff)?.next().unwrap();
    /// assert_eq!((failing.key, failing.failures), (7, 1));
    /// assert_eq!(failing.reason.as_deref(), Some("no route to host"));
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn queue_keys<K: Key + DeserializeOwned>(
        &self,
        queue: Queue<K>,
        standing: Standing,
    ) -> Result<impl Iterator<Item = Queued<K>>, Error> {
        let lane = match standing {
            Standing::Waiting => Lane::Waiting,
            Standing::Postponed | Standing::BackingOff => Lane::Delayed,
            Standing::Claimed => Lane::Claimed,
            Standing::Parked => Lane::Parked,
        };
        // Decoding cannot fail here, because an unreadable key is refused when it is enqueued or
        // loaded.
        let now = self.read_time();
        let keys = self
            .lane(queue, lane)?
            .flat_map(move |entry| Queued::new(entry, now));
        Ok(keys.filter(move |key| key.standing == standing))
    }

    /// A queue's claims, by the end of their leases.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn claims<K: Key + DeserializeOwned>(
        &self,
        queue: Queue<K>,
    ) -> Result<Vec<Claim<K>>, Error> {
        let now = self.read_time();
        let claim = |entry: &Row<Entry>| {
            let expires = now.time_of_day(entry.stage.end()?);
            Some(Claim::new(
                queue.name(),
                entry,
                entry.stage.claim()?,
                expires,
            ))
        };
        let claims = self.lane(queue, Lane::Claimed)?.filter_map(claim);
        Ok(claims.collect::<Result<_, _>>()?)
    }

    /// A queue's parked keys with their reasons, oldest first.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`].
    pub fn parked<K: Key + DeserializeOwned>(
        &self,
        queue: Queue<K>,
    ) -> Result<Vec<Queued<K>>, Error> {
        Ok(self.queue_keys(queue, Standing::Parked)?.collect())
    }

    fn tally<K: Key>(&self, queue: Queue<K>) -> Result<Option<&Row<Tally>>, WorkError> {
        Ok(self.peek(&Declared::queue::<K>(self, queue.name())?.0))
    }

    fn lane<K: Key>(
        &self,
        queue: Queue<K>,
        lane: Lane,
    ) -> Result<impl Iterator<Item = &Row<Entry>>, WorkError> {
        Ok((self.tally(queue)?.into_iter()).flat_map(move |tally| tally.lane(self, lane)))
    }

    fn stats(&self, tally: &Tally) -> QueueStats {
        QueueStats {
            name: tally.name.1.to_string(),
            waiting: tally.count(Lane::Waiting),
            delayed: tally.count(Lane::Delayed),
            claimed: tally.count(Lane::Claimed),
            parked: tally.count(Lane::Parked),
            waiting_since: tally.waiting_since(self),
        }
    }
}
