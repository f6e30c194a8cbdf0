//! Updating the state when a hook has succeeded or is skipped.

use super::agent::{CharmHook, UnitStage};
use super::turns::{MAX_STREAK, RoundPosition, RoundStep, Turns};
use super::{Agent, Audience, HOOKS, Hook, HookKind, HookOutcome, QueuedHook, Subject};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::relation::{MemberState, Membership, Owner, Presence, Sequence, StoredSettings};
use crate::fleet::{FleetError, RelationId, UnitId};
use crate::rows::erase_owned;
use crate::store::{Row, View};

impl Cascade<'_, '_> {
    /// Commits a hook's writes, and records that the hook has succeeded.
    pub(super) fn finish_hook(&mut self, hook: &Hook, outcome: HookOutcome) -> Result<(), Error> {
        let unit = hook.unit();
        // Publish the address first, so that an address which the hook wrote itself replaces it.
        if hook.kind == HookKind::ConfigChanged {
            self.publish_new_address(unit)?;
        }
        self.commit_writes(hook, outcome)?;
        let mut agent = Agent::clone(self.existing::<Agent>(unit)?);
        agent.turns = agent.turns.after(self, &agent, &hook.kind);
        agent.finish(hook);
        self.write(agent)?;
        match &hook.kind {
            HookKind::Custom { number, .. } => {
                self.erase::<QueuedHook>(&(unit.clone(), *number))?;
            }
            HookKind::Start => {
                let waiting = Membership::of_unit(self, unit);
                for member in cloned_rows(waiting.filter(|m| m.state == MemberState::Created)) {
                    self.make_visible(&member)?;
                }
                self.show_unknown_if_silent(unit)?;
                self.schedule_update_status(unit)?;
            }
            _ => self.finish_notice(hook)?,
        }
        if let Some(relation) = hook.kind.relation() {
            self.finish_relation_hook(hook, &*self.member(unit, *relation)?)?;
        }
        self.release_hook(unit)
    }

    pub(super) fn commit_writes(&mut self, hook: &Hook, outcome: HookOutcome) -> Result<(), Error> {
        let unit = hook.unit();
        for (relation, writes) in outcome.application_settings.0 {
            self.write_application_settings(unit, relation, writes)?;
        }
        for (relation, writes) in outcome.unit_settings.0 {
            self.write_unit_settings(unit, relation, writes)?;
        }
        if !outcome.leader_settings.0.is_empty() {
            self.write_leader_settings(unit, outcome.leader_settings)?;
        }
        self.edit_secrets(hook, &outcome.secrets)?;
        (outcome.ports).map_or(Ok(()), |ports| self.set_ports(unit, ports))?;
        (outcome.workload_version)
            .map_or(Ok(()), |version| self.set_workload_version(unit, &version))
    }

    fn finish_relation_hook(&mut self, hook: &Hook, member: &Membership) -> Result<(), Error> {
        match &hook.kind {
            HookKind::Created { .. } => self.finish_entering(member),
            HookKind::Joined { unit, .. } => self.record_joined(member, unit),
            HookKind::Changed { unit, relation } => {
                let latest = StoredSettings::version(self, *relation, Owner::Unit(unit.clone()));
                self.record_changed(member, unit, hook.delivers == latest)
            }
            HookKind::ApplicationChanged { .. } => {
                self.record_application_changed(member, hook.delivers)
            }
            HookKind::Departed { unit, .. } => self.record_departed(member, unit),
            HookKind::Broken { .. } => self.leave(member),
            _ => Ok(()),
        }
    }

    pub(super) fn release_hook(&mut self, unit: &UnitId) -> Result<(), Error> {
        HOOKS.forget(self, unit)?;
        self.erase_hook(unit).map(drop)
    }

