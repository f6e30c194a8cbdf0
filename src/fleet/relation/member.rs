//! One unit's way through one relation, from its invitation to its leaving.

use serde::{Deserialize, Serialize};

use super::{Bag, Owner, Relation, RelationId};
use crate::Error;
use crate::fleet::cascade::{Cascade, held};
use crate::fleet::{ApplicationName, Unit, UnitId};
use crate::store::{Index, Indexes, Record, Row, View};

/// A unit that belongs in a relation, and has not left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Member {
    pub(in crate::fleet) unit: UnitId,
    pub(in crate::fleet) relation: RelationId,
    /// The application whose units it sees.
    pub(in crate::fleet) remote: ApplicationName,
    pub(in crate::fleet) reach: Reach,
    pub(in crate::fleet) phase: Phase,
    /// How many counterparts it has run `joined` for, and not yet `departed`.
    pub(in crate::fleet) joined: u64,
    news: News,
}

/// The scope that a member is in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Reach {
    Global,
    Peers,
    /// That of one principal unit.
    Container(UnitId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Phase {
    /// It is not in scope yet.
    Invited,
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
enum News {
    Told,
    /// It has not, and the gate is shut.
    Withheld,
    Due,
}

/// A hook that a member needs for the relation as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fleet) enum Errand {
    Created,
    ApplicationChanged,
    Broken,
}

impl Member {
    /// The flag puts peer relations last; the key then orders by relation.
    const BY_ERRAND: Index<Self, (UnitId, Errand, bool)> = Index::optional("errand", |member| {
        let is_peer = member.reach == Reach::Peers;
        let errand = match (member.phase, member.news) {
            (Phase::Invited | Phase::Entered, _) => Errand::Created,
            (Phase::Visible, News::Due) => Errand::ApplicationChanged,
            (Phase::Ending, _) if !is_peer => Errand::Broken,
            _ => return None,
        };
        Some((member.unit.clone(), errand, is_peer))
    });

    const BY_RELATION: Index<Self, RelationId> = Index::new("relation", |member| member.relation);

    /// The visible members, by their scope and the application that they see.
    const BY_OUTLOOK: Index<Self, (RelationId, Reach, ApplicationName)> =
        Index::optional("outlook", |m| {
            (m.phase == Phase::Visible).then(|| (m.relation, m.reach.clone(), m.remote.clone()))
        });

    const BY_NEWS: Index<Self, (ApplicationName, News, RelationId)> =
        Index::optional("news", |m| {
            (m.phase == Phase::Visible).then(|| (m.remote.clone(), m.news, m.relation))
        });

    /// A unit's members that need a hook, in the order in which they get it.
    pub(in crate::fleet) fn needing<'a>(
        view: &'a View,
        unit: &UnitId,
        errand: Errand,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let at = |is_peer| (unit.clone(), errand, is_peer);
        view.lookup_range(Self::BY_ERRAND, at(false)..=at(true))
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
        matches!(&self.reach, Reach::Container(principal) if *principal == self.unit)
    }

    /// The gate: news of an application waits until the unit has met one of its units.
    fn gate(&self, view: &View) -> News {
        let is_deserted = || (view.application(&self.remote)).is_ok_and(|a| a.alive_units() == 0);
        let is_open = match self.reach {
            Reach::Container(_) => self.joined > 0,
            Reach::Global => self.joined > 0 || is_deserted(),
            Reach::Peers => true,
        };
        if is_open { News::Due } else { News::Withheld }
    }

    pub(in crate::fleet) fn remote_version(&self, view: &View) -> u64 {
        let owner = Owner::Application(self.remote.clone());
        Bag::version(view, self.relation, owner)
    }
}

impl Record for Member {
    const TABLE: &'static str = "relation_members";
    const PRIVATE: bool = true;
    type Key = (UnitId, RelationId);

    fn key(&self) -> Self::Key {
        (self.unit.clone(), self.relation)
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::BY_ERRAND)
            .add(Self::BY_RELATION)
            .add(Self::BY_OUTLOOK)
            .add(Self::BY_NEWS);
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn invite_to_its_relations(&mut self, unit: &Unit) -> Result<(), Error> {
        let side = unit.id().application();
        let open_to = |principal| self.lookup(Relation::BY_AUDIENCE, &(side.clone(), principal));
        let principal = unit.principal().map(|id| id.application().clone());
        let own = principal.map(|name| open_to(Some(name)));
        let relations = held(open_to(None).chain(own.into_iter().flatten()));
        (relations.iter()).try_for_each(|relation| self.invite(unit, relation))
    }

