//! A client's own copy of the rows that it is sent.

use std::fmt;

use super::json::JsonEvent;
use crate::store::{
    Detached, DetachedWrites, Position, Record, Schema, Snapshot, StoreError, Versioned,
};

/// The rows that a client has been sent, to be queried like the state itself: with the tables' own types and
/// indexes, and with each row's own revisions. It ignores the tables that it was not given.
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
    stage: Stage,
}

struct CopiedTable {
    register: fn(&mut Schema),
    write: fn(&JsonEvent, &mut DetachedWrites<'_>) -> Result<(), CopyError>,
}

enum Stage {
    NeedsSnapshot,
    /// The pages of a snapshot so far. They are shown once the last has come.
    Paging(Detached),
    Following,
}

/// Why a [`LocalCopy`] refused an event. It keeps the rows that it had, and then needs a snapshot, to which its
/// [position](LocalCopy::position) leads.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CopyError {
    /// Changes came without a whole snapshot before them, or a later page without the first. Or they are no newer
    /// than the copy, or are of another selection.
    #[error("cannot copy the event at {position}: it does not follow the last one that was copied")]
    OutOfOrder {
        /// That of the event.
        position: Position,
    },
    /// A row does not fit the type of its table.
    #[error("cannot copy a row of table {table:?}: {cause}")]
    Unreadable {
        /// The table.
        table: &'static str,
        /// What does not fit.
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
            stage: Stage::NeedsSnapshot,
        }
    }

    /// An empty copy that has the table of `R` as well.
    ///
    /// # Errors
    ///
    /// [`StoreError::DuplicateTable`] or [`StoreError::DuplicateIndex`] if two have one name.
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
            stage: Stage::NeedsSnapshot,
        })
    }

    /// Takes in the next event or page, whole or not at all. A snapshot that comes in pages replaces the rows
    /// only with its last page. Give it every message in order, since it cannot tell that one was left out.
    ///
    /// # Errors
    ///
    /// A [`CopyError`]. Connect again then, with the copy's position.
    pub fn apply(&mut self, event: &JsonEvent) -> Result<(), CopyError> {
        let position = event.position();
        let write = |writes: &mut DetachedWrites<'_>| {
            (self.tables.iter()).try_for_each(|table| (table.write)(event, writes))
        };
        let mut paged = match std::mem::replace(&mut self.stage, Stage::NeedsSnapshot) {
            _ if event.is_snapshot() => Some(self.shown.emptied()),
            Stage::Paging(paged)
                if event.is_page() && paged.snapshot().revision() == position.revision() =>
            {
                Some(paged)
            }
            Stage::Following
                if !event.is_page() && position.can_follow(self.shown.snapshot().position()) =>
            {
                None
            }
            _ => return Err(CopyError::OutOfOrder { position }),
        };
        (paged.as_mut().unwrap_or(&mut self.shown)).advance(position, write)?;
        self.stage = match paged {
            Some(paged) if event.has_more() => Stage::Paging(paged),
            Some(paged) => {
                self.shown = paged;
                Stage::Following
            }
            None => Stage::Following,
        };
        Ok(())
    }

    /// The rows as of the last whole event. Clone it to keep them or to hand them to another thread.
    #[must_use]
    pub fn snapshot(&self) -> &Snapshot {
        self.shown.snapshot()
    }

    /// Whether it has a whole snapshot, and every event that it was given since.
    #[must_use]
    pub fn is_following(&self) -> bool {
        matches!(self.stage, Stage::Following)
    }

    /// Where to [resume](crate::Watcher::resume) on connecting. Unless the copy is following, that leads to a snapshot.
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
