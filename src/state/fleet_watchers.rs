//! Ready-made watchers for those who serve machines and units.

use super::State;
use crate::fleet::{Machine, MachineId};
use crate::watch::{Subscription, Watcher};

impl State {
    /// Watches one machine, whether or not it exists yet.
    pub fn watch_machine(&self, id: &MachineId) -> Watcher {
        self.watch_built_in(|view| Subscription::key::<Machine>(view, id.clone()))
    }

    /// Wakes a provisioner whenever its [plan](crate::View::provisioner_plan) may have changed:
    /// a machine is added, provisioned or removed, its life advances, or it is Dying and has
    /// just become empty. Statuses do not wake it. Its rows are [`Machine`]s.
    pub fn watch_provisioning(&self) -> Watcher {
        self.watch_built_in(|view| Subscription::index(view, Machine::BY_STAGE))
    }
}