    pub(super) fn invite_its_units(&mut self, relation: &Relation) -> Result<(), Error> {
        for side in relation.applications() {
            // A subordinate application may serve many principals, so start from this one.
            let units = match relation.principal_of(side) {
                Some(principal) => held(
                    (self.units_of(principal))
                        .filter_map(|unit| self.subordinate_from(unit.id(), side)),
                ),
                None => held(self.units_of(side)),
            };
            for unit in units.iter().filter(|unit| unit.life.is_alive()) {
                self.invite(unit, relation)?;
            }
        }
        Ok(())
    }

    fn invite(&mut self, unit: &Unit, relation: &Relation) -> Result<(), Error> {
        relation.reach_of(unit).map_or(Ok(()), |reach| {
            self.store_member(Member {
                unit: unit.key(),
                relation: relation.id,
                remote: relation.remote_of(unit.id().application()).clone(),
                reach,
                phase: Phase::Invited,
                joined: 0,
                news: News::Told,
            })
        })
    }

    /// Enters the scope, unless an earlier claim of `created` did.
    pub(in crate::fleet) fn enter(&mut self, member: &Member) -> Result<(), Error> {
        if member.phase != Phase::Invited {
            return Ok(());
        }
        self.write(Bag::of_member(member))?;
        if member.hosts_remote() && (self.subordinate_from(&member.unit, &member.remote)).is_none()
        {
            let principal = self.unit(&member.unit)?;
            self.create_unit(&member.remote, Some(&principal))?;
        }
        self.set_phase(member, Phase::Entered)
    }

    pub(in crate::fleet) fn set_phase(
        &mut self,
        member: &Member,
        phase: Phase,
    ) -> Result<(), Error> {
        self.store_member(Member {
            phase,
            ..member.clone()
        })
    }

    /// Shows a member to the others in its scope, and them to it.
    pub(in crate::fleet) fn reveal(&mut self, member: &Member) -> Result<(), Error> {
        let side = member.unit.application().clone();
        let facing = (member.relation, member.reach.clone(), side);
        for other in held(self.lookup(Member::BY_OUTLOOK, &facing)) {
            self.introduce(member, &other.unit)?;
            self.introduce(&other, &member.unit)?;
        }
        let phase = Phase::Visible;
        let member = Member {
            phase,
            ..member.clone()
        };
        self.record_news_delivered(&member, 0)
    }

    /// Starts a member on its way out, because it or its relation is Dying.
    pub(in crate::fleet) fn wind_down(&mut self, member: &Member) -> Result<(), Error> {
        match member.phase {
            Phase::Invited => self.leave(member),
            Phase::Entered | Phase::Ending => Ok(()),
            Phase::Created | Phase::Visible => {
                self.estrange(member)?;
                self.set_phase(member, Phase::Ending)
            }
        }
    }

    /// Takes a member out of its relation. Nobody sees it any more by now.
    pub(in crate::fleet) fn leave(&mut self, member: &Member) -> Result<(), Error> {
        self.forget_counterparts(member)?;
        self.touch(&member.unit);
        self.touch(&member.relation);
        self.erase::<Member>(&member.key()).map(drop)
    }

    pub(super) fn count_joined(&mut self, member: &Member, change: i64) -> Result<(), Error> {
        self.store_member(Member {
            joined: member.joined.saturating_add_signed(change),
            ..member.clone()
        })
    }

    /// Notes that a member knows this version of the remote application's settings.
    pub(in crate::fleet) fn record_news_delivered(
        &mut self,
        member: &Member,
        version: u64,
    ) -> Result<(), Error> {
        let is_latest = version == member.remote_version(self);
        self.store_member(Member {
            news: if is_latest { News::Told } else { News::Due },
            ..member.clone()
        })
    }

    /// An application's settings have changed. Those who already have news need no more.
    pub(super) fn spread_news(
        &mut self,
        relation: RelationId,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        let told = (application.clone(), News::Told, relation);
        for member in held(self.lookup(Member::BY_NEWS, &told)) {
            self.store_member(Member {
                news: News::Due,
                ..Member::clone(&member)
            })?;
        }
        Ok(())
    }

    /// An application has gained its first Alive unit, or lost its last.
    pub(in crate::fleet) fn review_gates_facing(
        &mut self,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        let at = |news, relation| (application.clone(), news, RelationId(relation));
        let untold = at(News::Withheld, 0)..=at(News::Due, u64::MAX);
        (held(self.lookup_range(Member::BY_NEWS, untold)).iter())
            .try_for_each(|member| self.store_member(Member::clone(member)))
    }

    /// Every write of a member comes through here, so none gets past the gate.
    fn store_member(&mut self, mut member: Member) -> Result<(), Error> {
        if member.news != News::Told {
            member.news = member.gate(self);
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
        let entered = Member::of_unit(self, unit).filter(|member| member.phase != Phase::Invited);
        entered.map(|member| &member.relation)
    }
}
