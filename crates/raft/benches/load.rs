//! Measures three processes on loopback, with disks and TLS, under 256 writers of 256-byte rows.
//!
//! `beside_etcd.py` runs this benchmark, and then etcd. The benchmark prints a name and a figure on
//! each line. `LOAD_SECONDS` and `LOAD_ROWS` set the length of the run and the size of the image.
//! Under `cargo test`, both are small.

#[path = "../examples/cluster/operator.rs"]
mod operator;
#[path = "../examples/cluster/process.rs"]
mod process;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{env, mem};

use bytes::Bytes;
use futures_util::future::try_join_all;
use operator::Operator;
use orchstate::{Record, State, Writable};
use orchstate_raft::Node;
use parking_lot::Mutex;
use process::Failure;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::sleep;

const WRITERS: usize = 256;
const ROW_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Blob {
    id: u64,
    bytes: Bytes,
}

impl Blob {
    fn random(id: u64) -> Self {
        let mut bytes = vec![0; ROW_BYTES];
        fastrand::fill(&mut bytes);
        let bytes = bytes.into();
        Self { id, bytes }
    }
}

impl Record for Blob {
    const TABLE: &'static str = "blobs";
    type Key = u64;

    fn key(&self) -> u64 {
        self.id
    }
}

impl Writable for Blob {}

/// The writes that a node has acknowledged since it was last asked.
#[derive(Default)]
struct Tally {
    writes: u64,
    last: Option<Instant>,
    longest_pause: Duration,
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    if let Some(node) = operator::own_node(State::builder().table::<Blob>()).await? {
        let tally = Arc::default();
        process::answer_with(|command| obey(node.clone(), Arc::clone(&tally), command)).await;
        return Ok(());
    }
    let setting = |name, default| env::var(name).map_or(Ok(default), |text| text.parse::<u64>());
    let is_measured = env::args().any(|argument| argument == "--bench");
    let (seconds, rows) = (
        setting("LOAD_SECONDS", if is_measured { 60 } else { 1 })?,
        setting("LOAD_ROWS", if is_measured { 1_000_000 } else { 1_000 })?,
    );

    // Each write goes to a random one of `rows` keys, so the table grows towards that size.
    let operator = Operator::start_three().await?;
    let leader = start_writers(&operator, rows).await?;
    let start = Instant::now();
    sleep(Duration::from_secs(seconds)).await;
    let (writes, pause) = tally(&operator, leader).await?;
    println!(
        "writes_per_second {:.0}",
        writes / start.elapsed().as_secs_f64()
    );
    println!("longest_pause_ms {pause:.1}");
    drop(operator);

    let mut operator = Operator::start_three().await?;
    operator.ask_leader(&format!("fill {rows}")).await?;
    let leader = start_writers(&operator, rows).await?;
    let start = Instant::now();
    try_join_all(operator.nodes.values().map(|node| node.ask("compact"))).await?;
    println!("image_ms {:.0}", start.elapsed().as_secs_f64() * 1e3);
    println!("image_pause_ms {:.1}", tally(&operator, leader).await?.1);

    let killed = SystemTime::now();
    drop(operator.nodes.remove(&leader));
    operator.ask_leader("one write").await?;
    println!(
        "failover_pause_ms {:.0}",
        killed.elapsed()?.as_secs_f64() * 1e3
    );
    Ok(())
}

/// Starts the writers, resets the leader's tally, and returns the leader.
async fn start_writers(operator: &Operator, rows: u64) -> Result<u64, Failure> {
    try_join_all((operator.nodes.values()).map(|node| node.ask(format!("write {rows}")))).await?;
    sleep(Duration::from_secs(1)).await;
    Ok(operator.ask_leader("tally").await?.0)
}

/// Returns the number of writes, and the longest pause in milliseconds. Fails if another node leads
/// by now.
async fn tally(operator: &Operator, leader: u64) -> Result<(f64, f64), Failure> {
    let answer = operator.nodes[&leader].ask("tally").await?;
    let (writes, pause) = answer.split_once(' ').ok_or("no tally")?;
    Ok((writes.parse()?, pause.parse()?))
}

async fn obey(node: Node, tally: Arc<Mutex<Tally>>, command: String) -> Result<String, Failure> {
    match &command.split(' ').collect::<Vec<_>>()[..] {
        ["fill", rows] => {
            let ids: Vec<u64> = (0..rows.parse()?).collect();
            for ids in ids.chunks(1000) {
                (node.transact(|tx| ids.iter().try_for_each(|id| tx.put(Blob::random(*id)))))
                    .await?;
            }
        }
        ["write", rows] => {
            let rows = rows.parse()?;
            tokio::spawn(async move { node.while_leading(|| write(&node, &tally, rows)).await });
        }
        ["one", "write"] => node.transact(|tx| tx.put(Blob::random(0))).await?,
        ["compact"] => node.compact().await?,
        ["tally"] => {
            node.read().await?;
            let mut tally = tally.lock();
            let open_pause = tally.last.map(|last| last.elapsed()).unwrap_or_default();
            let pause = mem::take(&mut tally.longest_pause).max(open_pause);
            return Ok(format!(
                "{} {}",
                mem::take(&mut tally.writes),
                pause.as_secs_f64() * 1e3
            ));
        }
        other => return operator::obey(&node, other).await,
    }
    Ok("done".into())
}

/// Each writer waits for its write to be acknowledged before it makes the next.
async fn write(node: &Node, tally: &Arc<Mutex<Tally>>, rows: u64) {
    let mut writers = JoinSet::new();
    for _ in 0..WRITERS {
        let (node, tally) = (node.clone(), Arc::clone(tally));
        writers.spawn(async move {
            loop {
                let blob = Blob::random(fastrand::u64(..rows));
                if node.transact(|tx| tx.put(blob)).await.is_err() {
                    return;
                }
                let (mut tally, now) = (tally.lock(), Instant::now());
                let pause = now - tally.last.replace(now).unwrap_or(now);
                tally.longest_pause = tally.longest_pause.max(pause);
                tally.writes += 1;
            }
        });
    }
    writers.join_all().await;
}
