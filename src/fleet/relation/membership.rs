//! One unit's part in one relation, from before its `created` hook to after its `broken`.

use serde::{Deserialize, Serialize};

use super::{MemberScope, Owner, Relation, RelationId, StoredSettings};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{ApplicationName, Unit, UnitId};
use crate::store::{Index, Indexes, Record, Row, View};

/// A unit that belongs in a relation, and has not left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Membership {
    pub(in crate::fleet) unit: UnitId,
    pub(in crate::fleet) relation: RelationId,
    /// The application whose units it sees.
    pub(in crate::fleet) remote: ApplicationName,
    #[serde(rename = "reach")]
    pub(in crate::fleet) scope: MemberScope,
    #[serde(rename = "phase")]
    pub(in crate::fleet) state: MemberState,
    /// How many counterparts it has run `joined` for, and not yet `departed`.
    pub(in crate::fleet) joined: u64,
    #[serde(rename = "news")]
    delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum MemberState {
    /// It is not in scope yet.
    #[serde(rename = "invited")]
    Outside,
    /// It has claimed `created`, which it must now finish whatever happens.
    Entered,
    /// It has finished `created`, but not its own `start`.
    Created,
    Visible,
    /// It has finished `created`, and it or the relation is Dying.
    Ending,
}

/// Whether a visible member has been told of the remote application's latest settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Delivery {
    #[serde(rename = "told")]
    Delivered,
    /// It has not, and must first join one of that application's units.
    Withheld,
    Due,
}

/// A hook that a member needs for the relation as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fleet) enum PendingHook {
    Created,
    ApplicationChanged,
    Broken,
}

impl Membership {
    /// The flag puts peer relations last; the key then orders by relation.
    const BY_PENDING_HOOK: Index<Self, (UnitId, PendingHook, bool)> =
        Index::optional("pending_hook", |member| {
            let is_peer = member.scope == MemberScope::Peers;
            let pending = match (member.state, member.delivery) {
                (MemberState::Outside | MemberState::Entered, _) => PendingHook::Created,
                (MemberState::Visible, Delivery::Due) => PendingHook::ApplicationChanged,
                (MemberState::Ending, _) if !is_peer => PendingHook::Broken,
                _ => return None,
            };
            Some((member.unit.clone(), pending, is_peer))
        });

    const BY_RELATION: Index<Self, RelationId> = Index::new("relation", |member| member.relation);

    /// The visible members, by their scope and the application that they see.
    const VISIBLE: Index<Self, (RelationId, MemberScope, ApplicationName)> =
        Index::optional("visible", |m| {
            (m.state == MemberState::Visible)
                .then(|| (m.relation, m.scope.clone(), m.remote.clone()))
        });

    const BY_DELIVERY: Index<Self, (ApplicationName, Delivery, RelationId)> =
        Index::optional("delivery", |m| {
            (m.state == MemberState::Visible).then(|| (m.remote.clone(), m.delivery, m.relation))
        });

    /// A unit's members that need a hook, in the order in which they get it.
    pub(in crate::fleet) fn needing<'a>(
        view: &'a View,
        unit: &UnitId,
        pending: PendingHook,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let at = |is_peer| (unit.clone(), pending, is_peer);
        view.lookup_range(Self::BY_PENDING_HOOK, at(false)..=at(true))
    }

    pub(in crate::fleet) fn of_unit<'a>(
        view: &'a View,
        unit: &UnitId,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        view.prefixed::<Self, _>(|(unit, _)| unit, unit)
    }

    pub(in crate::fleet) fn of_relation(
        view: &View,
        relation: RelationId,
    ) -> impl Iterator<Item = &Row<Self>> {
        view.lookup(Self::BY_RELATION, &relation)
    }

    /// Whether it is a principal, which gets a subordinate from the remote application.
    pub(in crate::fleet) fn hosts_remote(&self) -> bool {
        matches!(&self.scope, MemberScope::Container(principal) if *principal == self.unit)
    }

    /// A change to an application's settings is held back until the unit has joined one of its
    /// units, unless it has none.
    fn undelivered(&self, view: &View) -> Delivery {
        let has_no_units = || (view.application(&self.remote)).is_ok_and(|a| a.alive_units() == 0);
        let is_open = match self.scope {
            MemberScope::Container(_) => self.joined > 0,
            MemberScope::Global => self.joined > 0 || has_no_units(),
            MemberScope::Peers => true,
        };
        if is_open {
            Delivery::Due
        } else {
            Delivery::Withheld
        }
    }

    pub(in crate::fleet) fn remote_version(&self, view: &View) -> u64 {
        let owner = Owner::Application(self.remote.clone());
        StoredSettings::version(view, self.relation, owner)
    }
}

impl Record for Membership {
    const TABLE: &'static str = "relation_members";
    const PRIVATE: bool = true;
    type Key = (UnitId, RelationId);

    fn key(&self) -> Self::Key {
        (self.unit.clone(), self.relation)
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::BY_PENDING_HOOK)
            .add(Self::BY_RELATION)
            .add(Self::VISIBLE)
            .add(Self::BY_DELIVERY);
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn add_memberships(&mut self, unit: &Unit) -> Result<(), Error> {
        let side = unit.id().application();
        let open_to = |principal| self.lookup(Relation::BY_UNIT_GROUP, &(side.clone(), principal));
        let principal = unit.principal().map(|id| id.application().clone());
        let own = principal.map(|name| open_to(Some(name)));
        let relations = cloned_rows(open_to(None).chain(own.into_iter().flatten()));
        (relations.iter()).try_for_each(|relation| self.add_member(unit, relation))
    }

