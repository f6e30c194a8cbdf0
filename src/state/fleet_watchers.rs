//! Ready-made watchers for provisioners and agents, and the builder's settings for the fleet.

use super::{State, StateBuilder};
use crate::fleet::{
    Agent, HookRetries, KeptTasks, Machine, MachineId, ProvisioningPolicy, Task, TaskId, UnitId,
};
use crate::watch::{Subscription, Watcher};
use crate::work::Backoff;

/// # Watchers: machines, hooks and tasks
impl State {
    /// Watches one machine, whether or not it exists yet.
    pub fn watch_machine(&self, id: &MachineId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Machine>(view, id.clone()))
    }

    /// Watches the machines that have a [tag](crate::Transaction::set_tags) with this value,
    /// including those that gain or lose the tag.
    pub fn watch_machines_tagged(&self, key: &str, value: &str) -> Watcher {
        self.watch_built_in(|view| {
            Subscription::value(view, Machine::BY_TAG, (key.into(), value.into()))
        })
    }

    /// Wakes a provisioner whenever it may have a start to
    /// [claim](crate::Transaction::claim_starts) or something to
    /// [reconcile](crate::Transaction::reconcile_instances). That is when a start falls due or is
    /// claimed, when a machine is provisioned or removed, when a machine's life advances, and when
    /// a Dying machine becomes empty. A change of status does not wake the watcher. Events hold
    /// [`Machine`] rows.
    pub fn watch_provisioning(&self) -> Watcher {
        self.watch_built_in(|view| Subscription::index(view, Machine::BY_STAGE))
    }

    /// Wakes a unit's agent whenever the unit may have a hook to claim, and when the unit is
    /// removed. After each event, [claim](crate::Transaction::claim_hook) and report hooks until
    /// there is none. The rows in the events are internal, and are not meant to be read.
    pub fn watch_hooks_of(&self, unit: &UnitId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Agent>(view, unit.clone()))
    }

    /// Watches a task for changes of state. Read the task with [`task`](crate::View::task), since
    /// the row in an event has no parameters, message or results.
    pub fn watch_task(&self, id: &TaskId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Task>(view, *id))
    }

    /// Wakes a worker whenever a unit joins or leaves
    /// [`units_with_hook_due`](crate::View::units_with_hook_due). After each event,
    /// [claim](crate::Transaction::claim_hooks) hooks until there is none. The rows in the events
    /// are internal, and are not meant to be read.
    pub fn watch_hooks(&self) -> Watcher {
        self.watch_built_in(|view| Subscription::index(view, Agent::DUE))
    }
}

impl StateBuilder {
    /// Sets the lease and the backoff of starts, how long the cloud's listings can lag, and how
    /// soon a new agent must send a heartbeat.
    pub fn provisioning(mut self, policy: ProvisioningPolicy) -> Self {
        self.schema.set(policy);
        self
    }

    /// Sets how many finished [tasks](crate::Transaction::queue_task) are kept, which is 10,000 by
    /// default and at least one. The tasks that finished first are dropped first.
    pub fn keep_tasks(mut self, count: u64) -> Self {
        self.schema.set(KeptTasks(count.max(1)));
        self
    }

    /// [Retries](crate::Transaction::retry_hook) failed hooks automatically, after a backoff.
    /// Without this setting, or once a hook is out of attempts, a failed hook waits for the host.
    pub fn retry_hooks(mut self, backoff: Backoff) -> Self {
        self.schema.set(HookRetries(Some(backoff)));
        self
    }
}
