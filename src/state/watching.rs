//! Making watchers.

use super::State;
use crate::Error;
use crate::store::{Index, Key, Record, StoreError, View};
use crate::watch::{Subscription, TypedWatcher, Watcher};
use crate::work::{Declared, Due, Queue, Tally};

impl Watcher {
    /// Converts a watcher of one table, with any selection, into a [`TypedWatcher`], which lends
    /// its changes. Reading continues from the same position.
    ///
    /// # Errors
    ///
    /// [`StoreError::WrongWatcherType`] unless the watcher follows only the table of `R`.
    pub fn typed<R: Record>(self) -> Result<TypedWatcher<R>, Error> {
        Ok(TypedWatcher::new(self)?)
    }
}

/// # Watchers
impl State {
    /// Watches every table that is not [private](Record::PRIVATE).
    pub fn watch_all(&self) -> Watcher {
        Watcher::new(&self.0.hub, self.0.hub.public_tables())
    }

    /// Watches several tables by [name](Record::TABLE), as a gateway's client might choose them. A
    /// commit to several of these tables arrives in one event.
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
    /// [`StoreError::NoPublicTable`] if a name is unknown, or its table is
    /// [private](Record::PRIVATE).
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

    /// Watches all the rows of an index, but reports a row only when it enters the index, leaves it
    /// or changes its indexed value. In a mirror of this watcher, only the indexed values are up to
    /// date.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] or [`StoreError::UnknownIndex`] if either was not declared.
    pub fn watch_index<R: Record, V: Key>(&self, index: Index<R, V>) -> Result<Watcher, Error> {
        self.watch(|view| Subscription::index(view, index))
    }

    /// Combines several watchers into one, which delivers whole commits and has a single position.
    /// Use it to give a tenant one view of its rows.
    ///
    /// Only the watchers' selections are used, so call [`resume`](Watcher::resume) and similar
    /// methods on the result. A row that several watchers select is delivered once. A row that
    /// moves from one selection to another is reported as updated.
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
    /// [`StoreError::CannotWatchTogether`] if a watcher belongs to another state, or if one follows
    /// a [whole index](Self::watch_index) and another only a part of the same table.
    pub fn watch_together(
        &self,
        watchers: impl IntoIterator<Item = Watcher>,
    ) -> Result<Watcher, Error> {
        Ok(Watcher::together(&self.0.hub, &Vec::from_iter(watchers))?)
    }

    /// Wakes a worker whenever a queue has keys to claim. A worker that
    /// [claims](crate::Transaction::claim) after each event misses no key: the first event comes at
    /// once, and a claim that leaves keys waiting causes another event. The events' rows are
    /// internal, and are not meant to be read.
    ///
    /// # Errors
    ///
    /// [`WorkError::UnknownQueue`](crate::work::WorkError::UnknownQueue).
    pub fn watch_queue<K: Key>(&self, queue: Queue<K>) -> Result<Watcher, Error> {
        let ((_, name), _) = Declared::queue::<K>(&self.snapshot(), queue.name())?;
        self.watch(|view| Subscription::value(view, Tally::READY, name))
    }

    /// Wakes whenever the next deadline may have moved, for a [timer](Self::timer) of your own.
    /// Read [`next_deadline`](View::next_deadline) then, and wait on this watcher until that time.
    pub fn watch_deadlines(&self) -> Watcher {
        self.watch_built_in(Subscription::table::<Due>)
    }

    /// Creates a ready-made watcher. This cannot fail, because built-in tables and indexes are
    /// always declared.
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
