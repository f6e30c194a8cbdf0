//! A fleet as format 1 stored it.
//!
//! It is read as it is, and converted by the first operation that writes to it. So an image or a
//! journal opens at the revision that it had, and every replica converts at the same commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::application::StatusSource;
use super::cascade::{Cascade, cloned_rows};
use super::relation::{
    CursorRange, MemberState, Membership, Owner, Presence, Sequence, Setting, StoredSettings,
    UnitEvent,
};
use super::{Agent, Application, Hook, HookKind, Machine, MachineId, RelationId, Unit, UnitId};
use crate::Error;
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};
use crate::text::bounded;

/// A remote unit as one unit saw it. There was one for each pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Counterpart {
    unit: UnitId,
    relation: RelationId,
    remote: UnitId,
    peer: bool,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Standing {
    /// Visible, and not joined.
    New,
    /// Joined, with settings that have not been delivered.
    Changed,
    Known,
    /// Joined, but no longer visible, or the relation is ending.
    Gone,
}

impl Counterpart {
    const BY_NEWS: Index<Self, (UnitId, UnitEvent, bool)> =
        Index::optional("news", |it| Some((it.unit.clone(), it.news()?, it.peer)));

    fn news(&self) -> Option<UnitEvent> {
        match self.standing {
            Standing::New => Some(UnitEvent::Arrival),
            Standing::Changed => Some(UnitEvent::Change),
            Standing::Known => None,
            Standing::Gone => Some(UnitEvent::Departure),
        }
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

/// The first remote unit of which a unit has yet to hear an event.
pub(super) fn first_with<'a>(
    view: &'a View,
    unit: &UnitId,
    event: UnitEvent,
) -> Option<(RelationId, &'a UnitId)> {
    let at = |peer| (unit.clone(), event, peer);
    let first = || (view.lookup_range(Counterpart::BY_NEWS, at(false)..=at(true))).next();
    let first = (view.count::<Counterpart>() > 0).then(first)??;
    Some((first.relation, &first.remote))
}

pub(super) fn joined_units<'a>(
    view: &'a View,
    member: &(UnitId, RelationId),
) -> impl Iterator<Item = &'a UnitId> + use<'a> {
    (view.prefixed::<Counterpart, _>(|(member, _)| member, member))
        .filter(|counterpart| counterpart.standing != Standing::New)
        .map(|counterpart| &counterpart.remote)
}

/// Converts the whole fleet, if it needs it.
pub(super) fn convert(tx: &mut Cascade<'_, '_>) -> Result<(), Error> {
    let applications = cloned_rows(tx.lookup(Application::IN_FORMAT_1, &()));
    if applications.is_empty() {
        return Ok(());
    }
    let now = tx.now();
    for name in applications.iter().map(|it| it.name()) {
        tx.touch(name);
        tx.modify(name, |it: &mut Application| {
            let source = it.status.as_ref().map(|_| StatusSource::Leader);
            it.status_from = source.or(Some(StatusSource::Units));
        })?;
    }
    for hook in cloned_rows(tx.rows::<Hook>().filter(|it| it.failure.is_some())) {
        tx.modify(hook.unit(), |it: &mut Hook| {
            it.failure = it.failure.as_deref().map(bounded);
            it.since = it.since.or(Some(now));
        })?;
        tx.modify(hook.unit(), |it: &mut Agent| it.has_failed = true)?;
    }
    for unit in cloned_rows(tx.rows::<Unit>()) {
        tx.show_statuses(unit.id(), |_| {})?;
    }
    convert_counterparts(tx)?;
    convert_settings(tx)?;
    tx.erase_counters(MachineId::COUNTER, |view, counter| {
        MachineId::of_counter(counter).is_some_and(|id| view.peek::<Machine>(&id).is_none())
    })
}

