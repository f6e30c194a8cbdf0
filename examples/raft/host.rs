//! The work that whichever node leads must do, and the cloud that it does it in.

use std::collections::BTreeMap;

use orchstate::fleet::Label;
use orchstate::{Action, ActionId, InstanceId, Nonce, Outcome};

use super::node::{Node, Result};

#[derive(Default)]
pub struct Cloud {
    /// The name of each object, by the idempotency key that it was created with.
    pub objects: BTreeMap<ActionId, String>,
    /// Each running instance, with the label that it was started with.
    pub instances: BTreeMap<InstanceId, Label>,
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

    pub fn start(&mut self, label: &Label, _: &Nonce) -> Result<InstanceId> {
        self.instances_started += 1;
        let instance: InstanceId = format!("i-{}", self.instances_started).parse()?;
        self.instances.insert(instance.clone(), label.clone());
        Ok(instance)
    }

    pub fn stop_if_labelled(&mut self, instance: &InstanceId, label: &Label) {
        if self.instances.get(instance) == Some(label) {
            self.instances.remove(instance);
        }
    }
}

/// Does a little of each kind of work, and tells whether there was any. It goes by the state
/// alone, so a new leader carries on with whatever the old one left in flight. It adopts the
/// instance of an unanswered start, and a start that made none is due again after its lease.
pub async fn step(leader: &Node, cloud: &mut Cloud) -> Result<bool> {
    let view = leader.read().await?;
    for action in view.actions_in_flight() {
        let outcome = cloud.create(action);
        (leader.transact(|tx| tx.report(action.id(), outcome))).await?;
    }
    let listing = cloud.instances.clone();
    let plan = (leader.transact(|tx| tx.reconcile_instances(listing))).await?;
    for instance in plan.stop() {
        cloud.stop_if_labelled(instance, plan.label_of(instance));
    }
    let starts = leader.transact(|tx| tx.claim_starts(1)).await?;
    for start in &starts {
        let instance = cloud.start(start.label(), start.nonce())?;
        (leader.transact(|tx| tx.set_provisioned(start.machine(), instance, start.nonce())))
            .await?;
    }
    let actions = leader.transact(|tx| tx.claim_actions(2)).await?;
    Ok(!actions.is_empty() || !starts.is_empty() || !plan.is_empty())
}
