//! The event that starts a watcher, or starts it again.

use std::fmt;

use super::change::AnyChange;
use crate::store::{DynRows, Position, Record, Revision, Row, Snapshot};
use crate::watch::route::Selection;

/// All the rows that a watcher selects, at one revision: replace what you hold with these.
///
/// Rows are listed by table name, then by key. A baseline holds a [`Snapshot`], so drop it after
/// reading.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::{Event, Machine, MachineSpec, State};
///
/// let state = State::new();
/// let mut watcher = state.watch_all();
/// state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
///
/// // It is taken when it is read, not when the watcher is made.
/// let Event::Snapshot(baseline) = watcher.recv()? else { unreachable!() };
/// assert_eq!(baseline.rows::<Machine>().count(), 1);
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone)]
pub struct Baseline {
    snapshot: Snapshot,
    /// Boxed, so that every event is small.
    pub(super) selection: Box<Selection>,
}

impl Baseline {
    pub(in crate::watch) fn new(snapshot: Snapshot, selection: Selection) -> Self {
        let selection = Box::new(selection);
        Self {
            snapshot,
            selection,
        }
    }

    /// The revision of the snapshot.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.snapshot.revision()
    }

    /// Where to [resume](crate::Watcher::resume) in order to hear what follows.
    #[must_use]
    pub fn position(&self) -> Position {
        self.snapshot.position().of(self.selection.id)
    }

    /// The whole state at that revision, selected or not.
    #[must_use]
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The selected rows of the table of `R`.
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = &Row<R>> {
        (self.selected::<R>().into_iter().flatten()).filter_map(|(_, row)| row.typed())
    }

    /// The selected rows of every table, each as added by the revision that last changed it.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        self.selection.iter().flat_map(|selector| {
            let (table, rows) = (selector.name(), selector.rows(&self.snapshot));
            rows.map(move |(key, row)| AnyChange::of(row.modified(), table, (key, None, Some(row))))
        })
    }

    pub(super) fn selected<R: Record>(&self) -> Option<DynRows<'_>> {
        let selector = self
            .selection
            .iter()
            .find(|selector| selector.name() == R::TABLE);
        Some(selector?.rows(&self.snapshot))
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
