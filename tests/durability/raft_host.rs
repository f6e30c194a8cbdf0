//! The hosts of `examples/raft`, on a simulated clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::fleet::ProvisioningPolicy;
use orchstate::{
    Error, Event, Machine, MachineSpec, Nonce, Phase, State, StateBuilder, Timestamp, Transaction,
};
use tokio::time::{Instant, timeout};

use crate::raft::cluster::Cluster;
use crate::raft::host::{Cloud, step};
use crate::raft::node::Result;
use crate::raft::scenario;
use crate::tables::{self, image, next, note, started};

async fn start() -> Result<Cluster> {
    Cluster::start(State::builder, Duration::ZERO).await
}

/// A state on the simulated clock, so that the lease of a start which a lost leader claimed can end.
fn with_short_leases() -> StateBuilder {
    let (boot, policy) = (
        Instant::now(),
        ProvisioningPolicy::new().lease(Duration::from_secs(2)),
    );
    (State::builder().provisioning(policy)).clock(move || Timestamp::UNIX_EPOCH + boot.elapsed())
}

fn add_machine(tx: &mut Transaction<'_>) -> Result<(), Error> {
    tx.add_machine(MachineSpec::new("ubuntu@24.04")).map(drop)
}

/// Every node holds the same finished deployment, and the cloud holds exactly that.
fn assert_deployed(cluster: &Cluster, cloud: &Cloud) {
    let first = &cluster.nodes[0].state;
    assert!((cluster.nodes.iter()).all(|node| image(&node.state) == image(first)));
    let view = first.snapshot();
    let stack = view.stack_named("shop").unwrap();
    assert_eq!(stack.state(), Phase::CREATE_COMPLETE);

    let resources = view.resources(stack.id()).unwrap();
    let recorded = (resources.iter()).map(|row| (row.physical_id().unwrap().into(), row.name()));
    let made = (cloud.objects.iter()).map(|(key, name)| (format!("obj-{key}"), &**name));
    assert_eq!(BTreeSet::from_iter(recorded), BTreeSet::from_iter(made));
    let recorded = (view.machines()).map(|row| (row.instance().unwrap().clone(), row.label()));
    assert_eq!(BTreeMap::from_iter(recorded), cloud.instances);
    assert_eq!((cloud.objects.len(), cloud.instances.len()), (6, 4));
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_finishes_what_the_old_one_began() -> Result<()> {
    let mut output = Vec::new();
    let (cluster, cloud) = scenario::run(&mut output).await?;
    assert_deployed(&cluster, &cloud);
    assert_eq!((cloud.creates_asked, cloud.instances_started), (7, 4));

    let (output, view) = (
        String::from_utf8(output)?,
        cluster.nodes[0].state.snapshot(),
    );
    let (revision, digest) = (view.revision(), view.digest()?);
    let ending = [1, 2, 3].map(|id| format!("node {id} revision {revision} digest {digest}\n"));
    assert!(output.ends_with(&ending.concat()), "{output}");
    for (said, times) in [
        (
            format!("it is stale, as the state is at revision {revision}."),
            1,
        ),
        (format!("got a snapshot at revision {revision}."), 1),
        (format!("heard every commit up to {revision}."), 2),
    ] {
        assert_eq!(output.matches(&said).count(), times, "{said}\n{output}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_partitioned_follower_hears_every_commit_once_the_network_heals() -> Result<()> {
    let cluster = start().await?;
    let leader = cluster.leader().await?;
    let follower = cluster
        .nodes
        .iter()
        .find(|node| node.id != leader.id)
        .unwrap();
    let mut watcher = started(follower.state.watch_all());
    cluster.network.cut(follower.id);
    for _ in 0..5 {
        leader.transact(add_machine).await?;
    }
    assert!(follower.transact(add_machine).await.is_err());
    assert!(watcher.try_recv()?.is_none());

    cluster.network.heal();
    cluster.settle().await?;
    let event = next(&mut watcher);
    assert!(matches!(event, Event::Changes(_)));
    let created = event
        .rows::<Machine>()
        .map(|change| change.new.unwrap().created_revision());
    assert!(created.map(|revision| revision.get()).eq(1..=5));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn of_two_proposals_on_one_revision_only_the_first_takes_effect() -> Result<()> {
    let cluster = start().await?;
    let leader = cluster.leader().await?;
    let [first, second] = [(); 2].map(|()| leader.state.prepare(add_machine).unwrap().1.unwrap());
    leader.propose(first.clone()).await?;
    leader.propose(first).await?;
    assert!(leader.propose(second).await.is_err());
    cluster.settle().await?;
    assert!((cluster.nodes.iter()).all(|node| node.state.snapshot().machines().count() == 1));
    Ok(())
}

/// Until the new leader commits something, the old proposal still fits and can win the race.
#[tokio::test(start_paused = true)]
async fn a_delayed_proposal_that_races_the_new_leader_leaks_and_loses_nothing() -> Result<()> {
    let mut verdicts = BTreeSet::new();
    for delay in [0, 2, 8, 200] {
        let (cluster, mut cloud) = (start().await?, Cloud::default());
        let old = cluster.leader().await?;
        old.transact(scenario::deploy).await?;
        let (machine, nonce) = ("0".parse()?, Nonce::random());
        let instance = cloud.start(&old.read().await?.machine(&machine)?.label(), &nonce)?;
        let ((), delayed) =
            (old.state).prepare(|tx| tx.set_provisioned(&machine, instance, &nonce))?;
        cluster.network.cut(old.id);

        let new = cluster.leader().await?;
        let arrival = async {
            for _ in 0..delay {
                tokio::task::yield_now().await;
            }
            new.propose(delayed.unwrap()).await
        };
        let (_, verdict) = tokio::join!(step(new, &mut cloud), arrival);
        verdicts.insert(verdict.is_ok());
        while step(new, &mut cloud).await? {}
        cluster.network.heal();
        cluster.settle().await?;
        assert_deployed(&cluster, &cloud);
    }
    assert_eq!(verdicts.len(), 2, "it must both win and lose");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_decode_an_entry_stops_rather_than_skip_it() -> Result<()> {
    let cluster = start().await?;
    let leader = cluster.leader().await?;
    let ((), unknown_table) = tables::state().prepare(|tx| tx.put(note(1, "")))?;
    assert!(leader.propose(unknown_table.unwrap()).await.is_err());
    assert!(leader.transact(add_machine).await.is_err());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn partitions_in_the_middle_of_work_leak_and_repeat_nothing() -> Result<()> {
    let mut interrupted = 0;
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let cluster = Cluster::start(with_short_leases, Duration::ZERO).await?;
        let mut cloud = Cloud::default();
        cluster.leader().await?.transact(scenario::deploy).await?;
        for _ in 0..6 {
            let leader = cluster.leader().await?;
            let victim = if random.bool() {
                leader.id
            } else {
                random.u64(1..=3)
            };
            cluster.network.heal();
            let cut_soon = async {
                for _ in 0..random.u32(..60) {
                    tokio::task::yield_now().await;
                }
                cluster.network.cut(victim);
            };
            // A leader that is cut off waits for ever, so its host gives up.
            let work = timeout(Duration::from_secs(1), step(leader, &mut cloud));
            let (done, ()) = tokio::join!(work, cut_soon);
            interrupted += u32::from(!matches!(done, Ok(Ok(_))));
        }
        cluster.network.heal();
        let mut finished = false;
        for _ in 0..100 {
            let leader = cluster.leader().await?;
            if matches!(step(leader, &mut cloud).await, Ok(false)) {
                let view = leader.state.snapshot();
                finished = view.machines().all(|machine| machine.instance().is_some());
                if finished {
                    break;
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        assert!(finished);
        cluster.settle().await?;
        assert_deployed(&cluster, &cloud);
        assert_eq!(cloud.instances_started, 4);
    }
    assert!(interrupted > 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn many_tasks_share_entries_and_each_sees_the_commits_before_its_own() -> Result<()> {
    let cluster = Cluster::start(State::builder, Duration::from_millis(2)).await?;
    let leader = cluster.leader().await?;
    let add = |_| leader.transact(|tx| add_machine(tx).map(|()| tx.machines().count()));
    let counts = futures::future::try_join_all((0..200).map(add)).await?;
    assert!(BTreeSet::from_iter(counts).into_iter().eq(1..=200));
    assert!(leader.state.stats().batches < 20);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_node_that_restarts_alone_never_goes_back() -> Result<()> {
    let mut cluster = start().await?;
    for has_image in [false, true] {
        let leader = cluster.leader().await?.clone();
        leader.transact(add_machine).await?;
        if has_image {
            leader.compact().await?;
        }
        leader.transact(add_machine).await?;
        cluster.settle().await?;
        (1..=3).for_each(|id| cluster.network.cut(id));
        for id in 1..=3 {
            assert_eq!(
                image(&cluster.restart(id).await?.state),
                image(&leader.state)
            );
        }
        cluster.network.heal();
    }
    cluster.leader().await?.transact(add_machine).await
}

#[tokio::test(start_paused = true)]
async fn compacting_finishes_while_an_older_image_is_being_built() -> Result<()> {
    let cluster = start().await?;
    let leader = cluster.leader().await?;
    let slow_disk = leader.storage.image.lock().await;
    leader.raft.trigger().snapshot().await?;
    leader.transact(add_machine).await?;
    let stored = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        drop(slow_disk);
    };
    tokio::join!(leader.compact(), stored).0
}