/// Every unit is taken to have arrived, then to have written, and then, if it has, to have left.
/// A member's cursor stands after as many of those three as it has heard.
fn convert_counterparts(tx: &mut Cascade<'_, '_>) -> Result<(), Error> {
    let (arrived, changed) = (Sequence::issue(tx)?, Sequence::issue(tx)?);
    let left = Sequence::issue(tx)?;
    let mut presences = BTreeMap::new();
    let mut note = |view: &View, member: &Membership, unit: &UnitId, joined_by| {
        let presence = || {
            let own = view.peek::<Membership>(&(unit.clone(), member.relation));
            Presence {
                relation: member.relation,
                scope: member.scope.clone(),
                unit: unit.clone(),
                arrived,
                changed: Some(changed),
                left: (own.is_none_or(|it| it.state != MemberState::Visible)).then_some(left),
                joined_by: 0,
            }
        };
        let entry = presences.entry(Presence::key_in(member, unit));
        entry.or_insert_with(presence).joined_by += joined_by;
    };
    let is_in_view = |it: &&Row<Membership>| it.state == MemberState::Visible || it.is_ending();
    for member in cloned_rows(tx.rows::<Membership>().filter(is_in_view)) {
        let mut member = Membership::clone(&member);
        member.arrived = arrived;
        member.cursor = if member.is_ending() {
            Sequence::END
        } else {
            left
        };
        if !member.is_ending() {
            note(tx, &member, &member.unit, 0);
        }
        if let Some(HookKind::Joined { relation, unit }) =
            tx.get::<Hook>(&member.unit).as_deref().map(Hook::kind)
            && *relation == member.relation
        {
            note(tx, &member, unit, 0);
        }
        let mut ranges: Vec<(u64, Sequence)> = Vec::new();
        for counterpart in cloned_rows(tx.range_prefix::<Counterpart>(&member.key())) {
            tx.erase::<Counterpart>(&counterpart.key())?;
            let is_joined = counterpart.standing != Standing::New;
            note(tx, &member, &counterpart.remote, is_joined.into());
            let Some(event) = counterpart.news() else {
                continue;
            };
            member.news.set(event, Some(counterpart.remote.number()));
            let told = match event {
                UnitEvent::Arrival => Sequence::START,
                UnitEvent::Change => arrived,
                UnitEvent::Departure => changed,
            };
            let number = counterpart.remote.number();
            let below = number.checked_sub(1);
            match ranges
                .last()
                .copied()
                .filter(|(last, _)| Some(*last) == below)
            {
                Some((_, before)) => ranges.truncate(ranges.len() - usize::from(before == told)),
                None => ranges.extend(below.map(|last| (last, member.cursor))),
            }
            ranges.push((number, told));
        }
        for (last, told) in ranges {
            let member = member.key();
            tx.write(CursorRange { member, last, told })?;
        }
        tx.write(member)?;
    }
    presences.into_values().try_for_each(|it| tx.write(it))
}

fn convert_settings(tx: &mut Cascade<'_, '_>) -> Result<(), Error> {
    for stored in cloned_rows(tx.rows::<StoredSettings>()) {
        let mut stored = StoredSettings::clone(&stored);
        for (key, value) in std::mem::take(&mut stored.values) {
            let of = stored.key();
            tx.write(Setting { of, key, value })?;
        }
        let owner = stored.owner.clone();
        tx.write(stored)?;
        if let Owner::Unit(unit) = owner
            && tx.peek::<Unit>(&unit).is_none()
        {
            tx.erase_unread_settings(&unit)?;
        }
    }
    Ok(())
}

/// The times that this layer's rows tell of as past. In formats 1 and 2, the state's time starts at the latest.
pub(crate) fn past_times(view: &View) -> impl Iterator<Item = Timestamp> {
    let machines = view.rows::<Machine>().flat_map(|machine| {
        let statuses = [machine.status().since(), machine.instance_status().since()];
        statuses.into_iter().chain(machine.life_since)
    });
    let units = view.rows::<Unit>().flat_map(|unit| {
        let statuses = [unit.agent_status().since(), unit.workload_status().since()];
        statuses.into_iter().chain(unit.life_since)
    });
    (machines.chain(units))
        .chain(
            view.rows::<Application>()
                .map(|application| application.added_at),
        )
        .chain(view.rows::<Hook>().filter_map(|hook| hook.since))
}
