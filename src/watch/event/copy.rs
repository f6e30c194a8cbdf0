//! A client's own copy of the rows that it is sent.

use std::fmt;

use super::json::JsonEvent;
use crate::store::{
    Detached, DetachedWrites, Position, Record, Schema, Snapshot, StoreError, Versioned,
};

/// A client's copy of the rows that it has received. Query it like the state itself: it has the
/// tables' own types and indexes, and each row keeps its revisions. Tables that were not added to
/// the copy are ignored.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::watch::LocalCopy;
/// use orchstate::{Machine, MachineSpec, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let line = serde_json::to_string(&state.watch_all().recv()?)?;
///
/// let mut copy = LocalCopy::new().table::<Machine>()?;
/// copy.apply(&serde_json::from_str(&line)?)?;
/// assert_eq!(copy.snapshot().get::<Machine>(&id).unwrap().base(), "ubuntu@24.04");
/// assert!(state.watch_all().resume(copy.position()).try_recv()?.is_none());
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LocalCopy {
    tables: Vec<CopiedTable>,
    shown: Detached,
    progress: CopyProgress,
}

struct CopiedTable {
    register: fn(&mut Schema),
    write: fn(&JsonEvent, &mut DetachedWrites<'_>) -> Result<(), CopyError>,
}

enum CopyProgress {
    NeedsSnapshot,
    /// The pages of a snapshot received so far. They become visible when the last page arrives.
    Paging(Detached),
    Following,
}

/// Why a [`LocalCopy`] refused an event. The copy keeps its rows, but needs a new snapshot.
/// Resuming from its [position](LocalCopy::position) delivers one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CopyError {
    /// The event cannot follow the previous one. Either changes arrived before a complete snapshot,
    /// a page arrived without the first page, or the changes are not newer than the copy or belong
    /// to another selection.
    #[error("cannot copy the event at {position}: it does not follow the last one that was copied")]
    OutOfOrder {
        /// The position of the event.
        position: Position,
    },
    /// A row does not fit the type of its table.
    #[error("cannot copy a row of table {table:?}: {cause}")]
    Unreadable {
        /// The table.
        table: &'static str,
        /// The decoding error.
        cause: serde_json::Error,
    },
}

impl LocalCopy {
    /// A copy of no tables.
    #[must_use]
    pub fn new() -> Self {
        Self {
            tables: Vec::new(),
            shown: Detached::new(Schema::default()),
            progress: CopyProgress::NeedsSnapshot,
        }
    }

    /// Adds the table of `R`, and empties the copy.
    ///
    /// # Errors
    ///
    /// [`StoreError::DuplicateTable`] or [`StoreError::DuplicateIndex`] if two tables, or two
    /// indexes of a table, share a name.
    pub fn table<R: Record>(self) -> Result<Self, StoreError> {
        let (mut tables, mut schema) = (self.tables, Schema::default());
        (tables.iter()).for_each(|table| (table.register)(&mut schema));
        if !schema.has::<R>() {
            let (register, write) = (register::<R>, write::<R>);
            register(&mut schema);
            tables.push(CopiedTable { register, write });
        }
        schema.check_names()?;
        Ok(Self {
            tables,
            shown: Detached::new(schema),
            progress: CopyProgress::NeedsSnapshot,
        })
    }

    /// Applies the next event or page atomically. A paged snapshot replaces the rows only when its
    /// last page arrives. Pass every message in order, because the copy cannot detect a missing
    /// one.
    ///
    /// # Errors
    ///
    /// A [`CopyError`]. After an error, reconnect and resume from the copy's position.
    pub fn apply(&mut self, event: &JsonEvent) -> Result<(), CopyError> {
        let position = event.position();
        let write = |writes: &mut DetachedWrites<'_>| {
            (self.tables.iter()).try_for_each(|table| (table.write)(event, writes))
        };
        let mut paged = match std::mem::replace(&mut self.progress, CopyProgress::NeedsSnapshot) {
            _ if event.is_snapshot() => Some(self.shown.emptied()),
            CopyProgress::Paging(paged)
                if event.is_page() && paged.snapshot().revision() == position.revision() =>
            {
                Some(paged)
            }
            CopyProgress::Following
                if !event.is_page() && position.can_follow(self.shown.snapshot().position()) =>
            {
                None
            }
            _ => return Err(CopyError::OutOfOrder { position }),
        };
        (paged.as_mut().unwrap_or(&mut self.shown)).advance(position, write)?;
        self.progress = match paged {
            Some(paged) if event.has_more() => CopyProgress::Paging(paged),
            Some(paged) => {
                self.shown = paged;
                CopyProgress::Following
            }
            None => CopyProgress::Following,
        };
        Ok(())
    }

    /// The rows as of the last complete event. Clone the snapshot to keep it or to send it to
    /// another thread.
    #[must_use]
    pub fn snapshot(&self) -> &Snapshot {
        self.shown.snapshot()
    }

    /// Whether the copy holds a complete snapshot, and has applied every event since.
    #[must_use]
    pub fn is_following(&self) -> bool {
        matches!(self.progress, CopyProgress::Following)
    }

    /// Where to [resume](crate::Watcher::resume) on connecting. If the copy is not following,
    /// resuming there delivers a snapshot.
    #[must_use]
    pub fn position(&self) -> Position {
        match self.is_following() {
            true => self.snapshot().position(),
            false => Position::NOWHERE,
        }
    }
}

fn register<R: Record>(schema: &mut Schema) {
    schema.add::<R>(None);
}

fn write<R: Record>(event: &JsonEvent, writes: &mut DetachedWrites<'_>) -> Result<(), CopyError> {
    let table = R::TABLE;
    for change in event.rows::<R>() {
        let change = change.map_err(|cause| CopyError::Unreadable { table, cause })?;
        let row = change.new.map(|record| Versioned {
            created: change.created,
            modified: change.modified,
            record,
        });
        writes.write::<R>(change.key, row);
    }
    Ok(())
}

impl Default for LocalCopy {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for LocalCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalCopy")
            .field("position", &self.position())
            .finish_non_exhaustive()
    }
}
