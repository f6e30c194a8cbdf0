//! What a watcher yields, and its serialized form.

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::{AnyChange, Baseline, Change, Changes};
use crate::store::{Position, Record, Revision};

/// What a [`Watcher`](crate::Watcher) yields.
///
/// To mirror a selection, clear the mirror on a `Snapshot`; then, for either kind, store each
/// change's `new` row or remove its key.
///
/// ```
/// use std::collections::BTreeMap;
/// use orchstate::{Machine, MachineSpec, State};
///
/// let state = State::new();
/// let mut watcher = state.watch_all();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
///
/// let mut mirror = BTreeMap::new();
/// while let Some(event) = watcher.try_recv()? {
///     if event.is_snapshot() {
///         mirror.clear();
///     }
///     for change in event.rows::<Machine>() {
///         match change.new {
///             Some(machine) => mirror.insert(change.key.clone(), machine.clone()),
///             None => mirror.remove(change.key),
///         };
///     }
/// }
/// assert!(mirror.contains_key(&id));
/// # Ok::<(), orchstate::Error>(())
/// ```
///
/// It serializes as `kind` (`"snapshot"` or `"changes"`), `revision`, `position` and `rows`, a list
/// of [`AnyChange`].
#[derive(Clone, Debug)]
pub enum Event {
    /// Replace what you hold with this. It comes first, and again after a watcher has fallen off
    /// the log or the state was restored.
    Snapshot(Baseline),
    /// The commits since the last event.
    Changes(Changes),
}

impl Event {
    /// Whether this replaces all earlier events.
    #[must_use]
    pub fn is_snapshot(&self) -> bool {
        matches!(self, Self::Snapshot(_))
    }

    /// The revision that the event brings its reader to.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.position().revision()
    }

    /// Where to [resume](crate::Watcher::resume) in order to hear what follows.
    #[must_use]
    pub fn position(&self) -> Position {
        match self {
            Self::Snapshot(baseline) => baseline.position(),
            Self::Changes(changes) => changes.position(),
        }
    }

    /// The changes to the table of `R`. A snapshot's rows all come as added.
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = Change<'_, R>> {
        match self {
            Self::Snapshot(baseline) => Either::Snapshot(baseline.added()),
            Self::Changes(changes) => Either::Changes(changes.rows()),
        }
    }

    /// The changes to every table. A snapshot's rows all come as added.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        match self {
            Self::Snapshot(baseline) => Either::Snapshot(baseline.iter()),
            Self::Changes(changes) => Either::Changes(changes.iter()),
        }
    }
}

enum Either<S, C> {
    Snapshot(S),
    Changes(C),
}

impl<S: Iterator, C: Iterator<Item = S::Item>> Iterator for Either<S, C> {
    type Item = S::Item;

    #[inline]
    fn next(&mut self) -> Option<S::Item> {
        match self {
            Self::Snapshot(rows) => rows.next(),
            Self::Changes(rows) => rows.next(),
        }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Snapshot(baseline) => baseline.serialize(serializer),
            Self::Changes(changes) => changes.serialize(serializer),
        }
    }
}

/// Serializes as its [`Event`] does.
impl Serialize for Baseline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_event(serializer, "snapshot", self.position(), self.iter())
    }
}

/// Serializes as its [`Event`] does.
impl Serialize for Changes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_event(serializer, "changes", self.position(), self.iter())
    }
}

fn serialize_event<'a, S: Serializer>(
    serializer: S,
    kind: &str,
    position: Position,
    rows: impl Iterator<Item = AnyChange<'a>>,
) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_struct("Event", 4)?;
    fields.serialize_field("kind", kind)?;
    fields.serialize_field("revision", &position.revision())?;
    fields.serialize_field("position", &position)?;
    // Collected, since some formats must know a list's length first.
    fields.serialize_field("rows", &rows.collect::<Vec<_>>())?;
    fields.end()
}
