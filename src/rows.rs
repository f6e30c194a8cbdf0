//! The store's operations on rows, returning the crate-wide [`Error`]. They live outside the store
//! because `Error` depends on every layer.

use std::ops::{Bound, RangeBounds};

use crate::Error;
use crate::store::{
    AsKey, Composite, Found, Index, Key, Record, Revision, Row, StoreError, Transaction, View,
    Writable,
};

/// # Rows: by index
impl View {
    /// The rows that an index lists under `value`, in key order.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] or [`StoreError::UnknownIndex`] if either was not declared.
    pub fn find<'a, R: Record, V: Key>(
        &'a self,
        index: Index<R, V>,
        value: &V,
    ) -> Result<Found<'a, R, V>, Error> {
        self.find_after(index, value, None)
    }

    /// Like [`find`](Self::find), but starts at the first key greater than `after`. Use it for
    /// paging: the row `after` need not exist any more, and skipping the earlier rows costs
    /// nothing.
    ///
    /// # Errors
    ///
    /// As for `find`.
    pub fn find_after<'a, R: Record, V: Key>(
        &'a self,
        index: Index<R, V>,
        value: impl AsKey<V>,
        after: Option<&R::Key>,
    ) -> Result<Found<'a, R, V>, Error> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        Ok(Found(self.value_entries(index, &value.as_key(), start)?))
    }

    /// The rows that an index lists under a range of values, by value and then by key. A row
    /// comes once for each of its values in the range.
    ///
    /// # Errors
    ///
    /// As for [`find`](Self::find).
    pub fn find_range<R: Record, V: Key>(
        &self,
        index: Index<R, V>,
        values: impl RangeBounds<V>,
    ) -> Result<Found<'_, R, V>, Error> {
        Ok(Found(self.index_entries(index, |value| value, &values)?))
    }

    /// The rows that an index of tuples lists under the values that start with `first`, in the
    /// order of [`find_range`](Self::find_range).
    ///
    /// # Errors
    ///
    /// As for [`find`](Self::find).
    pub fn find_prefix<R: Record, V: Key + Composite>(
        &self,
        index: Index<R, V>,
        first: impl AsKey<V::First>,
    ) -> Result<Found<'_, R, V>, Error> {
        let first = &*first.as_key();
        Ok(Found(self.index_entries(
            index,
            V::first,
            &(first..=first),
        )?))
    }
}

