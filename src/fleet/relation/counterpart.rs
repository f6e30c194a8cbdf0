//! What one unit knows of another in a relation.

use serde::{Deserialize, Serialize};

use super::{Bag, Member, Owner, Reach, RelationId};
use crate::Error;
use crate::fleet::UnitId;
use crate::fleet::cascade::{Cascade, held};
use crate::store::{Index, Indexes, Record, Row, View};

/// A remote unit as one unit sees it. Each change of standing calls for one hook, so keeping these
/// rows current costs no more than running the hooks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Counterpart {
    unit: UnitId,
    pub(in crate::fleet) relation: RelationId,
    pub(in crate::fleet) remote: UnitId,
    pub(in crate::fleet) peer: bool,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Standing {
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
    const BY_ERRAND: Index<Self, (UnitId, Standing, bool)> = Index::optional("errand", |c| {
        (c.standing != Standing::Known).then(|| (c.unit.clone(), c.standing, c.peer))
    });

    const BY_REMOTE: Index<Self, (UnitId, RelationId, Standing)> =
        Index::new("remote", |c| (c.remote.clone(), c.relation, c.standing));

    fn new(member: &Member, remote: &UnitId, standing: Standing) -> Self {
        Self {
            unit: member.unit.clone(),
            relation: member.relation,
            remote: remote.clone(),
            peer: member.reach == Reach::Peers,
            standing,
        }
    }

    /// Of a unit's counterparts in one standing, the first to get a hook.
    pub(in crate::fleet) fn first<'a>(
        view: &'a View,
        unit: &UnitId,
        standing: Standing,
    ) -> Option<&'a Row<Self>> {
        let at = |peer| (unit.clone(), standing, peer);
        (view.lookup_range(Self::BY_ERRAND, at(false)..=at(true))).next()
    }

    fn seen_by<'a>(
        view: &'a View,
        member: &(UnitId, RelationId),
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        view.prefixed::<Self, _>(|(member, _)| member, member)
    }

    fn standing_of(view: &View, member: &Member, remote: &UnitId) -> Option<Standing> {
        let row = view.peek::<Self>(&(member.key(), remote.clone()));
        row.map(|counterpart| counterpart.standing)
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
        indexes.add(Self::BY_ERRAND).add(Self::BY_REMOTE);
    }
}

impl Cascade<'_, '_> {
    pub(super) fn introduce(&mut self, member: &Member, remote: &UnitId) -> Result<(), Error> {
        self.store_counterpart(Counterpart::new(member, remote, Standing::New))
    }

    pub(in crate::fleet) fn record_joined(
        &mut self,
        member: &Member,
        remote: &UnitId,
    ) -> Result<(), Error> {
        // The row is missing if the two were estranged while the hook ran.
        let standing = match Counterpart::standing_of(self, member, remote) {
            Some(_) => Standing::Changed,
            None => Standing::Gone,
        };
        self.store_counterpart(Counterpart::new(member, remote, standing))?;
        self.count_joined(member, 1)
    }

    /// Notes that a member knows this version of a counterpart's settings.
    pub(in crate::fleet) fn record_changed(
        &mut self,
        member: &Member,
        remote: &UnitId,
        version: u64,
    ) -> Result<(), Error> {
        let latest = Bag::version(self, member.relation, Owner::Unit(remote.clone()));
        match Counterpart::standing_of(self, member, remote) {
            Some(Standing::Changed) if version == latest => {
                self.store_counterpart(Counterpart::new(member, remote, Standing::Known))
            }
            _ => Ok(()),
        }
    }

    pub(in crate::fleet) fn record_departed(
        &mut self,
        member: &Member,
        remote: &UnitId,
    ) -> Result<(), Error> {
        self.erase::<Counterpart>(&(member.key(), remote.clone()))?;
        self.count_joined(member, -1)
    }

    /// A unit's settings have changed. Those who already have a change due need no more.
    pub(super) fn spread_change(
        &mut self,
        relation: RelationId,
        unit: &UnitId,
    ) -> Result<(), Error> {
        let up_to_date = (unit.clone(), relation, Standing::Known);
        (held(self.lookup(Counterpart::BY_REMOTE, &up_to_date)).iter())
            .try_for_each(|counterpart| self.set_standing(counterpart, Standing::Changed))
    }

    /// Ends what a member sees of others, and what they see of it.
    pub(super) fn estrange(&mut self, member: &Member) -> Result<(), Error> {
        let at = |standing| (member.unit.clone(), member.relation, standing);
        let seeing = at(Standing::New)..=at(Standing::Known);
        let seeing = self.lookup_range(Counterpart::BY_REMOTE, seeing);
        for counterpart in held(seeing.chain(Counterpart::seen_by(self, &member.key()))) {
            match counterpart.standing {
                Standing::New => {
                    self.touch(&counterpart.unit);
                    self.erase::<Counterpart>(&counterpart.key())?;
                }
                Standing::Changed | Standing::Known => {
                    self.set_standing(&counterpart, Standing::Gone)?;
                }
                Standing::Gone => {}
            }
        }
        Ok(())
    }

    /// Drops what a member knows. Only a forced unit still knows anything when it leaves.
    pub(super) fn forget_counterparts(&mut self, member: &Member) -> Result<(), Error> {
        (held(Counterpart::seen_by(self, &member.key())).iter())
            .try_for_each(|counterpart| self.erase::<Counterpart>(&counterpart.key()).map(drop))
    }

    fn set_standing(&mut self, counterpart: &Counterpart, standing: Standing) -> Result<(), Error> {
        self.store_counterpart(Counterpart {
            standing,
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
            .filter(|counterpart| counterpart.standing != Standing::New)
            .map(|counterpart| &counterpart.remote)
    }
}