    pub(super) fn add_members(&mut self, relation: &Relation) -> Result<(), Error> {
        for side in relation.applications() {
            // A subordinate application may serve many principals, so start from this one.
            let units = match relation.principal_of(side) {
                Some(principal) => cloned_rows(
                    (self.units_of(principal))
                        .filter_map(|unit| self.subordinate_from(unit.id(), side)),
                ),
                None => cloned_rows(self.units_of(side)),
            };
            for unit in units.iter().filter(|unit| unit.life.is_alive()) {
                self.add_member(unit, relation)?;
            }
        }
        Ok(())
    }

    fn add_member(&mut self, unit: &Unit, relation: &Relation) -> Result<(), Error> {
        relation.scope_of(unit).map_or(Ok(()), |scope| {
            self.store_member(Membership {
                unit: unit.key(),
                relation: relation.id,
                remote: relation.remote_of(unit.id().application()).clone(),
                scope,
                state: MemberState::Outside,
                joined: 0,
                delivery: Delivery::Delivered,
            })
        })
    }

    /// Enters the scope, unless an earlier claim of `created` did.
    pub(in crate::fleet) fn enter(&mut self, member: &Membership) -> Result<(), Error> {
        if member.state != MemberState::Outside {
            return Ok(());
        }
        self.write(StoredSettings::of_unit(
            member.relation,
            &member.unit,
            &member.scope,
        ))?;
        if member.hosts_remote() && (self.subordinate_from(&member.unit, &member.remote)).is_none()
        {
            let principal = self.unit(&member.unit)?;
            self.create_unit(&member.remote, Some(&principal))?;
        }
        self.set_member_state(member, MemberState::Entered)
    }

    pub(in crate::fleet) fn set_member_state(
        &mut self,
        member: &Membership,
        state: MemberState,
    ) -> Result<(), Error> {
        self.store_member(Membership {
            state,
            ..member.clone()
        })
    }

    /// Shows a member to the others in its scope, and them to it.
    pub(in crate::fleet) fn make_visible(&mut self, member: &Membership) -> Result<(), Error> {
        let side = member.unit.application().clone();
        let facing = (member.relation, member.scope.clone(), side);
        for other in cloned_rows(self.lookup(Membership::VISIBLE, &facing)) {
            self.add_counterpart(member, &other.unit)?;
            self.add_counterpart(&other, &member.unit)?;
        }
        let state = MemberState::Visible;
        let member = Membership {
            state,
            ..member.clone()
        };
        self.record_application_changed(&member, 0)
    }

    /// A member starts to leave when its unit or its relation is Dying.
    pub(in crate::fleet) fn start_leaving(&mut self, member: &Membership) -> Result<(), Error> {
        match member.state {
            MemberState::Outside => self.leave(member),
            MemberState::Entered | MemberState::Ending => Ok(()),
            MemberState::Created | MemberState::Visible => {
                self.mark_departed(member)?;
                self.set_member_state(member, MemberState::Ending)
            }
        }
    }

    /// Takes a member out of its relation. Nobody sees it any more by now.
    pub(in crate::fleet) fn leave(&mut self, member: &Membership) -> Result<(), Error> {
        self.forget_counterparts(member)?;
        self.touch(&member.unit);
        self.touch(&member.relation);
        self.erase::<Membership>(&member.key()).map(drop)
    }

    pub(super) fn count_joined(&mut self, member: &Membership, change: i64) -> Result<(), Error> {
        self.store_member(Membership {
            joined: member.joined.saturating_add_signed(change),
            ..member.clone()
        })
    }

    /// Notes that a member knows this version of the remote application's settings.
    pub(in crate::fleet) fn record_application_changed(
        &mut self,
        member: &Membership,
        version: u64,
    ) -> Result<(), Error> {
        let is_latest = version == member.remote_version(self);
        self.store_member(Membership {
            delivery: if is_latest {
                Delivery::Delivered
            } else {
                Delivery::Due
            },
            ..member.clone()
        })
    }

    /// An application's settings have changed. A member that already has one due needs no other.
    pub(super) fn mark_application_changed(
        &mut self,
        relation: RelationId,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        let told = (application.clone(), Delivery::Delivered, relation);
        for member in cloned_rows(self.lookup(Membership::BY_DELIVERY, &told)) {
            self.store_member(Membership {
                delivery: Delivery::Due,
                ..Membership::clone(&member)
            })?;
        }
        Ok(())
    }

    /// An application has gained its first Alive unit, or lost its last.
    pub(in crate::fleet) fn review_deliveries_of(
        &mut self,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        let at = |delivery, relation| (application.clone(), delivery, RelationId(relation));
        let undelivered = at(Delivery::Withheld, 0)..=at(Delivery::Due, u64::MAX);
        (cloned_rows(self.lookup_range(Membership::BY_DELIVERY, undelivered)).iter())
            .try_for_each(|member| self.store_member(Membership::clone(member)))
    }

    /// Every write of a member comes through here, so none is told of settings too early.
    fn store_member(&mut self, mut member: Membership) -> Result<(), Error> {
        if member.delivery != Delivery::Delivered {
            member.delivery = member.undelivered(self);
        }
        self.touch(&member.unit);
        self.write(member)
    }
}

impl View {
    /// The relations whose scopes a unit is in, and whose unit settings it may therefore write:
    /// from its claim of `created` to its report of `broken`.
    pub fn entered_relations<'a>(
        &'a self,
        unit: &UnitId,
    ) -> impl Iterator<Item = &'a RelationId> + use<'a> {
        let entered =
            Membership::of_unit(self, unit).filter(|member| member.state != MemberState::Outside);
        entered.map(|member| &member.relation)
    }
}
