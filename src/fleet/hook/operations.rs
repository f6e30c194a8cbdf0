//! Claiming, reporting and resolving hooks.

use std::time::Duration;

use super::agent::LockStanding;
use super::choice::due_hook;
use super::outcome::HookResult;
use super::{Agent, HOOKS, Hook, HookId, HookKind, HookOutcome, HookRetries, Notice};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::relation::{Owner, StoredSettings};
use crate::fleet::{FleetError, TaskError, TaskId, UnitId};
use crate::store::{Row, Transaction};

/// # Hooks: claiming and reporting
impl Transaction<'_> {
    /// Claims a unit's next hook, which is then in flight until it is
    /// [reported](Self::report_hook). Returns `None` if nothing is due, or while the unit or
    /// another on its machine has a hook in flight. While the unit has a failed hook, it gets only
    /// tasks.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such unit, which tells its agent that it is done.
    pub fn claim_hook(&mut self, unit: &UnitId) -> Result<Option<Hook>, Error> {
        self.claim_hook_of(unit, None)
    }

    /// Like [`claim_hook`](Self::claim_hook), but with a lease that the agent can
    /// [extend](Self::extend_hook). If the lease ends, the hook fails and is retried after a
    /// backoff.
    ///
    /// # Errors
    ///
    /// The errors of `claim_hook`, and [`WorkError::ZeroLease`](crate::work::WorkError::ZeroLease).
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
            tx.expire_hooks()?;
            tx.expire_tasks()?;
            let hook = tx.claim_next_hook(unit, lease)?;
            if hook.is_none() {
                tx.ask_for_lock(unit)?;
            }
            Ok(hook)
        })
    }

    /// Claims the next hook of up to `limit` units, the longest waiting first. A result shorter
    /// than `limit` means that no other hook can be claimed. Each machine gets at most one hook,
    /// apart from parallel tasks.
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn claim_hooks(&mut self, limit: usize) -> Result<Vec<Hook>, Error> {
        self.claim_any_hooks(limit, None)
    }

    /// Like [`claim_hooks`](Self::claim_hooks), but each hook has a [lease](Self::lease_hook).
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
            tx.expire_tasks()?;
            let mut hooks = Vec::new();
            // Read the list again after each batch, since a claim can give a new subordinate work,
            // or return nothing because a lease has lapsed. Every attempt takes its unit off the
            // list, so the loop ends.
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

    /// Reports the outcome of a hook in flight. The hook's writes commit atomically with the
    /// report.
    ///
    /// # Errors
    ///
    /// [`FleetError::HookNotInFlight`] if the hook was reported already, its lease has ended, or
    /// its unit was forced. If a write is refused, for example because the unit is no longer the
    /// leader, the whole report fails and the hook stays in flight.
    pub fn report_hook(&mut self, id: &HookId, outcome: HookOutcome) -> Result<(), Error> {
        let hook = self.require_hook_held(id)?.clone();
        if let HookKind::Task { task, .. } = hook.kind {
            return self.cascade(|tx| tx.finish_task(&hook, &task, outcome));
        }
        if outcome.task_failure.is_some() || outcome.results != Default::default() {
            let unit = id.unit.clone();
            return Err(TaskError::NotATask { unit }.into());
        }
        if let HookResult::Failed(reason) = outcome.result {
            let HookRetries(backoff) = self.setting();
            return self.fail_hook(&id.unit, &reason, backoff);
        }
        self.cascade(|tx| tx.finish_hook(&hook, outcome))
    }

    /// Clears a failed hook, so that the unit's next hook is chosen again. The unit gets the same
    /// hook unless something has changed.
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
        self.cascade(|tx| tx.finish_hook(&hook, HookOutcome::succeeded()))
    }

    fn require_failed_hook(&self, id: &HookId) -> Result<Row<Hook>, FleetError> {
        let hook = self.failed_hook(&id.unit).filter(|hook| hook.id == *id);
        hook.ok_or_else(|| FleetError::HookNotFailed { hook: id.clone() })
    }
}

