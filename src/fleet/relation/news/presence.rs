//! When each unit became visible in a relation, last wrote its settings, and left.

use serde::{Deserialize, Serialize};

use super::sequence::{Sequence, UnitEvent};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::relation::membership::Side;
use crate::fleet::relation::{MemberScope, Membership, RelationId};
use crate::fleet::{Hook, Unit, UnitId};
use crate::rows::erase_all;
use crate::store::{Index, Indexes, Record, Row, View};

/// A unit that is visible in a relation. After the unit leaves, the row stays until every unit that
/// joined it has departed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Presence {
    pub(in crate::fleet) relation: RelationId,
    pub(in crate::fleet) scope: MemberScope,
    pub(in crate::fleet) unit: UnitId,
    pub(in crate::fleet) arrived: Sequence,
    /// The unit's last write of its settings while it was visible.
    pub(in crate::fleet) changed: Option<Sequence>,
    pub(in crate::fleet) left: Option<Sequence>,
    /// How many units have run `joined` for this unit, and not yet `departed`.
    pub(in crate::fleet) joined_by: u64,
}

impl Presence {
    const BY_ARRIVAL: Index<Self, (Side, Sequence)> = Index::optional("arrival", |presence| {
        presence
            .left
            .is_none()
            .then(|| (presence.side(), presence.arrived))
    });

    const BY_CHANGE: Index<Self, (Side, Sequence)> = Index::optional("change", |presence| {
        let changed = presence.changed.filter(|_| presence.left.is_none())?;
        Some((presence.side(), changed))
    });

    const BY_DEPARTURE: Index<Self, (Side, Sequence)> = Index::optional("departure", |presence| {
        Some((presence.side(), presence.left?))
    });

    fn side(&self) -> Side {
        let application = self.unit.application().clone();
        (self.relation, self.scope.clone(), application)
    }

    /// The key of a unit's presence in a member's scope.
    pub(in crate::fleet) fn key_in(member: &Membership, unit: &UnitId) -> <Self as Record>::Key {
        (member.relation, member.scope.clone(), unit.clone())
    }

    /// The units of a side with numbers in a range, by number.
    pub(in crate::fleet::relation) fn numbered<'a>(
        view: &'a View,
        (relation, scope, application): &Side,
        numbers: (u64, u64),
    ) -> impl DoubleEndedIterator<Item = &'a Row<Self>> + use<'a> {
        let at = |number| (*relation, scope.clone(), UnitId::new(application, number));
        (view.key_entries(&(at(numbers.0)..=at(numbers.1)))).map(|(_, row)| row)
    }

    /// The units of a side that have had an event since `told`.
    pub(in crate::fleet::relation) fn since<'a>(
        view: &'a View,
        side: &Side,
        event: UnitEvent,
        told: Sequence,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let index = match event {
            UnitEvent::Departure => Self::BY_DEPARTURE,
            UnitEvent::Arrival => Self::BY_ARRIVAL,
            UnitEvent::Change => Self::BY_CHANGE,
        };
        let at = |sequence| (side.clone(), sequence);
        view.lookup_range(index, at(told.next())..=at(Sequence::END))
    }

    /// When the unit last had an event of this kind.
    pub(in crate::fleet::relation) fn time_of(&self, event: UnitEvent) -> Option<Sequence> {
        match event {
            UnitEvent::Departure => self.left,
            UnitEvent::Arrival => Some(self.arrived),
            UnitEvent::Change => self.changed,
        }
    }

    pub(in crate::fleet) fn is_unused(&self, view: &View) -> bool {
        self.left.is_some()
            && self.joined_by == 0
            && !Hook::is_joining(view, self.relation, &self.unit)
    }

    /// Whether a member whose cursor is at `told` has joined this unit, and not departed it.
    pub(in crate::fleet::relation) fn is_joined(&self, told: Sequence) -> bool {
        self.arrived <= told && told < self.left.unwrap_or(Sequence::END)
    }

    /// The event of this unit that is news to a member whose cursor is at `told`.
    pub(in crate::fleet::relation) fn news_for(
        &self,
        member: &Membership,
        told: Sequence,
    ) -> Option<UnitEvent> {
        let is_gone = self.left.is_some() || member.is_ending();
        match (self.is_joined(told), is_gone) {
            _ if self.unit == member.unit => None,
            (true, true) => Some(UnitEvent::Departure),
            (true, false) => (self.changed > Some(told)).then_some(UnitEvent::Change),
            (false, false) => Some(UnitEvent::Arrival),
            (false, true) => None,
        }
    }
}

