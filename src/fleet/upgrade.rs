//! Converting the rows that formats 1 and 2 stored.
//!
//! Old rows are loaded unchanged, and the first cascade converts them. So an image or a journal
//! opens at the revision that it had, and every replica converts at the same commit.

use std::collections::BTreeMap;

use super::application::StatusSource;
use super::cascade::{Cascade, cloned_rows};
use super::relation::{
    Counterpart, CounterpartState, CursorRange, MemberState, Membership, Owner, Presence, Sequence,
    Setting, StoredSettings, UnitEvent,
};
use super::{Agent, Application, Hook, HookKind, Machine, MachineId, Unit, UnitId};
use crate::Error;
use crate::store::{Record, Row, Timestamp, View};
use crate::text::bounded;

impl Cascade<'_, '_> {
    /// Converts every row that an earlier format stored. Each cascade starts with this.
    pub(super) fn upgrade_old_rows(&mut self) -> Result<(), Error> {
        convert_format_1(self)?;
        add_locks(self)
    }
}

/// Converts the agents of formats 1 and 2, which had no machine locks. Every hook in flight gets
/// its machine's lock, so several hooks may share a lock until they end.
fn add_locks(tx: &mut Cascade<'_, '_>) -> Result<(), Error> {
    let agents = tx.lookup(Agent::WITHOUT_LOCK, &());
    let units = Vec::from_iter(agents.map(|agent| agent.key()));
    for unit in &units {
        tx.modify(unit, |agent: &mut Agent| agent.knows_lock = true)?;
        tx.grant_lock_to_hook_in_flight(unit)?;
    }
    units.iter().try_for_each(|unit| tx.update_due(unit))
}

/// Converts the whole fleet, if format 1 stored it.
fn convert_format_1(tx: &mut Cascade<'_, '_>) -> Result<(), Error> {
    let applications = cloned_rows(tx.lookup(Application::IN_FORMAT_1, &()));
    if applications.is_empty() {
        return Ok(());
    }
    let now = tx.now();
    for name in applications.iter().map(|application| application.name()) {
        tx.touch(name);
        tx.modify(name, |application: &mut Application| {
            let source = application.status.as_ref().map(|_| StatusSource::Leader);
            application.status_from = source.or(Some(StatusSource::Units));
        })?;
    }
    for hook in cloned_rows(tx.rows::<Hook>().filter(|hook| hook.failure.is_some())) {
        tx.modify(hook.unit(), |hook: &mut Hook| {
            hook.failure = hook.failure.as_deref().map(bounded);
            hook.since = hook.since.or(Some(now));
        })?;
        tx.modify(hook.unit(), |agent: &mut Agent| agent.has_failed = true)?;
    }
    for unit in cloned_rows(tx.rows::<Unit>()) {
        tx.update_statuses(unit.id(), |_| {})?;
    }
    convert_counterparts(tx)?;
    convert_settings(tx)?;
    tx.erase_counters(MachineId::COUNTER, |view, counter| {
        MachineId::of_counter(counter).is_some_and(|id| view.peek::<Machine>(&id).is_none())
    })
}

/// Replaces counterparts with presences and cursors.
///
/// The conversion invents three events for every unit: an arrival, then a write, and then a
/// departure if the unit has left. A member's cursor is placed after the last of those that the
/// member was told of.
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
                left: (own.is_none_or(|own| own.state != MemberState::Visible)).then_some(left),
                joined_by: 0,
            }
        };
        let entry = presences.entry(Presence::key_in(member, unit));
        entry.or_insert_with(presence).joined_by += joined_by;
    };
    let is_in_view =
        |member: &&Row<Membership>| member.state == MemberState::Visible || member.is_ending();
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
            let is_joined = counterpart.standing != CounterpartState::New;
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
    presences
        .into_values()
        .try_for_each(|presence| tx.write(presence))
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
            tx.erase_unneeded_settings(&unit)?;
        }
    }
    Ok(())
}

/// The past times that the fleet's rows record. When formats 1 and 2 are loaded, the state's time
/// starts at the latest such time.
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
