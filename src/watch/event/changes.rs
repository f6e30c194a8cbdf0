//! The event that carries commits.

use std::sync::OnceLock;
use std::{fmt, iter, slice};

use smallvec::SmallVec;

use super::change::{AnyChange, Change};
use super::net::NetChanges;
use crate::store::{Position, Record, Revision, SelectionId};
use crate::watch::log::{Part, Parts, Segment, Shown, Slot, Slots};

/// The matching commits since a watcher's last event, whole and in order. There is at least one.
///
/// Changes are listed by revision, then by table name, then by key. The event is a view of the
/// shared log, so creating it copies nothing. While you hold the event, it keeps its log segments
/// alive, including the rows in them that it does not show.
///
/// ```
/// # #[cfg(feature = "fleet")] {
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
/// # }
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone)]
pub struct Changes {
    held: Held,
    selection: SelectionId,
}

#[derive(Clone)]
enum Held {
    /// The usual case for a watcher that keeps up. One part is much cheaper to build than a list.
    One(Part),
    Several(Parts),
}

impl Changes {
    #[inline]
    pub(in crate::watch) fn one(part: Part, selection: SelectionId) -> Self {
        let held = Held::One(part);
        Self { held, selection }
    }

    pub(in crate::watch) fn several(parts: Parts, selection: SelectionId) -> Self {
        let held = Held::Several(parts);
        Self { held, selection }
    }

    pub(in crate::watch) fn last_segment(&self) -> Option<&Segment> {
        Some(&self.parts().last()?.segment)
    }

    #[inline]
    pub(super) fn parts(&self) -> &[Part] {
        match &self.held {
            Held::One(part) => slice::from_ref(part),
            Held::Several(parts) => parts,
        }
    }

    /// The revision of the last commit.
    #[must_use]
    pub fn revision(&self) -> Revision {
        self.position().revision()
    }

    /// Where to [resume](crate::Watcher::resume) in order to hear what follows.
    #[must_use]
    pub fn position(&self) -> Position {
        let ends = self.parts().iter().filter_map(Part::last_position);
        ends.max_by_key(|end| end.revision())
            .map_or(Position::NOWHERE, |end| end.of(self.selection))
    }

    /// The changes to the table of `R`.
    #[inline]
    pub fn rows<R: Record>(&self) -> impl Iterator<Item = Change<'_, R>> {
        Rows::new(self.parts())
    }

    /// The changes to every table.
    pub fn iter(&self) -> impl Iterator<Item = AnyChange<'_>> {
        self.slots()
            .filter_map(|(part, slot)| any_change(part, slot))
    }

    /// The part and slot of each change, in listing order.
    pub(super) fn slots(&self) -> impl Iterator<Item = (&Part, usize)> {
        let table = |part: &Part| part.segment.id.table();
        let mut tables: SmallVec<[_; 2]> = (self.parts().chunk_by(|a, b| table(a) == table(b)))
            .map(|parts| slots(parts).peekable())
            .collect();
        iter::from_fn(move || {
            if let [only] = &mut *tables {
                return only.next();
            }
            let next = tables.iter_mut().filter_map(|table| {
                let &(part, slot) = table.peek()?;
                Some((part.segment.position(slot)?.revision(), table))
            });
            next.min_by_key(|(revision, _)| *revision)?.1.next()
        })
    }

    /// Reduces the commits to one net change for each row.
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

fn slots(parts: &[Part]) -> impl Iterator<Item = (&Part, usize)> {
    (parts.iter()).flat_map(|part| part.slots().map(move |slot| (part, slot)))
}

pub(super) fn any_changes(parts: &[Part]) -> impl Iterator<Item = AnyChange<'_>> {
    slots(parts).filter_map(|(part, slot)| any_change(part, slot))
}

pub(super) fn any_change(part: &Part, slot: usize) -> Option<AnyChange<'_>> {
    let (segment, sides) = (&*part.segment, part.shown.sides(slot));
    let (key, old, new) = segment.difference(slot)?;
    let shown = (key, old.filter(|_| sides.old), new.filter(|_| sides.new));
    Some(AnyChange::of(
        segment.position(slot)?.revision(),
        segment.table(),
        shown,
    ))
}

/// The changes to one table: the inner loop of every watcher.
pub(super) struct Rows<'a, R: Record> {
    parts: slice::Iter<'a, Part>,
    /// The slots of the part that is being read.
    slots: &'a [OnceLock<Slot<R>>],
    shown: Shown,
    left: u32,
}

impl<'a, R: Record> Rows<'a, R> {
    #[inline]
    pub(super) fn new(parts: &'a [Part]) -> Self {
        Self {
            parts: parts.iter(),
            slots: &[],
            shown: Shown::default(),
            left: 0,
        }
    }

    #[inline]
    pub(super) fn within(slots: &'a Slots<R>, shown: Shown) -> Self {
        Self {
            parts: [].iter(),
            slots: &slots.0,
            shown,
            left: shown.slots(),
        }
    }
}

impl<'a, R: Record> Iterator for Rows<'a, R> {
    type Item = Change<'a, R>;

    #[inline]
    fn next(&mut self) -> Option<Change<'a, R>> {
        while self.left == 0 {
            let part = self.parts.next()?;
            if let Some(slots) = part.segment.typed() {
                (self.slots, self.shown, self.left) = (slots, part.shown, part.shown.slots());
            }
        }
        let at = self.left.trailing_zeros() as usize;
        self.left &= self.left - 1;
        let (Slot { point, edit, .. }, sides) = (self.slots.get(at)?.get()?, self.shown.sides(at));
        let (old, new) = (edit.old.as_ref(), edit.new.as_ref());
        let shown = (
            &edit.key,
            old.filter(|_| sides.old),
            new.filter(|_| sides.new),
        );
        Some(Change::of(point.revision(), shown))
    }
}
