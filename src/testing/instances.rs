//! A simulated cloud of instances, for provisioners.

use std::collections::{BTreeMap, BTreeSet};

use super::FindingKind::{Leak, LiveDeleted, Stuck, Unconverged};
use super::{Fault, Finding, Service};
use crate::fleet::Label;
use crate::{InstanceId, Life, Machine, Nonce, View};

/// A cloud that starts and stops instances, and objects to stopping one that a machine still uses. A start
/// answers with its instance, and a failure or a stop with none.
#[derive(Clone, Debug, Default)]
pub struct Instances {
    running: BTreeMap<InstanceId, (Label, Nonce)>,
    started: u64,
}

/// What a provisioner asks of [`Instances`].
#[derive(Clone, Debug)]
pub enum InstanceCall {
    /// To start one. Each such call starts another.
    Start(Label, Nonce),
    /// To stop one, if it runs.
    Stop(InstanceId),
}

impl Instances {
    /// What runs, as [`provisioner_plan`](View::provisioner_plan) takes it.
    pub fn running(&self) -> impl Iterator<Item = (InstanceId, Label)> {
        (self.running.iter()).map(|(instance, (label, _))| (instance.clone(), label.clone()))
    }

    /// The nonce that a running instance was started with.
    #[must_use]
    pub fn nonce(&self, instance: &InstanceId) -> Option<&Nonce> {
        self.running.get(instance).map(|(_, nonce)| nonce)
    }

    /// Adds an instance that it did not start, for an injected machine.
    pub fn add(&mut self, instance: InstanceId, label: Label, nonce: Nonce) {
        self.running.insert(instance, (label, nonce));
    }

    /// Checks that each instance which a machine that is not Dead records is running, and was started for
    /// it with the nonce that it records.
    ///
    /// # Errors
    ///
    /// [`LiveDeleted`] if it does not run, and otherwise [`Unconverged`].
    pub fn check(&self, view: &View) -> Result<(), Finding> {
        in_use(view).try_for_each(|(machine, instance)| {
            let (id, running) = (machine.id(), self.running.get(instance));
            let (label, nonce) = running.ok_or_else(|| {
                LiveDeleted.found(format!("instance {instance} of machine {id} does not run"))
            })?;
            let is_its_own = *label == machine.label() && machine.check_provisioned(nonce);
            Unconverged.unless(is_its_own, || {
                format!("instance {instance} has another label or nonce than machine {id}")
            })
        })
    }

    /// [`check`](Self::check) for when the provisioner has nothing left to do: nothing else runs, and
    /// the plan is empty.
    ///
    /// # Errors
    ///
    /// Those of `check`, [`Leak`] and [`Stuck`].
    pub fn check_at_rest(&self, view: &View) -> Result<(), Finding> {
        self.check(view)?;
        let used = BTreeSet::from_iter(in_use(view).map(|(_, instance)| instance));
        self.running.keys().try_for_each(|instance| {
            Leak.unless(used.contains(instance), || {
                format!("instance {instance} runs for no machine")
            })
        })?;
        let plan = view.provisioner_plan(self.running());
        Stuck.unless(plan.is_empty(), || {
            format!("the provisioner has left {plan:?}")
        })
    }
}

fn in_use(view: &View) -> impl Iterator<Item = (&Machine, &InstanceId)> {
    let machines = view.machines().filter(|it| it.life() != Life::Dead);
    machines.filter_map(|machine| Some((&**machine, machine.instance()?)))
}

impl Service for Instances {
    type Request = InstanceCall;
    type Answer = Option<InstanceId>;

    fn judge(&mut self, view: &View, call: &InstanceCall) -> Result<(), Finding> {
        let is_stopped = |instance| matches!(call, InstanceCall::Stop(it) if it == instance);
        in_use(view).try_for_each(|(machine, instance)| {
            LiveDeleted.unless(!is_stopped(instance), || {
                format!(
                    "instance {instance} is stopped under machine {}",
                    machine.id()
                )
            })
        })
    }

    fn serve(&mut self, call: &InstanceCall, fault: Option<Fault>) -> Option<InstanceId> {
        match (call, fault) {
            (InstanceCall::Start(label, nonce), None | Some(Fault::FailsHalfway)) => {
                self.started += 1;
                let instance: InstanceId = format!("simulated-{}", self.started).parse().ok()?;
                self.running
                    .insert(instance.clone(), (label.clone(), nonce.clone()));
                fault.is_none().then_some(instance)
            }
            (InstanceCall::Stop(instance), None) => self.running.remove(instance).and(None),
            _ => None,
        }
    }
}
