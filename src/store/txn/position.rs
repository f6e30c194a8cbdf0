//! Where a state stands in its history.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Revision;
use crate::store::StoreError;

/// Tells one commit from every other, in any history. All empty states share the default one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::store) struct Stamp(u64, u64);

impl Stamp {
    /// A writer counts on from one random stamp.
    pub(in crate::store) fn new(high: NonZeroU64, low: NonZeroU64) -> Self {
        Self(high.get(), low.get())
    }

    /// Whether one writer has made both.
    pub(in crate::store) fn is_of_same_writer(self, other: Self) -> bool {
        self.0 == other.0
    }

    pub(in crate::store) fn advance(&mut self) -> Self {
        self.1 = self.1.wrapping_add(1);
        *self
    }
}

/// One point in one history: a revision, and a stamp unique to the commit that made it.
///
/// A watcher [resumes](crate::Watcher::resume) from a position. It prints, parses and
/// serializes as a short string, so a client can keep it as an opaque token.
///
/// ```
/// use orchstate::{Position, State};
///
/// let position = State::new().snapshot().position();
/// assert_eq!(position.revision().get(), 0);
/// assert_eq!(position.to_string().parse::<Position>()?, position);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Position {
    pub(in crate::store) revision: Revision,
    pub(in crate::store) stamp: Stamp,
}

impl Position {
    /// A position of no history, from which a watcher starts with a snapshot.
    pub(crate) const NOWHERE: Self = Self::unknown(Revision::new(0));

    /// No commit has this stamp, since the first half of a random one is never 0.
    pub(crate) const fn unknown(revision: Revision) -> Self {
        let stamp = Stamp(0, u64::MAX);
        Self { revision, stamp }
    }

    /// Where the same writer gets to by committing every change set that it makes from here on.
    pub(crate) fn advanced_to(self, revision: Revision) -> Self {
        let Stamp(high, low) = self.stamp;
        let stamp = Stamp(
            high,
            low.wrapping_add(revision.get().wrapping_sub(self.revision.get())),
        );
        Self { revision, stamp }
    }

    /// The revision at this position.
    #[must_use]
    pub fn revision(self) -> Revision {
        self.revision
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stamp(high, low) = self.stamp;
        write!(f, "{}-{high:016x}{low:016x}", self.revision)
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
            let (revision, stamp) = text.split_once('-').filter(|(_, s)| s.len() == 32)?;
            let stamp = u128::from_str_radix(stamp, 16).ok()?;
            Some(Self {
                revision: revision.parse().ok()?,
                stamp: Stamp((stamp >> 64) as u64, stamp as u64),
            })
        };
        parse().ok_or_else(|| StoreError::InvalidPosition { text: text.into() })
    }
}

impl Serialize for Position {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Position {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}
