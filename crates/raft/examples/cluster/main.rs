//! Three processes on loopback form a cluster. The leader is killed, and a new node takes its
//! place.

mod operator;
mod process;

use operator::Operator;
use orchstate::{Record, Revision, State, Writable};
use orchstate_raft::Node;
use process::Failure;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Job {
    id: u64,
    command: String,
}

impl Record for Job {
    const TABLE: &'static str = "jobs";
    type Key = u64;

    fn key(&self) -> u64 {
        self.id
    }
}

impl Writable for Job {}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    if let Some(node) = operator::own_node(State::builder().table::<Job>()).await? {
        process::answer_with(|command| obey(node.clone(), command)).await;
        return Ok(node.shutdown().await?);
    }

    let mut operator = Operator::start_three().await?;
    println!("Nodes 1, 2 and 3 form a cluster, each in a process with a certificate of its own.");
    let leader = write_jobs(&operator, 0..100).await?;
    println!("Node {leader} leads, and commits 100 jobs.");
    let follower = leader % 3 + 1;
    if let Err(refusal) = operator.nodes[&follower].ask("put 0").await {
        println!("Node {follower} refuses a write: {refusal}.");
    }

    drop(operator.nodes.remove(&leader));
    println!("Node {leader} is killed.");
    let successor = write_jobs(&operator, 100..200).await?;
    println!("Node {successor} takes over, and commits 100 more.");

    operator.add_learner(4).await?;
    operator.ask_leader(&format!("replace {leader} 4")).await?;
    println!("Node 4 joins, catches up, and replaces node {leader}.");

    let (_, revision) = operator.ask_leader("revision").await?;
    for (id, node) in &operator.nodes {
        println!(
            "node {id} {}",
            node.ask(format!("digest {revision}")).await?
        );
    }
    Ok(())
}

/// Writes the jobs, and returns the node that committed the last job.
async fn write_jobs(operator: &Operator, ids: std::ops::Range<u64>) -> Result<u64, Failure> {
    let mut leader = 0;
    for id in ids {
        (leader, _) = operator.ask_leader(&format!("put {id}")).await?;
    }
    Ok(leader)
}

async fn obey(node: Node, command: String) -> Result<String, Failure> {
    match &command.split(' ').collect::<Vec<_>>()[..] {
        ["put", id] => {
            let (id, command) = (id.parse()?, format!("backup --shard {id}"));
            node.transact(|tx| tx.put(Job { id, command })).await?;
            Ok("done".into())
        }
        ["digest", revision] => {
            let snapshot = node.wait_for(Revision::new(revision.parse()?)).await?;
            let (revision, digest) = (snapshot.revision(), snapshot.digest()?);
            Ok(format!("revision {revision} digest {digest}"))
        }
        other => operator::obey(&node, other).await,
    }
}
