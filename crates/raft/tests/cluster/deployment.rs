//! Machines and a stack are deployed in a simulated cloud, while the leader changes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::fleet::{Label, ProvisioningPolicy};
use orchstate::{
    Action, ActionId, Expr, InstanceId, MachineSpec, Outcome, Phase, ResourceSpec, StackSpec,
    State, StateBuilder, Template, Transaction,
};
use orchstate_raft::{Error, Node};
use tokio::time::{sleep, timeout};

use crate::support::{Cluster, eventually};

#[derive(Default)]
struct Cloud {
    /// The name of each object, by the idempotency key that it was created with.
    objects: BTreeMap<ActionId, String>,
    instances: BTreeMap<InstanceId, Label>,
    creates_asked: usize,
    instances_started: usize,
}

impl Cloud {
    fn create(&mut self, action: &Action) -> Outcome {
        self.creates_asked += 1;
        self.objects.insert(*action.id(), action.name().into());
        Outcome::created(format!("obj-{}", action.id()))
    }

    fn start(&mut self, label: &Label) -> InstanceId {
        self.instances_started += 1;
        let instance: InstanceId = format!("i-{}", self.instances_started).parse().unwrap();
        self.instances.insert(instance.clone(), label.clone());
        instance
    }
}

/// Uses short leases, so that a start which a lost leader has claimed is offered again within the
/// test.
fn with_short_leases() -> StateBuilder {
    State::builder().provisioning(ProvisioningPolicy::new().lease(Duration::from_secs(2)))
}

/// Asks for four machines, and a stack of three servers with a volume each.
fn deploy(tx: &mut Transaction<'_>) -> Result<(), orchstate::Error> {
    if tx.machines().count() > 0 {
        return Ok(());
    }
    for _ in 0..4 {
        tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
    }
    let mut template = Template::new();
    for number in 0..3 {
        let volume = format!("volume{number}");
        let server = ResourceSpec::new("Server").property("volume", Expr::resource(&*volume));
        template = (template.resource(volume, ResourceSpec::new("Volume")))
            .resource(format!("server{number}"), server);
    }
    tx.create_stack("shop", StackSpec::new(template)).map(drop)
}

/// Does a little of each kind of work, and returns whether all the work is done. The step depends
/// only on the state, so a new leader continues the work that the old leader left in flight.
async fn step(leader: &Node, cloud: &mut Cloud) -> Result<bool, Error> {
    for action in leader.read().await?.actions_in_flight() {
        let outcome = cloud.create(action);
        leader
            .transact(|tx| tx.report(action.id(), outcome))
            .await?;
    }
    let plan = leader
        .transact(|tx| tx.reconcile_instances(cloud.instances.clone()))
        .await?;
    for instance in plan.stop() {
        cloud
            .instances
            .retain(|id, label| id != instance || label != plan.label_of(instance));
    }
    for start in leader.transact(|tx| tx.claim_starts(1)).await? {
        let instance = cloud.start(start.label());
        leader
            .transact(|tx| tx.set_provisioned(start.machine(), instance, start.nonce()))
            .await?;
    }
    let actions = leader.transact(|tx| tx.claim_actions(2)).await?;
    let view = leader.read().await?;
    Ok(actions.is_empty() && view.machines().all(|machine| machine.instance().is_some()))
}

/// Finishes the work. Checks that every node holds the same deployment, and that the cloud matches
/// it.
async fn finish(cluster: &Cluster, cloud: &mut Cloud) {
    let done = async || {
        step(&cluster.leader().await, cloud)
            .await
            .ok()
            .filter(|is_done| *is_done)
    };
    eventually("the deployment", done).await;
    cluster.wires.heal();
    let view = cluster.settle().await;
    let stack = view.stack_named("shop").unwrap();
    assert_eq!(stack.state(), Phase::CREATE_COMPLETE);
    let resources = view.resources(stack.id()).unwrap();
    let recorded = (resources.iter()).map(|row| (row.physical_id().unwrap().into(), row.name()));
    let made = (cloud.objects.iter()).map(|(key, name)| (format!("obj-{key}"), &**name));
    assert_eq!(BTreeSet::from_iter(recorded), BTreeSet::from_iter(made));
    let recorded = (view.machines()).map(|row| (row.instance().unwrap().clone(), row.label()));
    assert_eq!(BTreeMap::from_iter(recorded), cloud.instances);
    assert_eq!(
        (
            cloud.objects.len(),
            cloud.instances.len(),
            cloud.instances_started
        ),
        (6, 4, 4)
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn a_new_leader_finishes_what_the_old_one_began() {
    let (cluster, mut cloud) = (Cluster::of(3, with_short_leases).await, Cloud::default());
    cluster.transact(deploy).await;
    cluster.transact(|tx| tx.claim_actions(1)).await;
    let start = cluster.transact(|tx| tx.claim_starts(1)).await.remove(0);

    // The old leader does some work in the cloud, and is cut off before it can record the work.
    let old = cluster.leader().await;
    let view = cluster.settle().await;
    let action = view.actions_in_flight().next().unwrap();
    let (outcome, instance) = (cloud.create(action), cloud.start(start.label()));
    cluster.wires.cut(old.id().get());
    let record = old.transact(|tx| {
        tx.report(action.id(), outcome)?;
        tx.set_provisioned(start.machine(), &instance, start.nonce())
    });
    assert!(record.await.is_err());

    finish(&cluster, &mut cloud).await;
    assert!(cloud.creates_asked > 6);
    let view = old.snapshot().unwrap();
    assert_eq!(
        view.machine(start.machine()).unwrap().instance(),
        Some(&instance)
    );
    view.authenticate_machine(start.machine(), start.nonce())
        .unwrap();
}

#[tokio::test]
#[ignore = "slow"]
async fn partitions_in_the_middle_of_work_leak_and_repeat_nothing() {
    let (cluster, mut cloud) = (Cluster::of(3, with_short_leases).await, Cloud::default());
    cluster
        .wires
        .slow_down(Duration::from_millis(2), Duration::ZERO);
    cluster.transact(deploy).await;
    let mut interrupted = 0;
    // A step makes at least six round trips, so each cut falls at a different point in the step.
    for delay in [3, 11, 17] {
        let leader = cluster.leader().await;
        cluster.wires.heal();
        let cut_soon = async {
            sleep(Duration::from_millis(delay)).await;
            cluster.wires.cut(leader.id().get());
        };
        let (done, ()) = tokio::join!(
            timeout(Duration::from_secs(1), step(&leader, &mut cloud)),
            cut_soon
        );
        interrupted += u32::from(!matches!(done, Ok(Ok(_))));
    }
    assert!(interrupted > 0);
    finish(&cluster, &mut cloud).await;
}