    /// Erases a unit's claimed hook, and clears the error status and the presence that the hook
    /// kept in place. Returns the hook's kind.
    pub(super) fn erase_hook(&mut self, unit: &UnitId) -> Result<Option<HookKind>, Error> {
        self.touch(unit);
        let Some(hook) = self.erase::<Hook>(unit)? else {
            return Ok(None);
        };
        if hook.failure.is_some() {
            self.update_statuses(unit, |_| {})?;
        }
        if let HookKind::Joined { relation, unit } = &hook.kind {
            let member = self.member(hook.unit(), *relation)?;
            self.drop_presence_if_unused(&Presence::key_in(&member, unit))?;
        }
        Ok(Some(hook.kind.clone()))
    }

    /// Erases all the hook state of a unit that is being removed.
    pub(in crate::fleet) fn erase_hooks_of(&mut self, unit: &UnitId) -> Result<(), Error> {
        erase_owned::<QueuedHook, _, _>(self, unit)?;
        self.cancel_tasks_of(unit)?;
        self.cancel_update_status(unit)?;
        self.erase_notices(&Audience::Unit(unit.clone()))?;
        self.release_hook(unit)?;
        let lock = self
            .erase::<Agent>(unit)?
            .and_then(|agent| agent.lock.clone());
        lock.into_iter()
            .for_each(|(machine, _)| self.touch_lock(machine));
        Ok(())
    }

    pub(super) fn member(
        &self,
        unit: &UnitId,
        relation: RelationId,
    ) -> Result<Row<Membership>, FleetError> {
        self.get(&(unit.clone(), relation)).ok_or_else(|| {
            let unit = unit.clone();
            FleetError::NotInScope { unit, relation }
        })
    }
}

impl Agent {
    fn finish(&mut self, hook: &Hook) {
        self.last_was_custom = matches!(hook.kind, HookKind::Custom { .. });
        (self.owed_change, self.has_failed) = (None, false);
        match (&hook.kind, &mut self.charm) {
            (HookKind::Install, _) => self.stage = UnitStage::Installed,
            (HookKind::Start, _) => self.stage = UnitStage::Started,
            (HookKind::Stop, _) => self.stage = UnitStage::Stopped,
            (HookKind::Remove, _) => self.stage = UnitStage::Removed,
            (HookKind::LeaderElected, _) => self.told_term = Some(hook.delivers),
            (HookKind::Joined { relation, unit }, _) => {
                self.owed_change = Some((*relation, unit.clone()));
            }
            (HookKind::UpgradeCharm, Some(charm)) => {
                charm.owes = Some(CharmHook::ConfigAfterUpgrade);
            }
            (HookKind::ConfigChanged, Some(charm)) => {
                (charm.owes, charm.told) = (None, charm.telling.take());
            }
            _ => {}
        }
    }
}

impl Turns {
    /// Returns the counters as they are after a unit has finished a hook.
    pub(super) fn after(self, view: &View, agent: &Agent, kind: &HookKind) -> Self {
        let notices = match Subject::of(kind) {
            _ if self.must_notices_yield() && !agent.owes_hook() => 0,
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
            .filter(|(turn, _)| turn.step >= RoundStep::ApplicationChanged || self.is_overdue());
        let Some((turn, arrived)) = taken else {
            let ahead = self.ahead.saturating_add(1);
            return Self { ahead, ..self };
        };
        let began = match self.round {
            Some((last, began)) if last < turn && arrived <= began => began,
            _ => Sequence::latest(view),
        };
        Self {
            ahead: if self.is_overdue() { MAX_STREAK - 1 } else { 0 },
            round: Some((turn, began)),
            ..self
        }
    }

    /// A hook's position in the round, and when the units that it concerns arrived.
    fn turn_of(view: &View, agent: &Agent, kind: &HookKind) -> Option<(RoundPosition, Sequence)> {
        let step = match kind {
            HookKind::Departed { .. } => RoundStep::Departed,
            HookKind::Broken { .. } => RoundStep::Broken,
            HookKind::UpgradeCharm | HookKind::ConfigChanged => RoundStep::Charm,
            HookKind::Joined { .. } => RoundStep::Joined,
            HookKind::ApplicationChanged { .. } => RoundStep::ApplicationChanged,
            HookKind::Changed { .. } => RoundStep::Changed,
            _ => return None,
        };
        let mut turn = RoundPosition {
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
