//! What a provisioner should do next, as a pure function of the state and the cloud.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::record::MachineStage;
use super::{InstanceId, Label, Machine, MachineId};
use crate::fleet::{Constraints, Life};
use crate::store::View;

/// What brings the cloud and the machines into line, from [`View::provisioner_plan`].
///
/// A host that stops only what a plan lists harms no instance in use, and leaks none if it
/// crashes between starting an instance and recording it.
///
/// ```
/// use orchstate::{MachineSpec, Nonce, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let label = state.snapshot().provisioner_plan([]).labels()[0].clone();
/// assert_eq!(label.machine(), &id);
///
/// // The first start seemed to time out, so there was a second.
/// let running = [("i-1".parse()?, label.clone()), ("i-2".parse()?, label)];
/// state.transact(|tx| tx.set_provisioned(&id, "i-2", &Nonce::random()))?;
/// assert_eq!(state.snapshot().provisioner_plan(running).stop(), ["i-1"]);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct ProvisionerPlan {
    start: Vec<MachineId>,
    labels: Vec<Label>,
    constraints: Vec<Constraints>,
    mark_dead: Vec<MachineId>,
    stop: Vec<InstanceId>,
    remove: Vec<MachineId>,
}

impl ProvisionerPlan {
    /// The Alive machines without an instance. Start one for each, with its
    /// [label](Self::labels), and record it with [`set_provisioned`](crate::Transaction::set_provisioned).
    #[must_use]
    pub fn start(&self) -> &[MachineId] {
        &self.start
    }

    /// The labels of the machines to [`start`](Self::start), in the same order.
    #[must_use]
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// What the machines to [`start`](Self::start) need, in the same order.
    #[must_use]
    pub fn constraints(&self) -> &[Constraints] {
        &self.constraints
    }

    /// The Dying machines that are empty, for
    /// [`mark_machine_dead`](crate::Transaction::mark_machine_dead).
    #[must_use]
    pub fn mark_dead(&self) -> &[MachineId] {
        &self.mark_dead
    }

    /// The instances that no machine will use again. Stopping them changes no row and so wakes
    /// no watcher: make another plan afterwards.
    #[must_use]
    pub fn stop(&self) -> &[InstanceId] {
        &self.stop
    }

    /// The Dead machines whose instances no longer run, for
    /// [`remove_machine`](crate::Transaction::remove_machine).
    #[must_use]
    pub fn remove(&self) -> &[MachineId] {
        &self.remove
    }

    /// Whether there is nothing to do.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl View {
    /// Plans a provisioner's next steps, given every instance that it sees running, each with the
    /// label that it was started with.
    ///
    /// An instance that no machine records is left alone while its machine is unprovisioned, as
    /// it may be about to be recorded, and if its label is not one that this state gave.
    pub fn provisioner_plan(
        &self,
        running: impl IntoIterator<Item = (InstanceId, Label)>,
    ) -> ProvisionerPlan {
        let (mut seen, mut stop) = (BTreeSet::new(), BTreeSet::new());
        for (instance, label) in running {
            if self.is_abandoned(&instance, &label) {
                stop.insert(instance.clone());
            }
            seen.insert(instance);
        }
        let at = |stage| self.lookup(Machine::BY_STAGE, &stage);
        let runs = |machine: &Machine| machine.instance().is_some_and(|i| seen.contains(i));
        ProvisionerPlan {
            start: at(MachineStage::Unprovisioned)
                .map(|m| m.id.clone())
                .collect(),
            labels: at(MachineStage::Unprovisioned).map(|m| m.label()).collect(),
            constraints: at(MachineStage::Unprovisioned)
                .map(|m| m.constraints.clone())
                .collect(),
            mark_dead: at(MachineStage::Drained).map(|m| m.id.clone()).collect(),
            stop: stop.into_iter().collect(),
            remove: (at(MachineStage::Dead).filter(|m| !runs(m)))
                .map(|m| m.id.clone())
                .collect(),
        }
    }

    fn is_abandoned(&self, instance: &InstanceId, label: &Label) -> bool {
        if let Some(holder) = self.lookup(Machine::BY_INSTANCE, instance).next() {
            return holder.life == Life::Dead;
        }
        let is_own = label.origin.is_some_and(|origin| origin.was_issued(self));
        is_own
            && match self.machine_unless_removed(&label.machine) {
                Ok(Some(machine)) => machine.life == Life::Dead || machine.instance.is_some(),
                Ok(None) => true,
                Err(_never_issued) => false,
            }
    }
}
