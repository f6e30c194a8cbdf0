//! Claiming, reporting and resolving hooks.

use std::time::Duration;

use super::choice::next_hook;
use super::outcome::HookResult;
use super::{Agent, HOOKS, Hook, HookId, HookKind, HookOutcome, HookRetries};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::relation::{Owner, StoredSettings};
use crate::fleet::{FleetError, UnitId};
use crate::store::{Row, Transaction};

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
            return self.fail_hook(&id.unit, &reason, backoff);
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
        self.hand_over_charm(unit, &kind)?;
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
        self.release_hook_unless_received(&hook.id);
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
}
