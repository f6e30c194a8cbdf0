//! Writing: one transaction at a time, all or nothing.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::draft::Savepoint;
use super::engine::WriterGuard;
use super::{ChangeSet, Draft, Edit, Record, Revision, Row, StoreError, Timestamp, View, Writable};
use crate::Error;

/// The one open transaction of a state. It derefs to a [`View`] that includes its own writes.
///
/// [`State::transact`](crate::State::transact) lends one to a closure, and
/// [`State::begin`](crate::State::begin) hands one over. Nothing shows until it commits, and
/// dropping it aborts. Other writers wait while it is open, so do no I/O in it; it is not `Send`,
/// which keeps it from being held across an `.await` in a spawned task.
///
/// ```
/// use orchstate::{MachineSpec, State};
///
/// let state = State::new();
/// let mut tx = state.begin()?;
/// let id = tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
/// assert!(tx.machine(&id).is_ok());
/// assert!(state.snapshot().machine(&id).is_err());
/// assert_eq!(tx.commit()?.get(), 1);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[must_use = "a transaction is aborted unless it is committed"]
pub struct Transaction<'a> {
    view: View,
    now: Option<Timestamp>,
    /// A [trial](View::trial) has none, and is never committed.
    writer: Option<WriterGuard<'a>>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(view: View, writer: WriterGuard<'a>) -> Self {
        let (now, writer) = (None, Some(writer));
        Self { view, now, writer }
    }

    /// Stores a new row.
    ///
    /// # Errors
    ///
    /// [`StoreError::RowExists`] if the key is taken, and those of [`put`](Self::put).
    pub fn insert<R: Writable>(&mut self, record: R) -> Result<(), Error> {
        let key = record.key();
        if self.peek::<R>(&key).is_some() {
            let (table, key) = (R::TABLE, format!("{key:?}"));
            return Err(StoreError::RowExists { table, key }.into());
        }
        self.write(record)
    }

    /// Stores a row, in place of any that has its key. Storing an equal record changes nothing.
    ///
    /// # Errors
    ///
    /// [`StoreError::NotUnique`] if another row has one of its values in a unique index, and
    /// [`StoreError::UnknownTable`] if the table was not registered.
    pub fn put<R: Writable>(&mut self, record: R) -> Result<(), Error> {
        self.write(record)
    }

    /// Replaces a row only if it was last [modified](Row::modified_revision) at `seen`: a
    /// compare-and-swap against a read made before this transaction.
    ///
    /// # Errors
    ///
    /// [`StoreError::RowChanged`] if it has changed since, [`StoreError::RowNotFound`] if it is
    /// gone, and those of [`put`](Self::put).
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
        self.write(record)
    }

    /// Stores a copy of a row, as `change` leaves it.
    ///
    /// # Errors
    ///
    /// [`StoreError::RowNotFound`] if there is no such row, [`StoreError::KeyChanged`] if
    /// `change` alters its key, and those of [`put`](Self::put).
    pub fn update<R: Writable + Clone>(
        &mut self,
        key: &R::Key,
        change: impl FnOnce(&mut R),
    ) -> Result<(), Error> {
        self.modify(key, change)
    }

    /// Removes a row and returns it. Removing one that is not there changes nothing.
    ///
    /// # Errors
    ///
    /// [`StoreError::UnknownTable`] if the table was not registered.
    pub fn remove<R: Writable>(&mut self, key: &R::Key) -> Result<Option<Row<R>>, Error> {
        self.erase(key)
    }

    /// Runs several writes as one operation: if `operation` fails or panics they are all taken
    /// back, and the transaction can go on. Every built-in operation behaves so already.
    ///
    /// # Errors
    ///
    /// Whatever `operation` returns.
    pub fn atomically<T, E>(
        &mut self,
        operation: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let undo_to = Some(self.parts().0.save());
        let mut scope = Scope { tx: self, undo_to };
        let value = operation(scope.tx)?;
        scope.undo_to = None;
        Ok(value)
    }

    /// The time of this transaction. The state's clock is read at the first call only.
    pub fn now(&mut self) -> Timestamp {
        let read = || (self.writer.as_ref()).map_or(Timestamp::UNIX_EPOCH, WriterGuard::now);
        *self.now.get_or_insert_with(read)
    }

    /// Makes the writes visible, and returns the revision that the state is now at. If they
    /// add up to no change, there is no new revision and nobody is woken.
    ///
    /// # Errors
    ///
    /// [`StoreError::Replica`] on a replica. With a journal, an
    /// [`EncodingError`](crate::EncodingError) if a row cannot be encoded, and
    /// [`StoreError::Journal`] if the journal fails.
    pub fn commit(self) -> Result<Revision, Error> {
        match self.writer {
            Some(writer) => writer.commit(self.view),
            None => Ok(self.view.revision()),
        }
    }

    /// Encodes the writes, if they change anything, instead of committing them.
    pub(crate) fn prepare(self) -> Result<Option<ChangeSet>, Error> {
        (self.writer).map_or(Ok(None), |writer| writer.prepare(self.view))
    }

    /// [`Transaction::put`] for any record.
    pub(crate) fn write<R: Record>(&mut self, record: R) -> Result<(), Error> {
        let revision = self.revision().next();
        let (draft, base) = self.parts();
        Ok(draft.write(base, |table, rows| rows.plan_put(table, record, revision))?)
    }

    /// [`Transaction::update`] for any record.
    pub(crate) fn modify<R: Record + Clone>(
        &mut self,
        key: &R::Key,
        change: impl FnOnce(&mut R),
    ) -> Result<(), Error> {
        let old = self.existing::<R>(key)?.clone();
        let mut record = R::clone(&old);
        change(&mut record);
        let new_key = record.key();
        if new_key != *key {
            let (table, key) = (R::TABLE, format!("{key:?}"));
            return Err(StoreError::KeyChanged { table, key }.into());
        }
        let revision = self.revision().next();
        let (draft, base) = self.parts();
        Ok(draft.write(base, |table, _| {
            table.plan_replace(new_key, Some(old), record, revision)
        })?)
    }

    /// [`Transaction::remove`] for any record.
    pub(crate) fn erase<R: Record>(&mut self, key: &R::Key) -> Result<Option<Row<R>>, Error> {
        let removed = self.get::<R>(key);
        let edit = removed.clone().map(|old| Edit {
            key: key.clone(),
            old: Some(old),
            new: None,
        });
        let (draft, base) = self.parts();
        draft.write(base, |_, _| edit)?;
        Ok(removed)
    }

    fn existing<R: Record>(&self, key: &R::Key) -> Result<&Row<R>, StoreError> {
        match self.peek(key) {
            Some(row) => Ok(row),
            None => {
                self.table_id::<R>()?;
                let (table, key) = (R::TABLE, format!("{key:?}"));
                Err(StoreError::RowNotFound { table, key })
            }
        }
    }

    fn parts(&mut self) -> (&mut Draft, &super::view::Tables) {
        (self.view.draft.get_or_insert_default(), &self.view.base)
    }
}

impl View {
    /// Runs `work` on a private copy of this view, and throws its writes away. It takes no lock.
    pub(crate) fn trial<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        let draft = self.draft.as_ref().map(|draft| draft.copy(&self.base));
        let view = Self {
            base: Arc::clone(&self.base),
            draft: draft.map(Box::new),
        };
        let (now, writer) = (None, None);
        work(&mut Transaction { view, now, writer })
    }
}

impl Deref for Transaction<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.view).finish()
    }
}

/// Ends an all-or-nothing operation when dropped, so that a panic also takes its writes back.
struct Scope<'t, 'a> {
    tx: &'t mut Transaction<'a>,
    undo_to: Option<Savepoint>,
}

impl Drop for Scope<'_, '_> {
    fn drop(&mut self) {
        let (draft, base) = self.tx.parts();
        draft.release(base, self.undo_to);
    }
}
