//! How a busy unit takes turns among all that it has due, so that nothing waits for good.

use serde::{Deserialize, Serialize};

use crate::fleet::RelationId;
use crate::fleet::relation::{Sequence, UnitEvent};

/// How many hooks in a row may go by the table before one goes by turn.
pub(super) const MAX_STREAK: u8 = 16;

/// The lines of the table that take turns, in its order.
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
    /// What it tells of a remote unit.
    pub(super) fn event(self) -> Option<UnitEvent> {
        match self {
            Self::Departed => Some(UnitEvent::Departure),
            Self::Joined => Some(UnitEvent::Arrival),
            Self::Changed => Some(UnitEvent::Change),
            Self::Broken | Self::Charm | Self::ApplicationChanged => None,
        }
    }
}

/// A place in a round, which has one for each step and relation, and for each unit's changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct RoundPosition {
    pub(super) step: RoundStep,
    /// Whether the relation is among peers, and its id.
    pub(super) relation: (bool, RelationId),
    pub(super) unit: u64,
}

/// It is forgotten whenever the unit has nothing to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Turns {
    /// How many hooks have gone ahead of the round.
    pub(super) ahead: u8,
    /// How many hooks it has run for notices, since its other hooks were last let past those.
    #[serde(default, skip_serializing_if = "crate::rows::is_default")]
    pub(super) notices: u8,
    /// The last turn taken, and when its round began. Those who arrive later wait for the next
    /// round, or this one might never end.
    pub(super) round: Option<(RoundPosition, Sequence)>,
}

impl Turns {
    /// Whether the round goes first now. It then does so every other time.
    pub(super) fn is_overdue(self) -> bool {
        self.ahead >= MAX_STREAK
    }

    /// Whether the notice that has waited longest goes first now, so that a stream of others cannot starve it.
    pub(super) fn is_oldest_notice_next(self) -> bool {
        self.notices == MAX_STREAK
    }

    /// Whether any other hook that is due goes before the notices now.
    pub(super) fn must_notices_yield(self) -> bool {
        self.notices > MAX_STREAK
    }
}
