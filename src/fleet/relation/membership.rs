//! One unit's part in one relation, from before its `created` hook to after its `broken`.

use serde::{Deserialize, Serialize};

use super::news::sequence::{Sequence, UnitEvent};
use super::{MemberScope, RelationId};
use crate::fleet::{ApplicationName, UnitId};
use crate::store::{Index, Indexes, Record, Row, View};

/// A unit that belongs in a relation, and has not left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Membership {
    pub(in crate::fleet) unit: UnitId,
    pub(in crate::fleet) relation: RelationId,
    /// The application whose units this unit sees.
    pub(in crate::fleet) remote: ApplicationName,
    #[serde(rename = "reach")]
    pub(in crate::fleet) scope: MemberScope,
    #[serde(rename = "phase")]
    pub(in crate::fleet) state: MemberState,
    /// How many remote units this unit has run `joined` for, and not yet `departed`.
    pub(in crate::fleet) joined: u64,
    #[serde(rename = "news")]
    pub(super) delivery: Delivery,
    /// Whether the unit is on the side of the implicit endpoint, which runs no hooks.
    #[serde(default)]
    pub(in crate::fleet) is_implicit: bool,
    /// When the unit became visible.
    #[serde(default)]
    pub(in crate::fleet) arrived: Sequence,
    /// The cursor for the remote units that no `CursorRange` covers.
    #[serde(default)]
    pub(in crate::fleet) cursor: Sequence,
    #[serde(default, rename = "unit_news")]
    pub(in crate::fleet) news: News,
    /// Where searches for news can start, sorted by kind of event and then by unit number. A member
    /// has bookmarks only while it catches up with a large side.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub(super) bookmarks: Box<[Bookmark]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum MemberState {
    /// The unit is not in scope yet.
    #[serde(rename = "invited")]
    Outside,
    /// The unit has claimed `created`, and must finish that hook whatever happens.
    Entered,
    /// The unit has finished `created`, but not its own `start`.
    Created,
    Visible,
    /// The unit has finished `created`, and the unit or the relation is Dying.
    Ending,
    /// Like `Ending`, but in a peer relation that the unit will outlive.
    Dropped,
}

/// Whether a visible member has been told of the remote application's latest settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Delivery {
    #[serde(rename = "told")]
    Delivered,
    /// The member has not been told, and must first join one of that application's units.
    Withheld,
    Due,
}

/// A member's witnesses. For each kind of event that the member has yet to be told of, the witness
/// is the number of one remote unit with such an event. The other remote units need a search only
/// when something happens to the witness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::fleet) struct News([Option<u64>; 3]);

impl News {
    pub(super) const EVENTS: [UnitEvent; 3] =
        [UnitEvent::Departure, UnitEvent::Arrival, UnitEvent::Change];

    pub(in crate::fleet) fn set(&mut self, event: UnitEvent, witness: Option<u64>) {
        self.0[event as usize] = witness;
    }

    pub(in crate::fleet) fn witness(self, event: UnitEvent) -> Option<u64> {
        self.0[event as usize]
    }

    pub(in crate::fleet) fn events(self) -> impl Iterator<Item = UnitEvent> {
        Self::EVENTS
            .into_iter()
            .filter(move |event| self.witness(*event).is_some())
    }
}

/// The units of one application in one scope of a relation.
pub(super) type Side = (RelationId, MemberScope, ApplicationName);

/// Records that no remote unit numbered up to `last` has an undelivered `event` at or before
/// `heard`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Bookmark {
    pub(super) event: UnitEvent,
    pub(super) last: u64,
    pub(super) heard: Sequence,
}

/// Something that a member waits to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fleet) enum Pending {
    Created,
    Unit(UnitEvent),
    ApplicationChanged,
    Broken,
    /// The member must enter or leave its scope without running a hook.
    Move,
}

