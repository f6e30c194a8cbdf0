//! A leader is lost half way through its work, and another finishes it.

use std::io::Write;
use std::time::Duration;

use futures::future::try_join_all;
use orchstate::{
    Error, Event, Expr, MachineSpec, MachineStatus, ResourceSpec, StackId, StackSpec, State,
    Template, Ticket, Transaction, Watcher,
};

use super::cluster::Cluster;
use super::host::{Cloud, step};
use super::node::{Node, Result};

pub async fn run(out: &mut impl Write) -> Result<(Cluster, Cloud)> {
    let mut cluster = Cluster::start(State::builder, Duration::from_millis(2)).await?;
    let mut cloud = Cloud::default();
    let mut watchers: Vec<_> = (cluster.nodes.iter().map(|node| node.state.watch_all())).collect();
    for watcher in &mut watchers {
        watcher.try_recv()?; // The first event, an empty snapshot.
    }

    let old = cluster.leader().await?;
    let stack = old.transact(deploy).await?;
    step(old, &mut cloud).await?;
    step(old, &mut cloud).await?;
    writeln!(out, "Node {} leads, and gets half way.", old.id)?;

    let before = old.state.stats().batches;
    try_join_all((0..100).map(|number| old.transact(move |tx| set_status(tx, number)))).await?;
    let entries = old.state.stats().batches - before;
    writeln!(
        out,
        "100 tasks commit at once, in {entries} of Raft's entries."
    )?;

    // It does some more in the cloud, but is cut off before it can record that.
    let view = old.read().await?;
    let action = view.actions_in_flight().next().ok_or("none in flight")?;
    let start = old.transact(|tx| tx.claim_starts(1)).await?.pop();
    let start = start.ok_or("no machine to start")?;
    let outcome = cloud.create(action);
    let instance = cloud.start(start.label(), start.nonce())?;
    let ((), changes) = old.state.prepare(|tx| {
        tx.report(action.id(), outcome)?;
        tx.set_provisioned(start.machine(), &instance, start.nonce())
    })?;
    let delayed = changes.ok_or("nothing changed")?;
    cluster.network.cut(old.id);
    let stranded = strand(old).await?;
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
    let machine = start.machine();
    new.read()
        .await?
        .authenticate_machine(machine, start.nonce())?;
    writeln!(out, "Machine {machine} has adopted {instance}.")?;

    // The state has moved on, so the old proposal has no effect even if Raft commits it.
    let refusal = new.propose(delayed).await.err().ok_or("it took effect")?;
    writeln!(out, "The delayed proposal arrives: {refusal}.")?;

    new.compact().await?;
    cluster.network.heal();
    cluster.settle().await?;
    writeln!(out, "Node {} is back, and catches up.", old.id)?;
    for ticket in stranded {
        let error = ticket.await.err().ok_or("it took effect")?;
        writeln!(out, "A caller of one of its last batches hears: {error}.")?;
    }
    let old = old.id;

    for (node, watcher) in cluster.nodes.iter().zip(&mut watchers) {
        writeln!(out, "The watcher on node {} {}.", node.id, heard(watcher)?)?;
    }
    let revision = cluster.restart(old).await?.state.snapshot().revision();
    writeln!(
        out,
        "Node {old} restarts on its log, at revision {revision}."
    )?;
    for node in &cluster.nodes {
        let snapshot = node.state.snapshot();
        let (revision, digest) = (snapshot.revision(), snapshot.digest()?);
        writeln!(out, "node {} revision {revision} digest {digest}", node.id)?;
    }
    Ok((cluster, cloud))
}

fn set_status(tx: &mut Transaction<'_>, number: u32) -> Result<(), Error> {
    tx.set_machine_status(
        &"0".parse()?,
        MachineStatus::Started,
        &format!("report {number}"),
    )
}

/// Has a leader that is cut off propose two batches.
async fn strand(leader: &Node) -> Result<Vec<Ticket<()>>> {
    let mut tickets = Vec::new();
    for number in 0..2 {
        tickets.push(leader.state.stage(|tx| set_status(tx, number))?);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(tickets)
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
