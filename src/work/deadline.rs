//! A host's own deadlines. Those of one name are a queue whose keys are all put off or parked.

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

/// A kind of deadline, of which each key of type `K` can have one.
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
/// let state = State::builder().queue(EVICT).on_deadline(SILENT, |tx, node| tx.enqueue(EVICT, node));
/// let state = state.build()?;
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
    /// Its name is what is stored, and is unique among a state's deadlines.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            keys: PhantomData,
        }
    }

    /// Its name.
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
/// If `on_change` refuses what a built-in lease, backoff or timeout causes, that is tried again a minute
/// later. The last such refusal is listed too, as the `Deadline<()>` named `orchstate.expiry`.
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

    /// Its key, if it is one of `deadline`.
    #[must_use]
    pub fn key<K: DeserializeOwned>(&self, deadline: Deadline<K>) -> Option<K> {
        (self.entry.key.read().ok()).filter(|_| self.name == deadline.name)
    }

    /// What went wrong.
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.entry.reason
    }

    /// When it was parked.
    #[must_use]
    pub fn since(&self) -> Timestamp {
        self.entry.since
    }
}

impl View {
    /// When a key's deadline is, on the wall clock as that is now, unless it has none or that is parked.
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

impl Transaction<'_> {
    /// Sets or moves a key's deadline to `after` from now, in the [state's own time](crate::work#time). So
    /// neither downtime nor a step of the wall clock brings it nearer.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownDeadline`] if it has no handler, and [`WorkError::UnencodableKey`].
    pub fn set_deadline<K>(
        &mut self,
        deadline: Deadline<K>,
        key: K,
        after: Duration,
    ) -> Result<(), Error>
    where
        K: Key + Serialize + DeserializeOwned,
    {
        self.set_end(deadline, &key, self.after_living(after))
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

    /// Clears a key's deadline, if it has one, parked or not. It needs no handler.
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
