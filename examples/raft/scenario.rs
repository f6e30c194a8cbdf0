//! A leader is lost half way through its work, and another finishes it.

use std::io::Write;

use orchstate::{
    Error, Event, Expr, MachineSpec, Nonce, ResourceSpec, StackId, StackSpec, Template,
    Transaction, Watcher,
};

use super::cluster::{Cluster, Result};
use super::host::{Cloud, step};

pub async fn run(out: &mut impl Write) -> Result<(Cluster, Cloud)> {
    let (cluster, mut cloud) = (Cluster::start().await?, Cloud::default());
    let mut watchers: Vec<_> = (cluster.nodes.iter().map(|node| node.state.watch_all())).collect();
    for watcher in &mut watchers {
        watcher.try_recv()?; // The first event, an empty snapshot.
    }

    let old = cluster.leader().await?;
    let stack = old.transact(deploy).await?;
    step(old, &mut cloud).await?;
    step(old, &mut cloud).await?;
    writeln!(out, "Node {} leads, and gets half way.", old.id)?;

    // It does some more in the cloud, but is cut off before it can record that.
    let view = old.read().await?;
    let action = view.actions_in_flight().next().ok_or("none in flight")?;
    let plan = view.provisioner_plan([]);
    let machine = plan.start().first().ok_or("no machine to start")?;
    let (outcome, nonce) = (cloud.create(action), Nonce::random());
    let instance = cloud.start(machine, &nonce)?;
    let ((), changes) = old.state.prepare(|tx| {
        tx.report(action.id(), outcome)?;
        tx.set_provisioned(machine, &instance, &nonce)
    })?;
    let delayed = changes.ok_or("nothing changed")?;
    cluster.network.cut(old.id);
    let (node, changes) = (old.clone(), delayed.clone());
    let stranded = tokio::spawn(async move { node.propose(changes).await });
    let name = action.name();
    writeln!(out, "It creates {name}, starts {instance}, and is cut off.")?;

    let new = cluster.leader().await?;
    while step(new, &mut cloud).await? {}
    let state = new.read().await?.stack(&stack)?.state();
    writeln!(out, "Node {} takes over. The stack is {state}.", new.id)?;
    let (objects, asked) = (cloud.objects.len(), cloud.creates_asked);
    writeln!(
        out,
        "The cloud made {objects} objects for {asked} requests."
    )?;
    let (running, started) = (cloud.instances.len(), cloud.instances_started);
    writeln!(out, "It runs {running} of the {started} instances started.")?;

    // The state has moved on, so the old proposal has no effect even if Raft commits it.
    let refusal = new.propose(delayed).await.err().ok_or("it took effect")?;
    writeln!(out, "The delayed proposal arrives: {refusal}.")?;

    new.compact().await?;
    cluster.network.heal();
    cluster.settle().await?;
    stranded.await?.err().ok_or("it took effect")?;
    writeln!(out, "Node {} is back, and catches up.", old.id)?;

    for (node, watcher) in cluster.nodes.iter().zip(&mut watchers) {
        writeln!(out, "The watcher on node {} {}.", node.id, heard(watcher)?)?;
    }
    for node in &cluster.nodes {
        let snapshot = node.state.snapshot();
        let (revision, digest) = (snapshot.revision(), snapshot.digest()?);
        writeln!(out, "node {} revision {revision} digest {digest}", node.id)?;
    }
    Ok((cluster, cloud))
}

/// Asks for four machines, and a stack of three servers with a volume each.
pub fn deploy(tx: &mut Transaction<'_>) -> Result<StackId, Error> {
    for _ in 0..4 {
        tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
    }
    let mut template = Template::new();
    for number in 0..3 {
        let volume = format!("volume{number}");
        let server = ResourceSpec::new("Server").property("volume", Expr::resource(&*volume));
        template = template
            .resource(volume, ResourceSpec::new("Volume"))
            .resource(format!("server{number}"), server);
    }
    tx.create_stack("shop", StackSpec::new(template))
}

fn heard(watcher: &mut Watcher) -> Result<String> {
    let mut heard = Vec::new();
    while let Some(event) = watcher.try_recv()? {
        heard.push(match &event {
            Event::Snapshot(_) => format!("got a snapshot at revision {}", event.revision()),
            Event::Changes(_) => format!("heard every commit up to {}", event.revision()),
        });
    }
    Ok(heard.join(", then "))
}
