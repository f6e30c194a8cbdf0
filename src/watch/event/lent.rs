//! The changes that a typed watcher lends.

use std::fmt;

use super::change::Change;
use super::changes::Rows;
use super::kinds::{Event, EventRows};
use crate::store::{Position, Record, Revision, SelectionId};
use crate::watch::log::{Shown, Slots};

/// One event of a [`TypedWatcher`](crate::TypedWatcher), borrowed until its next read. Iterating
/// gives each [`Change`] in order, and a snapshot's rows all come as added.
pub struct LentChanges<'a, R: Record>(pub(in crate::watch) Lent<'a, R>);

pub(in crate::watch) enum Lent<'a, R: Record> {
    /// Changes in the segment that the watcher holds.
    Held(&'a Slots<R>, Shown, SelectionId),
    Event(&'a Event),
}

impl<'a, R: Record> LentChanges<'a, R> {
    /// Whether this replaces all earlier events.
    #[must_use]
    pub fn is_snapshot(&self) -> bool {
        matches!(self.0, Lent::Event(Event::Snapshot(_)))
    }

    /// The revision that the event brings its reader to.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.position().revision()
    }

    /// Where to [resume](crate::Watcher::resume) in order to hear what follows.
    #[must_use]
    pub fn position(&self) -> Position {
        match self.0 {
            Lent::Held(slots, shown, selection) => {
                let last = shown.last_slot().and_then(|slot| slots.get(slot));
                last.map_or(Position::NOWHERE, |slot| {
                    slot.point.position().of(selection)
                })
            }
            Lent::Event(event) => event.position(),
        }
    }

    /// The changes, in order.
    #[inline]
    #[must_use]
    pub fn iter(&self) -> EventRows<'a, R> {
        match self.0 {
            Lent::Held(slots, shown, _) => EventRows::changed(Rows::within(slots, shown)),
            Lent::Event(event) => EventRows::of(event),
        }
    }
}

impl<'a, R: Record> IntoIterator for LentChanges<'a, R> {
    type Item = Change<'a, R>;
    type IntoIter = EventRows<'a, R>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, R: Record> IntoIterator for &LentChanges<'a, R> {
    type Item = Change<'a, R>;
    type IntoIter = EventRows<'a, R>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<R: Record> fmt::Debug for LentChanges<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = fmt::from_fn(|f| f.debug_list().entries(self).finish());
        f.debug_struct("LentChanges")
            .field("is_snapshot", &self.is_snapshot())
            .field("revision", &self.revision().get())
            .field("rows", &rows)
            .finish()
    }
}
