//! Making watchers, and waiting for a revision.

use std::future;

use std::pin::pin;
use std::time::Duration;

use super::State;
use crate::Error;
use crate::store::{Index, Key, Record, Revision, Snapshot, StoreError, View};
use crate::sync::{Timeout, block_on};
use crate::watch::{Subscription, WatchError, Watcher};
use crate::work::{Declared, Due, Queue, Tally};

impl State {
    /// Watches every table that is not [private](Record::PRIVATE).
    pub fn watch_all(&self) -> Watcher {
        Watcher::new(&self.0.hub, self.0.hub.public_tables())
    }

    /// Watches some tables by [name](Record::TABLE), as a client of a gateway might choose them. A
    /// commit to several of them comes whole.
    ///
    /// ```
    /// # #[cfg(feature = "fleet")] {
    /// use orchstate::{Machine, Record, State};
    ///
    /// let state = State::new();
    /// assert!(state.watch_tables([Machine::TABLE, "units"]).is_ok());
    /// assert!(state.watch_tables(["resource_values"]).is_err());
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`StoreError::NoPublicTable`] for a name that no table has, and for a
    /// [private](Record::PRIVATE) one.
    pub fn watch_tables(
        &self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Watcher, Error> {
        Ok(Watcher::new(
            &self.0.hub,
            self.0.hub.named_tables(names.into_iter())?,
        ))
    }

    /// Watches one table.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] if it was not registered.
    pub fn watch_table<R: Record>(&self) -> Result<Watcher, Error> {
        self.watch(Subscription::table::<R>)
    }

    /// Watches the row with one key, whether or not it exists yet.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] if the table was not registered.
    pub fn watch_key<R: Record>(&self, key: &R::Key) -> Result<Watcher, Error> {
        self.watch(|view| Subscription::key::<R>(view, key.clone()))
    }

    /// Watches the rows that an index lists under one value, as they come, change and go.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] or [`StoreError::UnknownIndex`] if either was not declared.
    pub fn watch_value<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        value: &V,
    ) -> Result<Watcher, Error> {
        self.watch(|view| Subscription::value(view, index, value.clone()))
    }

    /// Watches all the rows of an index, but hears only when one enters it, leaves it or gets
    /// another value in it. A mirror of this watcher is up to date in those values alone.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] or [`StoreError::UnknownIndex`] if either was not declared.
    pub fn watch_index<R: Record, V: Key>(&self, index: Index<R, V>) -> Result<Watcher, Error> {
        self.watch(|view| Subscription::index(view, index))
    }

    /// Wakes a worker whenever a queue has keys to claim. One that
    /// [claims](crate::Transaction::claim) after each event misses none: the first event comes at once,
    /// and a claim that leaves some behind causes another. Its rows are not meant to be read.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`](crate::work::WorkError::UnknownQueue).
    pub fn watch_queue<K: Key>(&self, queue: Queue<K>) -> Result<Watcher, Error> {
        let ((_, name), _) = Declared::queue::<K>(&self.snapshot(), queue.name())?;
        self.watch(|view| Subscription::value(view, Tally::READY, name))
    }

    /// Wakes whenever the next deadline may have moved, for a [timer](Self::timer) of your own. Read
    /// [`next_deadline`](View::next_deadline) then, and wait on this watcher until that time.
    pub fn watch_deadlines(&self) -> Watcher {
        self.watch_built_in(Subscription::table::<Due>)
    }

    /// Blocks until the state has reached `revision`, and returns a snapshot at least that new. To
    /// learn of a halt instead of waiting for good, use [`try_wait_for`](Self::try_wait_for).
    #[must_use]
    pub fn wait_for(&self, revision: Revision) -> Snapshot {
        let mut reached = pin!(self.wait_for_async(revision));
        block_on(|context| reached.as_mut().poll(context))
    }

    /// [`wait_for`](Self::wait_for), but gives `None` once `timeout` has passed or the state has
    /// halted.
    #[must_use]
    pub fn wait_for_timeout(&self, revision: Revision, timeout: Duration) -> Option<Snapshot> {
        let timeout = Timeout::after(timeout);
        let mut commits = Watcher::new(&self.0.hub, Subscription::commits());
        loop {
            commits.recv_until(timeout).ok()??;
            let reached = self.snapshot_from(revision);
            // A steady run of commits must not keep the wait going past its time.
            if reached.is_some() || timeout.remaining() == Some(Duration::ZERO) {
                return reached;
            }
        }
    }

    /// [`wait_for`](Self::wait_for) on any async runtime. It is cancel-safe.
    pub async fn wait_for_async(&self, revision: Revision) -> Snapshot {
        match self.try_wait_for_async(revision).await {
            Ok(snapshot) => snapshot,
            Err(_) => future::pending().await,
        }
    }

    /// [`wait_for`](Self::wait_for), unless the state halts first.
    ///
    /// # Errors
    ///
    /// [`WatchError::Halted`] and [`WatchError::InTransaction`].
    pub fn try_wait_for(&self, revision: Revision) -> Result<Snapshot, WatchError> {
        let mut commits = Watcher::new(&self.0.hub, Subscription::commits());
        loop {
            commits.recv()?;
            if let Some(snapshot) = self.snapshot_from(revision) {
                return Ok(snapshot);
            }
        }
    }

    /// [`try_wait_for`](Self::try_wait_for) on any async runtime. It is cancel-safe.
    ///
    /// # Errors
    ///
    /// [`WatchError::Halted`].
    pub async fn try_wait_for_async(&self, revision: Revision) -> Result<Snapshot, WatchError> {
        let mut commits = Watcher::new(&self.0.hub, Subscription::commits());
        loop {
            commits.recv_async().await?;
            if let Some(snapshot) = self.snapshot_from(revision) {
                return Ok(snapshot);
            }
        }
    }

    fn snapshot_from(&self, revision: Revision) -> Option<Snapshot> {
        Some(self.snapshot()).filter(|snapshot| snapshot.revision() >= revision)
    }

    /// For the ready-made watchers, whose tables and indexes are always declared.
    pub(super) fn watch_built_in<T: Key>(
        &self,
        select: impl FnOnce(&View) -> Result<Subscription<T>, StoreError>,
    ) -> Watcher {
        let watcher = self.watch(select);
        debug_assert!(watcher.is_ok(), "{watcher:?}");
        watcher.unwrap_or_else(|_| self.watch_all())
    }

    fn watch<T: Key>(
        &self,
        select: impl FnOnce(&View) -> Result<Subscription<T>, StoreError>,
    ) -> Result<Watcher, Error> {
        let subscription = select(&self.snapshot())?;
        Ok(Watcher::new(&self.0.hub, subscription))
    }
}