impl Record for Presence {
    const TABLE: &'static str = "orchstate.relation_presences";
    const PRIVATE: bool = true;
    type Key = (RelationId, MemberScope, UnitId);

    fn key(&self) -> Self::Key {
        (self.relation, self.scope.clone(), self.unit.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::BY_ARRIVAL)
            .add(Self::BY_CHANGE)
            .add(Self::BY_DEPARTURE);
    }
}

impl Cascade<'_, '_> {
    /// Makes a member visible to the other units in its scope.
    pub(in crate::fleet::relation) fn record_arrival(
        &mut self,
        member: &Membership,
        arrived: Sequence,
    ) -> Result<(), Error> {
        self.announce(Presence {
            relation: member.relation,
            scope: member.scope.clone(),
            unit: member.unit.clone(),
            arrived,
            changed: None,
            left: None,
            joined_by: 0,
        })
    }

    /// Records that a member's settings have changed.
    pub(in crate::fleet::relation) fn record_change(
        &mut self,
        member: &Membership,
    ) -> Result<(), Error> {
        let presence = self.get::<Presence>(&Presence::key_in(member, &member.unit));
        // If no unit has joined this one, no event is needed: a later `joined` delivers the latest
        // settings anyway.
        let Some(presence) =
            presence.filter(|presence| presence.left.is_none() && presence.joined_by > 0)
        else {
            return Ok(());
        };
        let changed = Some(Sequence::issue(self)?);
        self.announce(Presence {
            changed,
            ..Presence::clone(&presence)
        })
    }

    /// Hides a member from the others in its scope.
    pub(in crate::fleet::relation) fn record_departure(
        &mut self,
        member: &Membership,
    ) -> Result<(), Error> {
        let key = Presence::key_in(member, &member.unit);
        let Some(presence) = self.get::<Presence>(&key) else {
            return Ok(());
        };
        let presence = Presence {
            left: Some(Sequence::issue(self)?),
            ..Presence::clone(&presence)
        };
        if self.relation(&member.relation)?.life.is_alive() {
            let (side, number) = (presence.side(), member.unit.number());
            self.announce(presence)?;
            // This unit may be another member's witness for arrivals or changes, and those events
            // are no longer news.
            for event in [UnitEvent::Arrival, UnitEvent::Change] {
                for other in cloned_rows(Membership::watching(
                    self,
                    side.clone(),
                    event,
                    Some(number),
                )) {
                    self.store_reviewed(Membership::clone(&other), number)?;
                }
            }
        } else {
            self.write(presence)?;
        }
        self.drop_presence_if_unused(&key)
    }

    /// Stores a presence with a new event, and makes its unit the witness for each member that had
    /// no news of that kind.
    fn announce(&mut self, presence: Presence) -> Result<(), Error> {
        let event = match (presence.left, presence.changed) {
            (Some(_), _) => UnitEvent::Departure,
            (None, Some(_)) => UnitEvent::Change,
            (None, None) => UnitEvent::Arrival,
        };
        let caught_up = Membership::watching(self, presence.side(), event, None);
        let is_news = |other: &&Row<Membership>| other.news_of(self, &presence) == Some(event);
        for other in cloned_rows(caught_up.filter(is_news)) {
            let mut other = Membership::clone(&other);
            other.news.set(event, Some(presence.unit.number()));
            self.store_member(other)?;
        }
        self.write(presence)
    }

    pub(in crate::fleet::relation) fn count_joined_by(
        &mut self,
        key: &<Presence as Record>::Key,
        change: i64,
    ) -> Result<(), Error> {
        self.modify(key, |presence: &mut Presence| {
            presence.joined_by = presence.joined_by.saturating_add_signed(change);
        })?;
        self.drop_presence_if_unused(key)
    }

    /// Erases the presence of a unit that has left, once no unit has it joined or is running
    /// `joined` for it.
    pub(in crate::fleet) fn drop_presence_if_unused(
        &mut self,
        key: &<Presence as Record>::Key,
    ) -> Result<(), Error> {
        let (relation, _, unit) = key;
        if self
            .peek::<Presence>(key)
            .is_some_and(|presence| presence.is_unused(self))
        {
            self.erase::<Presence>(key)?;
            if self.peek::<Unit>(unit).is_none() {
                self.erase_unit_settings(*relation, unit)?;
            }
        }
        Ok(())
    }

    pub(in crate::fleet) fn erase_presences(&mut self, relation: RelationId) -> Result<(), Error> {
        let presences = cloned_rows(self.prefixed::<Presence, _>(|key| &key.0, &relation));
        erase_all(self, presences)
    }
}
