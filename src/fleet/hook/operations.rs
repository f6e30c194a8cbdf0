//! Claiming, reporting and resolving hooks.

use std::time::Duration;

use super::agent::UnitStage;
use super::choice::next_hook;
use super::outcome::HookResult;
use super::{Agent, HOOKS, Hook, HookId, HookKind, HookOutcome, HookRetries, QueuedHook};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::relation::{MemberState, Membership, Owner, StoredSettings};
use crate::fleet::{FleetError, RelationId, UnitId};
use crate::store::{Record, Row, Transaction};

impl Transaction<'_> {
    /// Claims a unit's next hook, which is then in flight until it is
    /// [reported](Self::report_hook). There is none if nothing is due, and while another is in
    /// flight or has failed.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such unit, which tells its agent that it is done.
    pub fn claim_hook(&mut self, unit: &UnitId) -> Result<Option<Hook>, Error> {
        self.claim_hook_of(unit, None)
    }

    /// [`claim_hook`](Self::claim_hook) with a lease, which its agent can [extend](Self::extend_hook).
    /// When that ends the hook has failed, and is retried after a backoff.
    ///
    /// # Errors
    ///
    /// Those of `claim_hook`, and [`WorkError::ZeroLease`](crate::work::WorkError::ZeroLease).
    pub fn lease_hook(&mut self, unit: &UnitId, length: Duration) -> Result<Option<Hook>, Error> {
        self.claim_hook_of(unit, Some(length))
    }

    fn claim_hook_of(
        &mut self,
        unit: &UnitId,
        lease: Option<Duration>,
    ) -> Result<Option<Hook>, Error> {
        self.unit(unit)?;
        HOOKS.check_lease(lease)?;
        self.cascade(|tx| {
            tx.expire_hooks()
                .and_then(|_| tx.claim_next_hook(unit, lease))
        })
    }

    /// Claims the next hook of up to `limit` units, the longest waiting first. Fewer than `limit`
    /// means that no other is due.
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn claim_hooks(&mut self, limit: usize) -> Result<Vec<Hook>, Error> {
        self.claim_any_hooks(limit, None)
    }

    /// [`claim_hooks`](Self::claim_hooks), each with a [lease](Self::lease_hook).
    ///
    /// # Errors
    ///
    /// [`WorkError::ZeroLease`](crate::work::WorkError::ZeroLease).
    pub fn lease_hooks(&mut self, limit: usize, length: Duration) -> Result<Vec<Hook>, Error> {
        self.claim_any_hooks(limit, Some(length))
    }

    fn claim_any_hooks(
        &mut self,
        limit: usize,
        lease: Option<Duration>,
    ) -> Result<Vec<Hook>, Error> {
        HOOKS.check_lease(lease)?;
        self.atomically(|tx| {
            tx.expire_hooks()?;
            let mut hooks = Vec::new();
            // A claim can give a new subordinate work, or find that a lease has lapsed. Either
            // way it takes its own unit off the list.
            loop {
                let due = tx.units_with_hook_due().take(limit - hooks.len());
                let due: Vec<_> = due.cloned().collect();
                if due.is_empty() {
                    return Ok(hooks);
                }
                for unit in &due {
                    hooks.extend(tx.cascade(|tx| tx.claim_next_hook(unit, lease))?);
                }
            }
        })
    }

    /// Ends a hook in flight. Its writes commit with it, or not at all.
    ///
    /// # Errors
    ///
    /// [`FleetError::HookNotInFlight`] for a second report, one whose lease has ended, or one for a unit
    /// that was forced.
    /// Those of [`set_unit_settings`](Self::set_unit_settings) and
    /// [`set_application_settings`](Self::set_application_settings) refuse the whole report, and
    /// the hook stays in flight.
    pub fn report_hook(&mut self, id: &HookId, outcome: HookOutcome) -> Result<(), Error> {
        let hook = self.require_hook_held(id)?;
        if let HookResult::Failed(reason) = outcome.result {
            let HookRetries(backoff) = self.setting();
            return self.atomically(|tx| tx.fail_hook(&id.unit, reason, backoff));
        }
        self.cascade(|tx| {
            for (relation, writes) in outcome.application_settings.0 {
                tx.write_application_settings(&id.unit, relation, writes)?;
            }
            for (relation, writes) in outcome.unit_settings.0 {
                tx.write_unit_settings(&id.unit, relation, writes)?;
            }
            tx.finish_hook(&hook)
        })
    }

    /// Forgets a failed hook, so that its unit's next one is chosen afresh. That is the same hook
    /// again unless something has changed.
    ///
    /// # Errors
    ///
    /// [`FleetError::HookNotFailed`] unless this hook is blocking its unit.
    pub fn retry_hook(&mut self, id: &HookId) -> Result<(), Error> {
        self.require_failed_hook(id)?;
        self.cascade(|tx| tx.release_hook(&id.unit))
    }

    /// Counts a failed hook as having succeeded without writes.
    ///
    /// # Errors
    ///
    /// [`FleetError::HookNotFailed`] unless this hook is blocking its unit.
    pub fn skip_hook(&mut self, id: &HookId) -> Result<(), Error> {
        let hook = self.require_failed_hook(id)?;
        self.cascade(|tx| tx.finish_hook(&hook))
    }

    fn require_failed_hook(&self, id: &HookId) -> Result<Row<Hook>, FleetError> {
        let hook = self.failed_hook(&id.unit).filter(|hook| hook.id == *id);
        hook.ok_or_else(|| FleetError::HookNotFailed { hook: id.clone() })
    }
}

