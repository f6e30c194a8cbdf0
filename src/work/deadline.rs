//! A host's own deadlines. The deadlines of one name are stored as a queue whose keys are all
//! postponed or parked.

use std::any::{TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::queue::{Entry, KeyBytes, Lane, QueueKind, QueueName, Stage, Tally};
use super::{Declared, WorkError};
use crate::Error;
use crate::store::{AsKey, End, Key, Timestamp, Transaction, View};

/// A named kind of deadline. Each key of type `K` can have one deadline of this kind.
///
/// Make it a constant, and give it a handler with
/// [`StateBuilder::on_deadline`](crate::StateBuilder::on_deadline), which
/// [`expire`](Transaction::expire) then calls for each key whose time has come.
///
/// ```
/// use std::time::Duration;
/// use orchstate::{Queue, State, work::Deadline};
///
/// const SILENT: Deadline<u32> = Deadline::new("silent");
/// const EVICT: Queue<u32> = Queue::new("evict");
/// let state = State::builder()
///     .queue(EVICT)
///     .on_deadline(SILENT, |tx, node| tx.enqueue(EVICT, node))
///     .build()?;
///
/// state.transact(|tx| tx.set_deadline(SILENT, 7, Duration::ZERO))?; // Each heartbeat moves it.
/// state.transact(|tx| tx.expire())?;
/// assert_eq!(state.snapshot().queue_stats(EVICT)?.waiting, 1);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use]
pub struct Deadline<K> {
    name: &'static str,
    keys: PhantomData<fn(K) -> K>,
}

impl<K> Deadline<K> {
    /// Creates a kind of deadline. The name is stored, and must be unique among a state's
    /// deadlines.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            keys: PhantomData,
        }
    }

    /// The deadline's name.
    #[must_use]
    pub const fn name(&self) -> &'static str {
        self.name
    }

    fn queue(self) -> QueueName {
        (QueueKind::Deadlines, SmolStr::new_static(self.name))
    }
}

impl<K> Clone for Deadline<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Deadline<K> {}

impl<K> fmt::Debug for Deadline<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deadline").field(&self.name).finish()
    }
}

/// A deadline whose handler was missing, failed or panicked, from [`View::parked_deadlines`]. It
/// stays until it is set again or cleared.
///
/// If `on_change` refuses the writes that a built-in lease, backoff or timeout causes, the expiry
/// is retried a minute later. The last such refusal is also listed, as the `Deadline<()>` named
/// `orchstate.expiry`.
#[derive(Clone, Debug, PartialEq)]
pub struct ParkedDeadline {
    name: SmolStr,
    entry: Entry,
}

impl ParkedDeadline {
    /// The name of its [`Deadline`].
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parked key, or `None` if it does not belong to `deadline`.
    #[must_use]
    pub fn key<K: DeserializeOwned>(&self, deadline: Deadline<K>) -> Option<K> {
        (self.entry.key.read().ok()).filter(|_| self.name == deadline.name)
    }

    /// What went wrong.
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.entry.reason
    }

    /// When the deadline was parked.
    #[must_use]
    pub fn since(&self) -> Timestamp {
        self.entry.since
    }
}

/// # Deadlines
impl View {
    /// Returns a key's deadline as a time on the current wall clock, or `None` if the key has no
    /// deadline or is parked.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnencodableKey`].
    pub fn deadline<K>(
        &self,
        deadline: Deadline<K>,
        key: impl AsKey<K>,
    ) -> Result<Option<Timestamp>, Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let key = KeyBytes::of(&*key.as_key(), deadline.name)?;
        let tally = self.peek::<Tally>(&deadline.queue());
        let end = tally.and_then(|tally| tally.entry(self, &key)?.stage.end());
        Ok(end.map(|end| self.read_time().time_of_day(end)))
    }

    /// Every deadline that could not be handled, by name and then oldest first.
    pub fn parked_deadlines(&self) -> impl Iterator<Item = ParkedDeadline> {
        Tally::of_kind(self, QueueKind::Deadlines).flat_map(|tally| {
            tally.lane(self, Lane::Parked).map(|entry| ParkedDeadline {
                name: tally.name.1.clone(),
                entry: Entry::clone(entry),
            })
        })
    }
}

/// # Deadlines
impl Transaction<'_> {
    /// Sets or moves a key's deadline to `after` from now, in the [state's own
    /// time](crate::work#how-the-state-counts-time). Neither downtime nor a jump of the wall clock brings the deadline
    /// nearer.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownDeadline`] if the deadline has no handler, and
    /// [`WorkError::UnencodableKey`].
    pub fn set_deadline<K>(
        &mut self,
        deadline: Deadline<K>,
        key: K,
        after: Duration,
    ) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.set_end(deadline, &key, self.own_time_after(after))
    }

    /// Sets or moves a key's deadline to when the wall clock shows `time`.
    ///
    /// # Errors
    ///
    /// As for [`set_deadline`](Self::set_deadline).
    pub fn set_deadline_at<K>(
        &mut self,
        deadline: Deadline<K>,
        key: K,
        time: Timestamp,
    ) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.set_end(deadline, &key, time.into())
    }

    /// Clears a key's deadline, even if it is parked. The deadline need not have a handler.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnencodableKey`].
    pub fn clear_deadline<K>(&mut self, deadline: Deadline<K>, key: K) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let key = KeyBytes::of(&key, deadline.name)?;
        self.in_queue(&deadline.queue(), |open| open.remove(key))
    }

    fn set_end<K>(&mut self, deadline: Deadline<K>, key: &K, end: End) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        let handled = Declared::handler(self, deadline.name).map(|(key_type, _)| key_type);
        if handled != Some(TypeId::of::<K>()) {
            let (deadline, key_type) = (deadline.name, type_name::<K>());
            return Err(WorkError::UnknownDeadline { deadline, key_type }.into());
        }
        let key = KeyBytes::of(key, deadline.name)?;
        self.in_queue(&deadline.queue(), |open| {
            open.enter(open.new_entry(key), Stage::Postponed(end))
        })
    }
}
