//! The event that starts a watcher, or starts it again.

use std::fmt;

use super::selection::Selection;
use super::{AnyChange, AnyKey, AnyRow};
use crate::store::{DynRows, Position, Record, Revision, Row, Snapshot, TableView};

/// All the rows that a watcher selects, at one revision: replace what you hold with these.
///
/// Rows are listed by table name, then by key. It holds a [`Snapshot`], so drop it once it is read.
///
/// ```
/// use orchstate::{Event, Machine, MachineSpec, State};
///
/// let state = State::new();
/// let mut watcher = state.watch_all();
/// state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
///
/// // It is taken when it is read, not when the watcher is made.
/// let Event::Snapshot(baseline) = watcher.recv()? else { unreachable!() };
/// assert_eq!(baseline.rows::<Machine>().count(), 1);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone)]
pub struct Baseline(Box<Selected>);

pub(super) type Added<'a, R> =
    Box<dyn Iterator<Item = (&'a <R as Record>::Key, &'a Row<R>)> + Send + 'a>;

/// Boxed, because an [`Event`](super::Event) of two words is much cheaper to hand over.
#[derive(Clone)]
struct Selected {
    snapshot: Snapshot,
    selection: Selection,
}

/// Keeps the rest of an event's drop small enough to inline.
impl Drop for Selected {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {}
}

impl Baseline {
    pub(super) fn new(snapshot: Snapshot, selection: Selection) -> Self {
        Self(Box::new(Selected {
            snapshot,
            selection,
        }))
    }

    /// The revision that it shows.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.0.snapshot.revision()
    }

    /// Where to [resume](crate::Watcher::resume) in order to hear what follows.
    #[must_use]
    pub fn position(&self) -> Position {
        self.0.snapshot.position()
    }

    /// The whole state at that revision, selected or not.
    #[must_use]
    pub fn snapshot(&self) -> &Snapshot {
        &self.0.snapshot
    }

    /// The selected rows of the table of `R`.
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = &Row<R>> {
        self.added::<R>().map(|(_, row)| row)
    }

    /// The selected rows of every table, each as added by the revision that last changed it.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        self.0
            .snapshot
            .tables()
            .flat_map(|table| self.selected(table))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn added<R: Record>(&self) -> Added<'_, R> {
        let table = self
            .0
            .snapshot
            .tables()
            .find(|table| table.name() == R::TABLE);
        let changes = table.map(|table| self.selected(table));
        Box::new(
            changes
                .into_iter()
                .flatten()
                .filter_map(|change| change.key.0.typed().zip(change.new?.0.typed())),
        )
    }

    fn selected<'a>(&'a self, table: TableView<'a>) -> impl Iterator<Item = AnyChange<'a>> {
        let rows: DynRows<'a> = match self.0.selection.filter() {
            _ if !self.0.selection.includes(table.id, table.is_private()) => {
                Box::new(std::iter::empty())
            }
            Some(filter) => filter.rows(&self.0.snapshot),
            None => table.rows(),
        };
        rows.map(move |(key, row)| AnyChange {
            revision: row.modified(),
            table: table.name(),
            key: AnyKey(key),
            old: None,
            new: Some(AnyRow(row)),
        })
    }
}

impl fmt::Debug for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Baseline")
            .field("revision", &self.revision().get())
            .field(
                "rows",
                &fmt::from_fn(|f| f.debug_list().entries(self.iter()).finish()),
            )
            .finish()
    }
}
