//! Ready-made watchers for those who serve machines and units, and the fleet's settings.

use super::{State, StateBuilder};
use crate::fleet::{
    Agent, HookRetries, KeptTasks, Machine, MachineId, ProvisioningPolicy, Task, TaskId, UnitId,
};
use crate::watch::{Subscription, Watcher};
use crate::work::Backoff;

impl State {
    /// Watches one machine, whether or not it exists yet.
    pub fn watch_machine(&self, id: &MachineId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Machine>(view, id.clone()))
    }

    /// Watches the machines that have a [tag](crate::Transaction::set_tags) with this value, as they come, change and go.
    pub fn watch_machines_tagged(&self, key: &str, value: &str) -> Watcher {
        self.watch_built_in(|view| {
            Subscription::value(view, Machine::BY_TAG, (key.into(), value.into()))
        })
    }

    /// Wakes a provisioner whenever it may have a start to [claim](crate::Transaction::claim_starts) or something to
    /// [reconcile](crate::Transaction::reconcile_instances): a start falls due or is claimed, a machine is provisioned or
    /// removed, its life advances, or it is Dying and has just become empty. Statuses do not wake it. Its rows are
    /// [`Machine`]s.
    pub fn watch_provisioning(&self) -> Watcher {
        self.watch_built_in(|view| Subscription::index(view, Machine::BY_STAGE))
    }

    /// Wakes a unit's agent whenever the unit may have a hook to claim, and when it is removed.
    /// After each event, [claim](crate::Transaction::claim_hook) and report until there is none.
    /// Its rows are the engine's own, and are not meant to be read.
    pub fn watch_hooks_of(&self, unit: &UnitId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Agent>(view, unit.clone()))
    }

    /// Wakes whoever waits for a task, whenever its state changes. Read it with [`task`](crate::View::task), since its
    /// row here has no parameters, message or results.
    pub fn watch_task(&self, id: &TaskId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Task>(view, *id))
    }

    /// Wakes a worker whenever a unit joins or leaves
    /// [`units_with_hook_due`](crate::View::units_with_hook_due). After each event,
    /// [claim](crate::Transaction::claim_hooks) until there is none. Its rows are the engine's
    /// own, and are not meant to be read.
    pub fn watch_hooks(&self) -> Watcher {
        self.watch_built_in(|view| Subscription::index(view, Agent::DUE))
    }
}

impl StateBuilder {
    /// Sets the lease and the backoff of starts, how long listings can lag, and how soon an agent has to show up.
    pub fn provisioning(mut self, policy: ProvisioningPolicy) -> Self {
        self.schema.set(policy);
        self
    }

    /// Sets how many finished [tasks](crate::Transaction::queue_task) are kept, which is 10,000 by default and at least one.
    /// The tasks that finished first are dropped first.
    pub fn keep_tasks(mut self, count: u64) -> Self {
        self.schema.set(KeptTasks(count.max(1)));
        self
    }

    /// Has a failed hook [retried](crate::Transaction::retry_hook) by itself, after a backoff. By
    /// default, and once it is out of attempts, it waits for the host.
    pub fn retry_hooks(mut self, backoff: Backoff) -> Self {
        self.schema.set(HookRetries(Some(backoff)));
        self
    }
}