impl Cascade<'_, '_> {
    /// Commits a task's writes and records its result. Any failed hook of the unit stays failed.
    fn finish_task(
        &mut self,
        hook: &Hook,
        task: &TaskId,
        mut outcome: HookOutcome,
    ) -> Result<(), Error> {
        let (results, mut failure) = (
            std::mem::take(&mut outcome.results),
            outcome.task_failure.take(),
        );
        match &outcome.result {
            HookResult::Failed(reason) => failure = failure.or(Some(reason.clone())),
            HookResult::Succeeded => self.commit_writes(hook, outcome)?,
        }
        let agent = self.existing::<Agent>(hook.unit())?;
        let turns = agent.turns.after(self, agent, &hook.kind);
        self.modify(hook.unit(), |agent: &mut Agent| agent.turns = turns)?;
        self.report_task(task, &results, failure.as_deref())
    }

    /// Records that a unit's claim failed because its machine's lock is held, if that was the
    /// reason.
    fn ask_for_lock(&mut self, unit: &UnitId) -> Result<(), Error> {
        match self.peek::<Agent>(unit).and_then(|agent| agent.standing()) {
            Some(LockStanding::Waiting) => self.set_standing(unit, LockStanding::Asking),
            _ => Ok(()),
        }
    }

    fn claim_next_hook(
        &mut self,
        unit: &UnitId,
        lease: Option<Duration>,
    ) -> Result<Option<Hook>, Error> {
        if self.lease_held_by(unit).is_some() {
            self.end_lease_if_overdue(unit.application())?;
        }
        let kind = match due_hook(self, unit) {
            Some(kind) if self.locked_by(unit, &kind).is_none() => kind,
            due => {
                // A Dying unit that has just lost its last hook may be ready for removal.
                if due.is_none() && self.peek::<Agent>(unit).is_some_and(|agent| agent.is_due()) {
                    self.touch(unit);
                }
                return self.record_due(unit, due).map(|()| None);
            }
        };
        self.touch(unit);
        if let HookKind::Created { relation, .. } = kind {
            let member = self.member(unit, relation)?;
            self.enter(&member)?;
        }
        let mut id = HookId {
            unit: unit.clone(),
            number: 0,
            run: self.run(),
        };
        let (agent, machine) = (
            self.existing::<Agent>(unit)?,
            self.lock_for(unit, &kind).cloned(),
        );
        let is_another = agent
            .retried
            .as_ref()
            .is_some_and(|retried| *retried != kind);
        let task = match kind {
            HookKind::Task { task, .. } => Some(task),
            _ => None,
        };
        self.modify(unit, |agent: &mut Agent| {
            id.number = agent.claims;
            agent.claims = agent.claims.wrapping_add(1);
            (agent.due_since, agent.due_at, agent.task) = (None, None, task);
            agent.retried = agent.retried.take().filter(|_| task.is_some());
            agent.lock = machine
                .clone()
                .map(|machine| (machine, LockStanding::Holding));
        })?;
        machine
            .into_iter()
            .for_each(|machine| self.touch_lock(machine));
        let mut hook = Hook {
            id,
            delivers: self.latest_for(unit, &kind),
            kind,
            failure: None,
            earlier_failures: 0,
            since: Some(self.now()),
        };
        if let Some(task) = task {
            self.start_task(&task, &hook, lease)?;
        } else {
            self.hand_over_charm(unit, &hook.kind)?;
            if is_another {
                HOOKS.forget(self, unit)?;
            }
            hook.earlier_failures = HOOKS.begin(self, unit, lease)?;
            self.write(hook.clone())?;
        }
        self.release_hook_unless_received(&hook.id);
        Ok(Some(hook))
    }

    /// The settings version, leadership term or notice posting that a hook covers if it is claimed
    /// now.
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
            _ => Notice::latest_for(self, unit, kind).unwrap_or(0),
        }
    }
}
