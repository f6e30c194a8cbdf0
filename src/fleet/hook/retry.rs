//! The leases of hooks, and automatic retries.

use std::time::Duration;

use super::{Agent, Hook, HookId, HookKind};
use crate::Error;
use crate::fleet::{FleetError, TASKS, TaskState, UnitId};
use crate::store::{Timestamp, Transaction};
use crate::text::bounded;
use crate::work::{Attempts, Backoff, LEASE_ENDED, Overdue};

/// The attempts of hooks. They are keyed by unit, since a unit has one hook at a time.
pub(crate) const HOOKS: Attempts<UnitId> = Attempts::new("hooks");

#[derive(Clone, Copy, Default)]
pub(crate) struct HookRetries(pub(crate) Option<Backoff>);

/// # Hooks: extending and releasing
impl Transaction<'_> {
    /// Extends the [lease](Self::lease_hook) of a hook to at least `length` from now, and returns
    /// its end. For a hook without a lease, this does nothing and returns `None`.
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

    /// Releases every hook [in flight](crate::View::hooks_in_flight). Call this when the host has
    /// restarted and knows that the hooks' agents are gone. Each unit's next hook is chosen again,
    /// as after [`retry_hook`](Self::retry_hook). Each running task fails, since a task must not
    /// run twice. Returns the number of hooks and tasks.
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

    /// Ends the hook leases and backoffs that are overdue, and returns how many there were.
    pub(crate) fn expire_hooks(&mut self) -> Result<usize, Error> {
        HOOKS.expire(self, |tx, overdue| match overdue {
            Overdue::Lease(unit) => {
                // Retry even without a retry policy: a host asks for a lease so that the hook
                // survives the loss of its agent.
                let backoff = tx.setting::<HookRetries>().0.unwrap_or_default();
                tx.fail_hook(unit, LEASE_ENDED, Some(backoff))
            }
            Overdue::Backoff(unit) => tx.release_for_retry(unit),
        })
    }

    /// Returns the claimed hook or task with this id, unless the claim has ended or its lease has
    /// lapsed.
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