impl Cascade<'_, '_> {
    fn claim_next_hook(
        &mut self,
        unit: &UnitId,
        lease: Option<Duration>,
    ) -> Result<Option<Hook>, Error> {
        self.touch(unit);
        if self.lease_held_by(unit).is_some() {
            self.end_lease_if_overdue(unit.application())?;
        }
        let Some(kind) = next_hook(self, unit) else {
            return Ok(None);
        };
        if let HookKind::Created { relation, .. } = kind {
            let member = self.member(unit, relation)?;
            self.enter(&member)?;
        }
        let mut id = HookId {
            unit: unit.clone(),
            number: 0,
            run: self.run(),
        };
        let is_another =
            (self.existing::<Agent>(unit)?.retried.as_ref()).is_some_and(|it| *it != kind);
        self.modify(unit, |agent: &mut Agent| {
            id.number = agent.claims;
            agent.claims = agent.claims.wrapping_add(1);
            (agent.due_since, agent.due_at, agent.retried) = (None, None, None);
        })?;
        if is_another {
            HOOKS.forget(self, unit)?;
        }
        let hook = Hook {
            id,
            delivers: self.latest_for(unit, &kind),
            kind,
            failure: None,
            earlier_failures: HOOKS.begin(self, unit, lease)?,
            since: Some(self.now()),
        };
        self.write(hook.clone())?;
        Ok(Some(hook))
    }

    /// The version or the term that a hook tells of if it is claimed now.
    fn latest_for(&self, unit: &UnitId, kind: &HookKind) -> u64 {
        match kind.clone() {
            HookKind::Changed { relation, unit } => {
                StoredSettings::version(self, relation, Owner::Unit(unit))
            }
            HookKind::ApplicationChanged {
                relation,
                application,
            } => StoredSettings::version(self, relation, Owner::Application(application)),
            HookKind::LeaderElected => self.lease_held_by(unit).map_or(0, |lease| lease.term()),
            _ => 0,
        }
    }

    /// Records that a hook has succeeded.
    fn finish_hook(&mut self, hook: &Hook) -> Result<(), Error> {
        let unit = hook.unit();
        self.release_hook(unit)?;
        self.modify(unit, |agent: &mut Agent| {
            agent.last_was_custom = matches!(hook.kind, HookKind::Custom { .. });
            match &hook.kind {
                HookKind::Install => agent.stage = UnitStage::Installed,
                HookKind::Start => agent.stage = UnitStage::Started,
                HookKind::Stop => agent.stage = UnitStage::Stopped,
                HookKind::Remove => agent.stage = UnitStage::Removed,
                HookKind::LeaderElected => agent.told_term = Some(hook.delivers),
                HookKind::Joined { relation, unit } => {
                    agent.owed_change = Some((*relation, unit.clone()));
                }
                _ => agent.owed_change = None,
            }
        })?;
        if let HookKind::Custom { number, .. } = hook.kind {
            self.erase::<QueuedHook>(&(unit.clone(), number))?;
        }
        match hook.kind.relation() {
            Some(relation) => self.finish_relation_hook(hook, &*self.member(unit, *relation)?),
            None if hook.kind == HookKind::Start => {
                let waiting =
                    Membership::of_unit(self, unit).filter(|m| m.state == MemberState::Created);
                (cloned_rows(waiting).iter()).try_for_each(|member| self.make_visible(member))
            }
            None => Ok(()),
        }
    }

    fn finish_relation_hook(&mut self, hook: &Hook, member: &Membership) -> Result<(), Error> {
        match &hook.kind {
            HookKind::Created { .. } => self.finish_created(member),
            HookKind::Joined { unit, .. } => self.record_joined(member, unit),
            HookKind::Changed { unit, .. } => self.record_changed(member, unit, hook.delivers),
            HookKind::ApplicationChanged { .. } => {
                self.record_application_changed(member, hook.delivers)
            }
            HookKind::Departed { unit, .. } => self.record_departed(member, unit),
            HookKind::Broken { .. } => self.leave(member),
            _ => Ok(()),
        }
    }

    fn finish_created(&mut self, member: &Membership) -> Result<(), Error> {
        let is_ending = !self.unit(&member.unit)?.life.is_alive()
            || !self.relation(&member.relation)?.life.is_alive();
        let stage = self.peek::<Agent>(&member.unit).map(|agent| agent.stage);
        match stage {
            _ if is_ending => self.set_member_state(member, MemberState::Ending),
            Some(UnitStage::Started) => self.make_visible(member),
            _ => self.set_member_state(member, MemberState::Created),
        }
    }

    fn release_hook(&mut self, unit: &UnitId) -> Result<(), Error> {
        self.touch(unit);
        HOOKS.forget(self, unit)?;
        self.erase::<Hook>(unit).map(drop)
    }

    /// Drops all that is kept of the hooks of a unit that is being removed.
    pub(in crate::fleet) fn erase_hooks_of(&mut self, unit: &UnitId) -> Result<(), Error> {
        for queued in cloned_rows(self.range_prefix::<QueuedHook>(unit)) {
            self.erase::<QueuedHook>(&queued.key())?;
        }
        HOOKS.forget(self, unit)?;
        self.erase::<Hook>(unit)?;
        self.erase::<Agent>(unit).map(drop)
    }

    fn member(&self, unit: &UnitId, relation: RelationId) -> Result<Row<Membership>, FleetError> {
        self.get(&(unit.clone(), relation)).ok_or_else(|| {
            let unit = unit.clone();
            FleetError::NotInScope { unit, relation }
        })
    }
}