impl Membership {
    /// Lists a unit's memberships by what they wait for. The `bool` sorts peer relations last.
    const BY_PENDING: Index<Self, (UnitId, Pending, bool, RelationId)> =
        Index::multi("pending", |member| {
            let own = match (member.state, member.delivery) {
                (MemberState::Outside, _) if member.is_implicit => Some(Pending::Move),
                (MemberState::Outside | MemberState::Entered, _) => Some(Pending::Created),
                (MemberState::Visible, Delivery::Due) => Some(Pending::ApplicationChanged),
                (MemberState::Ending, _) if !member.is_peer() => Some(Pending::Broken),
                (MemberState::Dropped, _) if member.joined == 0 => Some(Pending::Move),
                _ => None,
            };
            let all = member.news.events().map(Pending::Unit).chain(own);
            let at = |pending| {
                (
                    member.unit.clone(),
                    pending,
                    member.is_peer(),
                    member.relation,
                )
            };
            all.map(at).collect()
        });

    const BY_RELATION: Index<Self, RelationId> = Index::new("relation", |member| member.relation);

    /// Lists the members that watch a side, by their witness for each kind of event. Departure
    /// witnesses are never looked up, so they are left out.
    const BY_NEWS: Index<Self, (Side, UnitEvent, Option<u64>)> = Index::multi("news", |member| {
        let events = News::EVENTS.into_iter().filter(|_| member.is_watching());
        let listed = events.map(|event| (event, member.news.witness(event)));
        let listed =
            listed.filter(|(event, witness)| *event != UnitEvent::Departure || witness.is_none());
        listed
            .map(|(event, witness)| (member.remote_side(), event, witness))
            .collect()
    });

    pub(super) const BY_DELIVERY: Index<Self, (ApplicationName, Delivery, RelationId)> =
        Index::optional("delivery", |m| {
            (m.is_watching()).then(|| (m.remote.clone(), m.delivery, m.relation))
        });

    /// A unit's memberships that wait for `pending`, in the order in which they are served.
    pub(in crate::fleet) fn needing<'a>(
        view: &'a View,
        unit: &UnitId,
        pending: Pending,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        Self::needing_from(view, unit, pending, (false, RelationId(0)))
    }

    /// Like [`needing`](Self::needing), but starts at the position `from`, given as `(is_peer,
    /// id)`.
    pub(in crate::fleet) fn needing_from<'a>(
        view: &'a View,
        unit: &UnitId,
        pending: Pending,
        from: (bool, RelationId),
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let at = |(is_peer, relation)| (unit.clone(), pending, is_peer, relation);
        let last = (true, RelationId(u64::MAX));
        view.lookup_range(Self::BY_PENDING, at(from)..=at(last))
    }

    /// The least `Pending` among a unit's memberships.
    pub(in crate::fleet) fn first_pending(view: &View, unit: &UnitId) -> Option<Pending> {
        let first = (unit.clone(), Pending::Created, false, RelationId(0));
        let (((listed, pending, ..), _), _) =
            view.declared_entries(Self::BY_PENDING, &(first..)).next()?;
        (listed == unit).then_some(*pending)
    }

    /// The members that watch a side and have this witness for `event`. A witness of `None` selects
    /// the members without such news.
    pub(super) fn watching<'a>(
        view: &'a View,
        side: Side,
        event: UnitEvent,
        witness: Option<u64>,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        view.lookup(Self::BY_NEWS, &(side, event, witness))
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

    /// Whether the unit is a principal that gets a subordinate from the remote application.
    pub(in crate::fleet) fn hosts_remote(&self) -> bool {
        matches!(&self.scope, MemberScope::Container(principal) if *principal == self.unit)
    }

    pub(in crate::fleet) fn is_peer(&self) -> bool {
        self.scope == MemberScope::Peers
    }

    pub(in crate::fleet) fn is_ending(&self) -> bool {
        matches!(self.state, MemberState::Ending | MemberState::Dropped)
    }

    /// Whether the unit is told of events on the other side.
    pub(super) fn is_watching(&self) -> bool {
        self.state == MemberState::Visible && !self.is_implicit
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
            .add(Self::BY_PENDING)
            .add(Self::BY_RELATION)
            .add(Self::BY_NEWS)
            .add(Self::BY_DELIVERY);
    }
}

/// # Relations: scopes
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
