//! What one unit knows of another in a relation.

use serde::{Deserialize, Serialize};

use super::{MemberScope, Membership, Owner, RelationId, StoredSettings};
use crate::Error;
use crate::fleet::UnitId;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::store::{Index, Indexes, Record, Row, View};

/// A remote unit as one unit sees it. Each change of state calls for one hook, so keeping these
/// rows current costs no more than running the hooks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Counterpart {
    unit: UnitId,
    pub(in crate::fleet) relation: RelationId,
    pub(in crate::fleet) remote: UnitId,
    pub(in crate::fleet) peer: bool,
    #[serde(rename = "standing")]
    state: CounterpartState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum CounterpartState {
    /// Visible, and not joined.
    New,
    /// Joined, with settings that have not been delivered.
    Changed,
    /// Joined, and its latest settings have been delivered.
    Known,
    /// Joined, but no longer visible, or the relation is ending.
    Gone,
}

impl Counterpart {
    /// The flag puts peer relations last; the key then orders by relation and remote unit.
    const BY_PENDING_HOOK: Index<Self, (UnitId, CounterpartState, bool)> =
        Index::optional("pending_hook", |c| {
            (c.state != CounterpartState::Known).then(|| (c.unit.clone(), c.state, c.peer))
        });

    const BY_REMOTE: Index<Self, (UnitId, RelationId, CounterpartState)> =
        Index::new("remote", |c| (c.remote.clone(), c.relation, c.state));

    fn new(member: &Membership, remote: &UnitId, state: CounterpartState) -> Self {
        Self {
            unit: member.unit.clone(),
            relation: member.relation,
            remote: remote.clone(),
            peer: member.scope == MemberScope::Peers,
            state,
        }
    }

    /// Of a unit's counterparts in one state, the first to get a hook.
    pub(in crate::fleet) fn first<'a>(
        view: &'a View,
        unit: &UnitId,
        state: CounterpartState,
    ) -> Option<&'a Row<Self>> {
        let at = |peer| (unit.clone(), state, peer);
        (view.lookup_range(Self::BY_PENDING_HOOK, at(false)..=at(true))).next()
    }

    fn seen_by<'a>(
        view: &'a View,
        member: &(UnitId, RelationId),
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        view.prefixed::<Self, _>(|(member, _)| member, member)
    }

    fn state_of(view: &View, member: &Membership, remote: &UnitId) -> Option<CounterpartState> {
        let row = view.peek::<Self>(&(member.key(), remote.clone()));
        row.map(|counterpart| counterpart.state)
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
        indexes.add(Self::BY_PENDING_HOOK).add(Self::BY_REMOTE);
    }
}

impl Cascade<'_, '_> {
    pub(super) fn add_counterpart(
        &mut self,
        member: &Membership,
        remote: &UnitId,
    ) -> Result<(), Error> {
        self.store_counterpart(Counterpart::new(member, remote, CounterpartState::New))
    }

    pub(in crate::fleet) fn record_joined(
        &mut self,
        member: &Membership,
        remote: &UnitId,
    ) -> Result<(), Error> {
        // The row is missing if either started to leave while the hook ran.
        let state = match Counterpart::state_of(self, member, remote) {
            Some(_) => CounterpartState::Changed,
            None => CounterpartState::Gone,
        };
        self.store_counterpart(Counterpart::new(member, remote, state))?;
        self.count_joined(member, 1)
    }

    /// Notes that a member knows this version of a counterpart's settings.
    pub(in crate::fleet) fn record_changed(
        &mut self,
        member: &Membership,
        remote: &UnitId,
        version: u64,
    ) -> Result<(), Error> {
        let latest = StoredSettings::version(self, member.relation, Owner::Unit(remote.clone()));
        match Counterpart::state_of(self, member, remote) {
            Some(CounterpartState::Changed) if version == latest => {
                self.store_counterpart(Counterpart::new(member, remote, CounterpartState::Known))
            }
            _ => Ok(()),
        }
    }

    pub(in crate::fleet) fn record_departed(
        &mut self,
        member: &Membership,
        remote: &UnitId,
    ) -> Result<(), Error> {
        self.erase::<Counterpart>(&(member.key(), remote.clone()))?;
        self.count_joined(member, -1)
    }

    /// A unit's settings have changed. A counterpart that already has a change due needs no other.
    pub(super) fn mark_unit_changed(
        &mut self,
        relation: RelationId,
        unit: &UnitId,
    ) -> Result<(), Error> {
        let up_to_date = (unit.clone(), relation, CounterpartState::Known);
        (cloned_rows(self.lookup(Counterpart::BY_REMOTE, &up_to_date)).iter()).try_for_each(
            |counterpart| self.set_counterpart_state(counterpart, CounterpartState::Changed),
        )
    }

    /// Ends what a member sees of others, and what they see of it.
    pub(super) fn mark_departed(&mut self, member: &Membership) -> Result<(), Error> {
        let at = |state| (member.unit.clone(), member.relation, state);
        let seeing = at(CounterpartState::New)..=at(CounterpartState::Known);
        let seeing = self.lookup_range(Counterpart::BY_REMOTE, seeing);
        for counterpart in cloned_rows(seeing.chain(Counterpart::seen_by(self, &member.key()))) {
            match counterpart.state {
                CounterpartState::New => {
                    self.touch(&counterpart.unit);
                    self.erase::<Counterpart>(&counterpart.key())?;
                }
                CounterpartState::Changed | CounterpartState::Known => {
                    self.set_counterpart_state(&counterpart, CounterpartState::Gone)?;
                }
                CounterpartState::Gone => {}
            }
        }
        Ok(())
    }

    /// Drops what a member knows. Only a forced unit still knows anything when it leaves.
    pub(super) fn forget_counterparts(&mut self, member: &Membership) -> Result<(), Error> {
        (cloned_rows(Counterpart::seen_by(self, &member.key())).iter())
            .try_for_each(|counterpart| self.erase::<Counterpart>(&counterpart.key()).map(drop))
    }

    fn set_counterpart_state(
        &mut self,
        counterpart: &Counterpart,
        state: CounterpartState,
    ) -> Result<(), Error> {
        self.store_counterpart(Counterpart {
            state,
            ..counterpart.clone()
        })
    }

    fn store_counterpart(&mut self, counterpart: Counterpart) -> Result<(), Error> {
        self.touch(&counterpart.unit);
        self.write(counterpart)
    }
}

impl View {
    /// The remote units for which a unit has finished `joined` in a relation, and not yet
    /// `departed`, by number.
    pub fn joined_units<'a>(
        &'a self,
        unit: &UnitId,
        relation: &RelationId,
    ) -> impl Iterator<Item = &'a UnitId> + use<'a> {
        Counterpart::seen_by(self, &(unit.clone(), *relation))
            .filter(|counterpart| counterpart.state != CounterpartState::New)
            .map(|counterpart| &counterpart.remote)
    }
}
