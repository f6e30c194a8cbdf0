//! Where a state stands in its history.

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::str::FromStr;

use arrayvec::ArrayString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Revision;
use crate::store::StoreError;

/// Identifies one commit uniquely, across all histories. Every empty state has the default stamp.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::store) struct Stamp(u64, u64);

impl Stamp {
    /// Creates a writer's random first stamp. Its later stamps count up from this one.
    pub(in crate::store) fn new(high: NonZeroU64, low: NonZeroU64) -> Self {
        Self(high.get(), low.get())
    }

    /// Whether the same writer made both stamps.
    pub(in crate::store) fn is_of_same_writer(self, other: Self) -> bool {
        self.0 == other.0
    }

    pub(in crate::store) fn advance(&mut self) -> Self {
        self.1 = self.1.wrapping_add(1);
        *self
    }
}

/// A hash that identifies a watcher's selection. The default stands for the whole state.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SelectionId(u64);

impl SelectionId {
    pub(crate) fn new(hash: u64) -> Self {
        Self(hash.max(1))
    }
}

/// A [`Position`] without a selection, as the logs store it.
#[derive(Clone, Copy)]
pub(crate) struct Point(Revision, Stamp);

impl Point {
    #[inline]
    pub(crate) fn revision(self) -> Revision {
        self.0
    }

    pub(crate) fn position(self) -> Position {
        Position::new(self.0, self.1)
    }
}

/// One point in one history: a revision, and a stamp unique to the commit that made it.
///
/// A watcher [resumes](crate::Watcher::resume) from a position. It prints, parses and
/// serializes as a short string, so a client can keep it as an opaque token.
///
/// The position of a watcher or an event also records its selection. A watcher with another
/// selection that resumes from such a position starts with a snapshot. The position of a
/// [`Snapshot`](crate::Snapshot) is valid for any selection. Equality ignores selections.
///
/// ```
/// use orchstate::{Position, State};
///
/// let position = State::new().snapshot().position();
/// assert_eq!(position.revision().get(), 0);
/// assert_eq!(position.to_string().parse::<Position>()?, position);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Copy, Default, Eq)]
pub struct Position {
    pub(in crate::store) revision: Revision,
    pub(in crate::store) stamp: Stamp,
    selection: SelectionId,
}

impl Position {
    pub(in crate::store) const fn new(revision: Revision, stamp: Stamp) -> Self {
        let selection = SelectionId(0);
        Self {
            revision,
            stamp,
            selection,
        }
    }

    pub(crate) fn point(self) -> Point {
        Point(self.revision, self.stamp)
    }

    /// The same point, as reached by a watcher of one selection.
    pub(crate) fn of(self, selection: SelectionId) -> Self {
        Self { selection, ..self }
    }

    /// Whether a client that is at this position holds all the rows of a selection.
    pub(crate) fn serves(self, selection: SelectionId) -> bool {
        [SelectionId::default(), selection].contains(&self.selection)
    }

    /// Whether an event at this position can come after one at `earlier`, from a watcher of the
    /// same selection.
    #[cfg(feature = "json")]
    pub(crate) fn can_follow(self, earlier: Self) -> bool {
        self.revision > earlier.revision && earlier.serves(self.selection)
    }

    /// Formats the position as `REVISION-STAMP`, followed by `-SELECTION` if it has a selection.
    pub(crate) fn text(self) -> ArrayString<70> {
        let (mut text, Stamp(high, low)) = (ArrayString::new(), self.stamp);
        let _it_has_room = write!(text, "{}-{high:016x}{low:016x}", self.revision);
        if self.selection != SelectionId::default() {
            let _it_has_room = write!(text, "-{:016x}", self.selection.0);
        }
        text
    }

    /// A position of no history, from which a watcher starts with a snapshot.
    pub(crate) const NOWHERE: Self = Self::unknown(Revision::new(0));

    /// A position at `revision` that belongs to no history. No commit has its stamp, because the
    /// first half of a real stamp is never 0.
    pub(crate) const fn unknown(revision: Revision) -> Self {
        Self::new(revision, Stamp(0, u64::MAX))
    }

    /// The position that the same writer reaches at `revision`, if every change set that it makes
    /// from here on is committed.
    pub(crate) fn advanced_to(self, revision: Revision) -> Self {
        let Stamp(high, low) = self.stamp;
        let stamp = Stamp(
            high,
            low.wrapping_add(revision.get().wrapping_sub(self.revision.get())),
        );
        Self::new(revision, stamp)
    }

    /// The revision at this position.
    #[must_use]
    pub fn revision(self) -> Revision {
        self.revision
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        (self.revision, self.stamp) == (other.revision, other.stamp)
    }
}

impl Hash for Position {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.revision, self.stamp).hash(hasher);
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Position({self})")
    }
}

impl FromStr for Position {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        let parse = || {
            let (revision, rest) = text.split_once('-')?;
            let (stamp, selection) = rest.split_once('-').unwrap_or((rest, "0000000000000000"));
            let hex = |text: &str, digits| {
                u128::from_str_radix(text, 16)
                    .ok()
                    .filter(|_| text.len() == digits)
            };
            let stamp = hex(stamp, 32)?;
            Some(Self {
                revision: revision.parse().ok()?,
                stamp: Stamp((stamp >> 64) as u64, stamp as u64),
                selection: SelectionId(hex(selection, 16)? as u64),
            })
        };
        parse().ok_or_else(|| StoreError::InvalidPosition {
            text: text.chars().take(128).collect(),
        })
    }
}

impl Serialize for Position {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text())
    }
}

impl<'de> Deserialize<'de> for Position {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}
