//! The kinds of event in a relation, and the sequence that puts all such events in order.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::store::View;

/// A position in the single sequence of all arrivals, writes and departures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::fleet) struct Sequence(u64);

impl Sequence {
    const COUNTER: &str = "relation_events";

    /// Before every event.
    pub(in crate::fleet) const START: Self = Self(0);

    /// After every event. A member whose relation is ending treats all remote units as leaving at
    /// this position.
    pub(in crate::fleet) const END: Self = Self(u64::MAX);

    pub(in crate::fleet) fn latest(view: &View) -> Self {
        Self(view.issued(Self::COUNTER))
    }

    pub(in crate::fleet) fn issue(tx: &mut Cascade<'_, '_>) -> Result<Self, Error> {
        tx.issue(Self::COUNTER).map(|issued| Self(issued).next())
    }

    pub(in crate::fleet::relation) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub(in crate::fleet::relation) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// What a unit can be told of a remote unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum UnitEvent {
    Departure,
    Arrival,
    Change,
}
