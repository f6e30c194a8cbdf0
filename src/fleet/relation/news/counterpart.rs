//! Format 1's row for each pair of units in a relation. Views read these rows until the first
//! write converts them.

use serde::{Deserialize, Serialize};

use super::sequence::UnitEvent;
use crate::fleet::{RelationId, UnitId};
use crate::store::{Index, Indexes, Record, View};

/// What one unit knew of one remote unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Counterpart {
    pub(in crate::fleet) unit: UnitId,
    pub(in crate::fleet) relation: RelationId,
    pub(in crate::fleet) remote: UnitId,
    pub(in crate::fleet) peer: bool,
    pub(in crate::fleet) standing: CounterpartState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum CounterpartState {
    /// The remote unit is visible, and has not been joined.
    New,
    /// The remote unit is joined, and has settings that have not been delivered.
    Changed,
    Known,
    /// The remote unit is joined, but is no longer visible or the relation is ending.
    Gone,
}

impl Counterpart {
    const BY_NEWS: Index<Self, (UnitId, UnitEvent, bool)> = Index::optional("news", |row| {
        Some((row.unit.clone(), row.news()?, row.peer))
    });

    pub(in crate::fleet) fn news(&self) -> Option<UnitEvent> {
        match self.standing {
            CounterpartState::New => Some(UnitEvent::Arrival),
            CounterpartState::Changed => Some(UnitEvent::Change),
            CounterpartState::Known => None,
            CounterpartState::Gone => Some(UnitEvent::Departure),
        }
    }

    /// The first remote unit for which `unit` has an undelivered event of this kind.
    pub(in crate::fleet) fn first_with<'a>(
        view: &'a View,
        unit: &UnitId,
        event: UnitEvent,
    ) -> Option<(RelationId, &'a UnitId)> {
        let at = |peer| (unit.clone(), event, peer);
        let first = || (view.lookup_range(Self::BY_NEWS, at(false)..=at(true))).next();
        let first = (view.count::<Self>() > 0).then(first)??;
        Some((first.relation, &first.remote))
    }

    pub(in crate::fleet) fn joined_units<'a>(
        view: &'a View,
        member: &(UnitId, RelationId),
    ) -> impl Iterator<Item = &'a UnitId> + use<'a> {
        (view.prefixed::<Self, _>(|(member, _)| member, member))
            .filter(|counterpart| counterpart.standing != CounterpartState::New)
            .map(|counterpart| &counterpart.remote)
    }
}

impl Record for Counterpart {
    const TABLE: &'static str = "relation_counterparts";
    const PRIVATE: bool = true;
    type Key = ((UnitId, RelationId), UnitId);

    fn key(&self) -> Self::Key {
        ((self.unit.clone(), self.relation), self.remote.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_NEWS);
    }
}
