//! A simulated cloud of instances, for provisioners.

use std::collections::BTreeMap;

use super::FindingKind::{Leak, LiveDeleted};
use super::{Fault, Finding, Service};
use crate::fleet::Label;
use crate::{InstanceId, Life, Machine, Nonce, View};

/// A cloud that starts and stops instances, and objects to stopping one that a machine still uses. A start
/// answers with its instance, and a failure or a stop with none.
#[derive(Debug, Default)]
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
    /// What runs, as [`plan_provisioning`](View::plan_provisioning) takes it.
    pub fn running(&self) -> impl Iterator<Item = (InstanceId, Label)> {
        (self.running.iter()).map(|(instance, (label, _))| (instance.clone(), label.clone()))
    }

    /// The nonce that a running instance was started with.
    #[must_use]
    pub fn nonce(&self, instance: &InstanceId) -> Option<&Nonce> {
        self.running.get(instance).map(|(_, nonce)| nonce)
    }

    /// Checks that each machine that is not Dead still has its instance, if it has one of these.
    ///
    /// # Errors
    ///
    /// [`LiveDeleted`].
    pub fn check(&self, view: &View) -> Result<(), Finding> {
        let is_ours = |id: &InstanceId| id.as_str().starts_with("simulated-");
        in_use(view).try_for_each(|(machine, instance)| {
            let label = self.running.get(instance).map(|(label, _)| label);
            let runs = label == Some(&machine.label()) || !is_ours(instance);
            LiveDeleted.unless(runs, || {
                format!("machine {} has lost instance {instance}", machine.id())
            })
        })
    }

    /// [`check`](Self::check) for when the provisioner has nothing left to do: nothing else runs.
    ///
    /// # Errors
    ///
    /// [`LiveDeleted`] or [`Leak`].
    pub fn check_at_rest(&self, view: &View) -> Result<(), Finding> {
        self.check(view)?;
        self.running.keys().try_for_each(|instance| {
            let is_used = in_use(view).any(|(_, used)| used == instance);
            Leak.unless(is_used, || {
                format!("instance {instance} runs for no machine")
            })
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
