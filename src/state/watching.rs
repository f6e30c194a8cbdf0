//! Making watchers.

use super::State;
use crate::Error;
use crate::store::{Index, Key, Record, StoreError, View};
use crate::watch::{Subscription, TypedWatcher, Watcher};
use crate::work::{Declared, Due, Queue, Tally};

impl Watcher {
    /// Turns a watcher of one table, in any selection, into one that lends its changes. It goes on from where it is.
    ///
    /// # Errors
    ///
    /// [`StoreError::WrongWatcherType`] unless it follows the table of `R` and no other.
    pub fn typed<R: Record>(self) -> Result<TypedWatcher<R>, Error> {
        Ok(TypedWatcher::new(self)?)
    }
}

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

    /// Watches all that some watchers select, with whole commits and one position. That is a tenant's view.
    ///
    /// Only their selections count, so call [`resume`](Watcher::resume) and the like on the result. A row that
    /// several of them select comes once, and one that moves from one to another is updated.
    ///
    /// ```
    /// # #[cfg(feature = "fleet")] {
    /// use orchstate::{Application, State};
    ///
    /// let state = State::new();
    /// let mut shop = state.watch_together([
    ///     state.watch_machines_tagged("tenant", "shop"),
    ///     state.watch_key::<Application>(&"shop".parse()?)?,
    /// ])?;
    /// assert!(shop.recv()?.is_snapshot());
    /// # }
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`StoreError::CannotWatchTogether`] if one watches another state, or if one follows a
    /// [whole index](Self::watch_index) and another only a part of the same table.
    pub fn watch_together(
        &self,
        watchers: impl IntoIterator<Item = Watcher>,
    ) -> Result<Watcher, Error> {
        Ok(Watcher::together(&self.0.hub, &Vec::from_iter(watchers))?)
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
