//! Fairness among the hooks of a busy unit.
//!
//! Hooks normally run in the order of the manual's table. A busy unit also goes round all its
//! relations in turn, so that no hook waits forever.

use serde::{Deserialize, Serialize};

use crate::fleet::RelationId;
use crate::fleet::relation::{Sequence, UnitEvent};

/// How many hooks in a row may be chosen by priority before one is chosen by the round.
pub(super) const MAX_STREAK: u8 = 16;

/// The lines of the table of hooks that take part in a round, in the table's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum RoundStep {
    Departed,
    Broken,
    Charm,
    Joined,
    ApplicationChanged,
    Changed,
}

impl RoundStep {
    /// The event of a remote unit that this step delivers, if any.
    pub(super) fn event(self) -> Option<UnitEvent> {
        match self {
            Self::Departed => Some(UnitEvent::Departure),
            Self::Joined => Some(UnitEvent::Arrival),
            Self::Changed => Some(UnitEvent::Change),
            Self::Broken | Self::Charm | Self::ApplicationChanged => None,
        }
    }
}

/// A position in a round. A round has one position for each step and relation, and in the `Changed`
/// step one for each remote unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct RoundPosition {
    pub(super) step: RoundStep,
    /// Whether the relation is a peer relation, and its id.
    pub(super) relation: (bool, RelationId),
    pub(super) unit: u64,
}

/// A unit's fairness counters. They are reset whenever the unit has nothing to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Turns {
    /// How many hooks have been chosen ahead of the round.
    pub(super) ahead: u8,
    /// How many hooks the unit has run for notices since another hook last went ahead of them.
    #[serde(default, skip_serializing_if = "crate::rows::is_default")]
    pub(super) notices: u8,
    /// The last position that was served, and when its round began. Units that arrive later wait
    /// for the next round, or this round might never end.
    pub(super) round: Option<(RoundPosition, Sequence)>,
}

impl Turns {
    /// Whether the round now takes priority. From then on it does so for every second hook.
    pub(super) fn is_overdue(self) -> bool {
        self.ahead >= MAX_STREAK
    }

    /// Whether the oldest notice goes first now, so that a stream of other notices cannot starve
    /// it.
    pub(super) fn is_oldest_notice_next(self) -> bool {
        self.notices == MAX_STREAK
    }

    /// Whether any other hook that is due goes before the notices now.
    pub(super) fn must_notices_yield(self) -> bool {
        self.notices > MAX_STREAK
    }
}
