//! What a watcher yields, and its serialized form.

use std::fmt;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::baseline::Baseline;
use super::change::{AnyChange, Change};
use super::changes::{Changes, Rows};
use crate::store::{DynRows, Position, Record, Revision};

/// What a [`Watcher`](crate::Watcher) yields.
///
/// To mirror a selection, clear the mirror on a `Snapshot`; then, for either kind, store each
/// change's `new` row or remove its key.
///
/// ```
/// # #[cfg(feature = "fleet")] {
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
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
///
/// An event serializes as `kind` (`"snapshot"` or `"changes"`), `revision`, `position` and `rows`,
/// a list of [`AnyChange`]. A [`JsonEvent`](crate::watch::JsonEvent) reads that back.
#[derive(Clone, Debug)]
pub enum Event {
    /// Replace what you hold with this snapshot. It is the first event, and comes again after the
    /// watcher falls off the log or the state is restored.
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
    #[inline]
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = Change<'_, R>> {
        EventRows::of(self)
    }

    /// The changes to every table. A snapshot's rows all come as added.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        let (added, changed) = match self {
            Self::Snapshot(baseline) => (Some(baseline.iter()), None),
            Self::Changes(changes) => (None, Some(changes.iter())),
        };
        added
            .into_iter()
            .flatten()
            .chain(changed.into_iter().flatten())
    }
}

/// The iterator of [`LentChanges`](crate::watch::LentChanges).
pub struct EventRows<'a, R: Record> {
    /// At most one of `changed` and `added` has rows.
    changed: Rows<'a, R>,
    added: Option<DynRows<'a>>,
}

impl<'a, R: Record> EventRows<'a, R> {
    #[inline]
    pub(super) fn of(event: &'a Event) -> Self {
        let (parts, added) = match event {
            Event::Snapshot(baseline) => (&[][..], baseline.selected::<R>()),
            Event::Changes(changes) => (changes.parts(), None),
        };
        let changed = Rows::new(parts);
        Self { changed, added }
    }

    #[inline]
    pub(super) fn changed(changed: Rows<'a, R>) -> Self {
        Self {
            changed,
            added: None,
        }
    }
}

impl<R: Record> fmt::Debug for EventRows<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventRows").finish_non_exhaustive()
    }
}

impl<'a, R: Record> Iterator for EventRows<'a, R> {
    type Item = Change<'a, R>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.changed.next().or_else(|| {
            let (key, row) = self.added.as_mut()?.next()?;
            Some(Change::of(
                row.modified(),
                (key.typed()?, None, Some(row.typed()?)),
            ))
        })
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
        serialize_event(serializer, "snapshot", self.position(), None, self.iter())
    }
}

/// Serializes as its [`Event`] does.
impl Serialize for Changes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_event(serializer, "changes", self.position(), None, self.iter())
    }
}

/// `more` is `Some` only for a page.
pub(super) fn serialize_event<'a, S: Serializer>(
    serializer: S,
    kind: &str,
    position: Position,
    more: Option<bool>,
    rows: impl Iterator<Item = AnyChange<'a>>,
) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_struct("Event", 4 + usize::from(more.is_some()))?;
    fields.serialize_field("kind", kind)?;
    fields.serialize_field("revision", &position.revision())?;
    fields.serialize_field("position", &position)?;
    if let Some(more) = more {
        fields.serialize_field("more", &more)?;
    }
    // Collected, since some formats must know a list's length first.
    fields.serialize_field("rows", &rows.collect::<Vec<_>>())?;
    fields.end()
}
