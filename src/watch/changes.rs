//! The event that carries commits.

use std::sync::Arc;
use std::{fmt, slice};

use super::delivery::Delivery;
use super::log::Commits;
use super::selection::{Filter, Selection};
use super::{AnyChange, AnyKey, AnyRow, Change, NetChanges};
use crate::store::{AnyBatch, Commit, DynRow, Edit, Position, Record, Revision, TableId};

/// The matching commits since a watcher's last event, whole and in order. There is at least one.
///
/// Changes are listed by revision, then by table name, then by key. This is a view of the shared
/// log, so making it copies nothing, and holding it keeps at most one log's worth of rows alive.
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
        let last = self.0.last_commit();
        last.map(|commit| commit.position).unwrap_or_default()
    }

    /// The changes to the table of `R`.
    #[inline]
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = Change<'_, R>> {
        let (selection, first, later) = self.0.parts();
        let mut rows = Rows {
            later,
            selection,
            edits: [].iter(),
            revision: Revision::default(),
        };
        if let Some(commit) = first {
            rows.open(commit);
        }
        rows
    }

    /// The changes to every table.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        let (selection, first, later) = self.0.parts();
        (first.into_iter().chain(later)).flat_map(|commit| shown(commit, selection))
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

/// What a selection shows of one commit.
pub(super) fn shown<'a>(
    commit: &'a Commit,
    selection: &'a Selection,
) -> impl Iterator<Item = AnyChange<'a>> {
    let filter = selection.filter();
    let revision = commit.position.revision();
    let included = |(table, batch): &&(TableId, Arc<dyn AnyBatch>)| {
        selection.includes(*table, batch.is_private())
    };
    commit
        .batches
        .iter()
        .filter(included)
        .flat_map(move |(_, batch)| {
            let candidates = filter.map_or(0..batch.len(), |filter| filter.candidates(&**batch));
            candidates.filter_map(move |at| {
                let (key, old, new) = batch.edit(at)?;
                let (old, new) = sides(filter, old, new, |row| row)?;
                Some(AnyChange {
                    revision,
                    table: batch.table(),
                    key: AnyKey(key),
                    old: old.map(AnyRow),
                    new: new.map(AnyRow),
                })
            })
        })
}

/// An edit's old and new row as far as `filter` shows them, unless it shows neither.
#[inline]
fn sides<'a, T: ?Sized>(
    filter: Option<&dyn Filter>,
    old: Option<&'a T>,
    new: Option<&'a T>,
    erase: impl Fn(&'a T) -> &'a dyn DynRow,
) -> Option<(Option<&'a T>, Option<&'a T>)> {
    let Some(filter) = filter else {
        return Some((old, new));
    };
    let (shows_old, shows_new) = filter.shows(old.map(&erase), new.map(&erase));
    let (old, new) = (old.filter(|_| shows_old), new.filter(|_| shows_new));
    (old.is_some() || new.is_some()).then_some((old, new))
}

/// The typed twin of [`shown`], written out because it is the inner loop of every watcher.
struct Rows<'a, R: Record> {
    later: Commits<'a>,
    selection: &'a Selection,
    /// What is left of the current commit.
    edits: slice::Iter<'a, Edit<R::Key, R>>,
    revision: Revision,
}

impl<'a, R: Record> Rows<'a, R> {
    #[inline(always)]
    fn open(&mut self, commit: &'a Commit) {
        self.revision = commit.position.revision();
        for (table, batch) in &commit.batches {
            if self.selection.includes(*table, R::PRIVATE)
                && let Some(mut edits) = batch.typed::<R>()
            {
                if let Some(filter) = self.selection.filter() {
                    edits = edits.get(filter.candidates(&**batch)).unwrap_or_default();
                }
                self.edits = edits.iter();
                return;
            }
        }
    }
}

impl<'a, R: Record> Iterator for Rows<'a, R> {
    type Item = Change<'a, R>;

    #[inline]
    fn next(&mut self) -> Option<Change<'a, R>> {
        loop {
            let Some(Edit { key, old, new }) = self.edits.next() else {
                let commit = self.later.next()?;
                self.open(commit);
                continue;
            };
            let filter = self.selection.filter();
            if let Some((old, new)) = sides(filter, old.as_ref(), new.as_ref(), |row| row) {
                let revision = self.revision;
                return Some(Change {
                    revision,
                    key,
                    old,
                    new,
                });
            }
        }
    }
}
