//! The event that carries commits.

use std::fmt;

use super::delivery::Delivery;
use super::rows::Rows;
use super::selection::Selection;
use super::{AnyChange, AnyKey, AnyRow, Change, NetChanges};
use crate::store::{Batch, Position, Record, Revision};

/// The matching commits since a watcher's last event, whole and in order. There is at least one.
///
/// Changes are listed by revision, then by table name, then by key. This is a view of the shared
/// log, so making it copies nothing. Holding it keeps the segments of the log that its commits
/// lie in alive, with the rows that it does not show.
///
/// ```
/// use orchstate::{ChangeKind, Event, Machine, MachineSpec, Nonce, State};
///
/// let state = State::new();
/// let mut watcher = state.watch_all();
/// watcher.recv()?;
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// state.transact(|tx| tx.set_provisioned(&id, "i-0a1b", &Nonce::random()))?;
///
/// let Event::Changes(changes) = watcher.recv()? else { unreachable!() };
/// let kinds: Vec<_> = changes.rows::<Machine>().map(|change| change.kind()).collect();
/// assert_eq!(kinds, [ChangeKind::Added, ChangeKind::Updated]);
/// assert_eq!(changes.net().rows::<Machine>().count(), 1);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone)]
pub struct Changes(pub(super) Delivery);

impl Changes {
    /// The revision of the last commit.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.position().revision()
    }

    /// Where to [resume](crate::Watcher::resume) in order to hear what follows.
    #[must_use]
    pub fn position(&self) -> Position {
        self.0.contents().position
    }

    /// The changes to the table of `R`.
    #[inline(always)]
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = Change<'_, R>> {
        Rows::new(self.0.contents())
    }

    /// The changes to every table.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        let contents = self.0.contents();
        let batches = contents.window.commits().flat_map(|commit| &commit.batches);
        batches.flat_map(|batch| shown(batch, &contents.selection))
    }

    /// What the commits add up to, as one change for each row.
    #[must_use]
    pub fn net(&self) -> NetChanges<'_> {
        NetChanges::new(self.iter().collect())
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes")
            .field("revision", &self.revision().get())
            .field(
                "rows",
                &fmt::from_fn(|f| f.debug_list().entries(self.iter()).finish()),
            )
            .finish()
    }
}

/// What a selection shows of one batch.
pub(super) fn shown<'a>(
    batch: &'a Batch,
    selection: &'a Selection,
) -> impl Iterator<Item = AnyChange<'a>> {
    let (run, picked) = selection.candidates(batch).unwrap_or_default();
    run.chain(picked.iter().copied()).filter_map(|slot| {
        let (revision, key, old, new) = batch.page.edit(slot)?;
        let (old, new) = selection.sides(old, new, |row| row)?;
        Some(AnyChange {
            revision,
            table: batch.page.table(),
            key: AnyKey(key),
            old: old.map(AnyRow),
            new: new.map(AnyRow),
        })
    })
}
