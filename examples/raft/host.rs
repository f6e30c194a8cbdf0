//! The work that whichever node leads must do, and the cloud that it does it in.

use std::collections::BTreeMap;

use orchstate::{Action, ActionId, InstanceId, MachineId, Nonce, Outcome};

use super::cluster::{Node, Result};

#[derive(Default)]
pub struct Cloud {
    /// The name of each object, by the idempotency key that it was created with.
    pub objects: BTreeMap<ActionId, String>,
    /// Each running instance, with the machine that it was started for.
    pub instances: BTreeMap<InstanceId, MachineId>,
    pub creates_asked: usize,
    pub instances_started: usize,
}

impl Cloud {
    /// Asked again for the same action, it gives the same object.
    pub fn create(&mut self, action: &Action) -> Outcome {
        self.creates_asked += 1;
        self.objects.insert(*action.id(), action.name().into());
        Outcome::created(format!("obj-{}", action.id()))
    }

    pub fn start(&mut self, machine: &MachineId, _: &Nonce) -> Result<InstanceId> {
        self.instances_started += 1;
        let instance: InstanceId = format!("i-{}", self.instances_started).parse()?;
        self.instances.insert(instance.clone(), machine.clone());
        Ok(instance)
    }
}

/// Does a little of each kind of work, and tells whether there was any. It goes by the state
/// alone, so a new leader carries on with whatever the old one left in flight.
pub async fn step(leader: &Node, cloud: &mut Cloud) -> Result<bool> {
    // List the instances before reading the state, so that none is newer than what is read.
    let running = cloud.instances.clone();
    let view = leader.read().await?;
    for action in view.actions_in_flight() {
        let outcome = cloud.create(action);
        (leader.transact(|tx| tx.report(action.id(), outcome))).await?;
    }
    let plan = view.provisioner_plan(running);
    for instance in plan.stop() {
        cloud.instances.remove(instance);
    }
    if let Some(machine) = plan.start().first() {
        let nonce = Nonce::random();
        let instance = cloud.start(machine, &nonce)?;
        (leader.transact(|tx| tx.set_provisioned(machine, instance, &nonce))).await?;
    }
    let claimed = leader.transact(|tx| tx.claim_actions(2)).await?;
    Ok(!claimed.is_empty() || !plan.is_empty())
}
