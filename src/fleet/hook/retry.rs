//! The leases of hooks, and retrying them without the host.

use std::time::Duration;

use super::{Agent, Hook, HookId, HookKind};
use crate::Error;
use crate::fleet::{FleetError, TASKS, TaskState, UnitId};
use crate::store::{Timestamp, Transaction};
use crate::text::bounded;
use crate::work::{Attempts, Backoff, LEASE_ENDED, Overdue};

/// A unit has one hook at a time, so its attempts go by its id.
pub(crate) const HOOKS: Attempts<UnitId> = Attempts::new("hooks");

#[derive(Clone, Copy, Default)]
pub(crate) struct HookRetries(pub(crate) Option<Backoff>);

impl Transaction<'_> {
    /// Makes the [lease](Self::lease_hook) of a hook last at least `length` from now, and gives its end.
    /// One that has no lease stays so.
    ///
    /// # Errors
    ///
    /// [`FleetError::HookNotInFlight`] if its lease has ended, or it was reported or released.
    pub fn extend_hook(
        &mut self,
        id: &HookId,
        length: Duration,
    ) -> Result<Option<Timestamp>, Error> {
        match self.require_hook_held(id)?.kind {
            HookKind::Task { task, .. } => TASKS.extend(self, &task, length),
            _ => HOOKS.extend(self, &id.unit, length),
        }
    }

    /// Forgets every hook [in flight](crate::View::hooks_in_flight), for a host that has restarted and
    /// knows their agents to be gone. Each unit's next one is chosen afresh, as after
    /// [`retry_hook`](Self::retry_hook). Each running task fails, since it must not run twice. Returns how
    /// many hooks and tasks there were.
    ///
    /// # Errors
    ///
    /// None are expected in a state that only this crate's operations have written.
    pub fn release_hooks(&mut self) -> Result<usize, Error> {
        let units: Vec<_> = self
            .hooks_in_flight()
            .map(|hook| hook.unit().clone())
            .collect();
        self.atomically(|tx| {
            units
                .iter()
                .try_for_each(|unit| tx.release_for_retry(unit))?;
            Ok(units.len() + tx.fail_tasks(TaskState::Running, "its agent was lost")?)
        })
    }

    pub(super) fn release_hook_unless_received(&mut self, id: &HookId) {
        self.release_unless_received(std::iter::once(id).cloned(), |tx, id| {
            match tx.require_hook_held(&id)?.kind {
                HookKind::Task { task, .. } => tx.cascade(|tx| tx.requeue_task(&task)),
                _ => tx.release_for_retry(&id.unit),
            }
        });
    }

    /// Ends the leases and the backoffs that are over, and tells how many were.
    pub(crate) fn expire_hooks(&mut self) -> Result<usize, Error> {
        HOOKS.expire(self, |tx, overdue| match overdue {
            Overdue::Lease(unit) => {
                // Whoever asks for a lease wants the hook to outlive its agent.
                let backoff = tx.setting::<HookRetries>().0.unwrap_or_default();
                tx.fail_hook(unit, LEASE_ENDED, Some(backoff))
            }
            Overdue::Backoff(unit) => tx.release_for_retry(unit),
        })
    }

    /// The hook or the task of a claim that still holds.
    pub(in crate::fleet) fn require_hook_held(&self, id: &HookId) -> Result<&Hook, FleetError> {
        let own = self
            .peek::<Hook>(&id.unit)
            .filter(|hook| hook.failure.is_none());
        let hook = match own {
            Some(hook) => (!HOOKS.has_lapsed(self, &id.unit)).then_some(&**hook),
            None => (self.running_task(&id.unit))
                .and_then(|task| task.hook().filter(|_| !TASKS.has_lapsed(self, task.id()))),
        };
        hook.filter(|hook| hook.id == *id)
            .ok_or_else(|| FleetError::HookNotInFlight { hook: id.clone() })
    }

    pub(super) fn fail_hook(
        &mut self,
        unit: &UnitId,
        reason: &str,
        backoff: Option<Backoff>,
    ) -> Result<(), Error> {
        let reason = bounded(reason);
        self.cascade(|tx| {
            match backoff.filter(|backoff| !HOOKS.is_last(tx, unit, *backoff)) {
                Some(backoff) => HOOKS.fail(tx, unit, reason.clone(), backoff, None)?,
                None => HOOKS.forget(tx, unit)?,
            }
            let failure = (Some(reason), Some(tx.now()));
            tx.modify(unit, |hook: &mut Hook| (hook.failure, hook.since) = failure)?;
            tx.modify(unit, |agent: &mut Agent| agent.has_failed = true)?;
            tx.touch(unit);
            tx.update_statuses(unit, |_| {})
        })
    }

    fn release_for_retry(&mut self, unit: &UnitId) -> Result<(), Error> {
        self.cascade(|tx| {
            HOOKS.release(tx, unit)?;
            let retried = tx.erase_hook(unit)?;
            tx.modify(unit, |agent: &mut Agent| agent.retried = retried)
        })
    }
}