/// # Rows
impl Transaction<'_> {
    /// Stores a new row.
    ///
    /// # Errors
    ///
    /// [`StoreError::RowExists`] if the key is taken, and the errors of [`put`](Self::put).
    pub fn insert<R: Writable>(&mut self, record: R) -> Result<(), Error> {
        let key = record.key();
        if self.peek::<R>(&key).is_some() {
            let (table, key) = (R::TABLE, format!("{key:?}"));
            return Err(StoreError::RowExists { table, key }.into());
        }
        self.put(record)
    }

    /// Stores a row, replacing any row with the same key. Storing an equal record changes nothing.
    ///
    /// # Errors
    ///
    /// [`StoreError::NotUnique`] if another row has one of its values in a unique index, and
    /// [`StoreError::UnknownTable`] if the table was not registered.
    pub fn put<R: Writable>(&mut self, record: R) -> Result<(), Error> {
        match self.checks_rows {
            true => self.write_checked::<R, _>(&record.key(), |tx| tx.write(record)),
            false => self.write(record),
        }
    }

    /// Replaces a row only if it was last [modified](Row::modified_revision) at `seen`: a
    /// compare-and-swap against a read made before this transaction.
    ///
    /// # Errors
    ///
    /// [`StoreError::RowChanged`] if it has changed since, [`StoreError::RowNotFound`] if it is
    /// gone, and the errors of [`put`](Self::put).
    pub fn put_if_unchanged<R: Writable>(
        &mut self,
        record: R,
        seen: Revision,
    ) -> Result<(), Error> {
        let key = record.key();
        let modified = self.existing::<R>(&key)?.modified_revision();
        if modified != seen {
            return Err(Error::Store(StoreError::RowChanged {
                table: R::TABLE,
                key: format!("{key:?}"),
                seen,
                modified,
            }));
        }
        self.put(record)
    }

    /// Updates a row: applies `change` to a copy of the record, and stores the copy.
    ///
    /// # Errors
    ///
    /// [`StoreError::RowNotFound`] if there is no such row, [`StoreError::KeyChanged`] if `change`
    /// alters its key, and the errors of [`put`](Self::put).
    pub fn update<R: Writable + Clone>(
        &mut self,
        key: impl AsKey<R::Key>,
        change: impl FnOnce(&mut R),
    ) -> Result<(), Error> {
        let key = &*key.as_key();
        match self.checks_rows {
            true => self.write_checked::<R, _>(key, |tx| tx.modify(key, change)),
            false => self.modify(key, change),
        }
    }

    /// Removes a row and returns it. If there is no such row, nothing changes.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] if the table was not registered.
    pub fn remove<R: Writable>(
        &mut self,
        key: impl AsKey<R::Key>,
    ) -> Result<Option<Row<R>>, Error> {
        self.erase(&*key.as_key())
    }

    /// Like [`Transaction::put`], but also for built-in records, which are not [`Writable`].
    pub(crate) fn write<R: Record>(&mut self, record: R) -> Result<(), Error> {
        Ok(self.write_row(record)?)
    }

    /// Like [`Transaction::update`], but also for built-in records.
    pub(crate) fn modify<R: Record + Clone>(
        &mut self,
        key: &R::Key,
        change: impl FnOnce(&mut R),
    ) -> Result<(), Error> {
        Ok(self.modify_row(key, change)?)
    }

    /// Like [`Transaction::remove`], but also for built-in records.
    pub(crate) fn erase<R: Record>(&mut self, key: &R::Key) -> Result<Option<Row<R>>, Error> {
        Ok(self.erase_row(key)?)
    }
}

/// The rows whose keys start with `owner`.
pub(crate) fn owned_by<'a, R: Record<Key = (O, K)>, O: Ord, K>(
    view: &'a View,
    owner: &O,
) -> impl DoubleEndedIterator<Item = &'a Row<R>> + use<'a, R, O, K> {
    view.prefixed::<R, O>(|key| &key.0, owner)
}

/// Removes the rows whose keys start with `owner`.
pub(crate) fn erase_owned<R: Record<Key = (O, K)>, O: Ord, K>(
    tx: &mut Transaction<'_>,
    owner: &O,
) -> Result<(), Error> {
    erase_all(tx, owned_by::<R, O, K>(tx, owner).cloned().collect())
}

pub(crate) fn erase_all<R: Record>(
    tx: &mut Transaction<'_>,
    rows: Vec<Row<R>>,
) -> Result<(), Error> {
    (rows.iter()).try_for_each(|row| tx.erase::<R>(&row.key()).map(drop))
}

/// A predicate for `skip_serializing_if` that omits a field with its default value.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares private tables, each with its key and its indexes. Their rows print as their keys.
macro_rules! tables {
    ($($row:ident in $table:literal by $key:ty = |$this:ident| $of:expr $(, $index:ident)*;)*) => {$(
        impl $crate::store::Record for $row {
            const TABLE: &'static str = $table;
            const PRIVATE: bool = true;
            type Key = $key;

            fn key(&self) -> $key {
                let $this = self;
                $of
            }

            fn indexes(_indexes: &mut $crate::store::Indexes<Self>) {
                $(_indexes.add(Self::$index);)*
            }
        }

        impl std::fmt::Debug for $row {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let key = $crate::store::Record::key(self);
                f.debug_tuple(stringify!($row)).field(&key).finish_non_exhaustive()
            }
        }
    )*};
}

pub(crate) use tables;
