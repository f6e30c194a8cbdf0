//! How a busy unit takes turns among all that it has due, so that nothing waits for good.

use serde::{Deserialize, Serialize};

use super::{Agent, HookKind, Subject};
use crate::fleet::RelationId;
use crate::fleet::relation::{Membership, Presence, Sequence, UnitEvent};
use crate::store::View;

/// How many hooks in a row may go by the table before one goes by turn.
const PATIENCE: u8 = 16;

/// The lines of the table that take turns, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Step {
    Departed,
    Broken,
    Charm,
    Joined,
    ApplicationChanged,
    Changed,
}

impl Step {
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
pub(super) struct Turn {
    pub(super) step: Step,
    /// Whether the relation is among peers, and its id.
    pub(super) relation: (bool, RelationId),
    pub(super) unit: u64,
}

/// It is forgotten whenever the unit has nothing to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Turns {
    /// How many hooks have gone ahead of the round.
    ahead: u8,
    /// How many hooks it has run for notices, since its other hooks were last let past those.
    #[serde(default, skip_serializing_if = "crate::rows::is_default")]
    notices: u8,
    /// The last turn taken, and when its round began. Those who arrive later wait for the next
    /// round, or this one might never end.
    pub(super) round: Option<(Turn, Sequence)>,
}

impl Turns {
    /// Whether the round goes first now. It then does so every other time.
    pub(super) fn is_overdue(self) -> bool {
        self.ahead >= PATIENCE
    }

    /// Whether the notice that has waited longest goes first now, so that a stream of others cannot starve it.
    pub(super) fn is_for_oldest_notice(self) -> bool {
        self.notices == PATIENCE
    }

    /// Whether any other hook that is due goes before the notices now.
    pub(super) fn has_heard_enough(self) -> bool {
        self.notices > PATIENCE
    }

    /// The turns once a unit has finished a hook.
    pub(super) fn after(self, view: &View, agent: &Agent, kind: &HookKind) -> Self {
        let notices = match Subject::of(kind) {
            _ if self.has_heard_enough() && !agent.owes_hook() => 0,
            Some(_) => self.notices.saturating_add(1),
            None => self.notices,
        };
        Self {
            notices,
            ..self.in_round(view, agent, kind)
        }
    }

    fn in_round(self, view: &View, agent: &Agent, kind: &HookKind) -> Self {
        if agent.owes_hook() || !agent.has_started() {
            return self;
        }
        let taken = Self::turn_of(view, agent, kind)
            .filter(|(turn, _)| turn.step >= Step::ApplicationChanged || self.is_overdue());
        let Some((turn, arrived)) = taken else {
            let ahead = self.ahead.saturating_add(1);
            return Self { ahead, ..self };
        };
        let began = match self.round {
            Some((last, began)) if last < turn && arrived <= began => began,
            _ => Sequence::latest(view),
        };
        Self {
            ahead: if self.is_overdue() { PATIENCE - 1 } else { 0 },
            round: Some((turn, began)),
            ..self
        }
    }

    /// A hook's turn, and since when it has had one.
    fn turn_of(view: &View, agent: &Agent, kind: &HookKind) -> Option<(Turn, Sequence)> {
        let step = match kind {
            HookKind::Departed { .. } => Step::Departed,
            HookKind::Broken { .. } => Step::Broken,
            HookKind::UpgradeCharm | HookKind::ConfigChanged => Step::Charm,
            HookKind::Joined { .. } => Step::Joined,
            HookKind::ApplicationChanged { .. } => Step::ApplicationChanged,
            HookKind::Changed { .. } => Step::Changed,
            _ => return None,
        };
        let mut turn = Turn {
            step,
            relation: (false, RelationId(0)),
            unit: 0,
        };
        let Some(relation) = kind.relation() else {
            return Some((turn, Sequence::START));
        };
        let member = view.peek::<Membership>(&(agent.unit.clone(), *relation))?;
        let mut arrived = member.arrived;
        turn.relation = (member.is_peer(), *relation);
        if let HookKind::Changed { unit, .. } = kind {
            turn.unit = unit.number();
            arrived = arrived.max(
                view.peek::<Presence>(&Presence::key_in(member, unit))?
                    .arrived,
            );
        }
        Some((turn, arrived))
    }
}
