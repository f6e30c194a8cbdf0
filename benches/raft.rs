//! Replicated commits on the nodes of the `raft` example: pipelined, and one at a time.

mod support;

#[path = "../examples/raft"]
#[allow(dead_code, reason = "the example uses the rest")]
mod example {
    pub mod cluster;
    pub mod log;
    pub mod network;
    pub mod node;
    pub mod replica;
}

use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use example::cluster::Cluster;
use example::node::{Node, Result};
use orchstate::{Error, Transaction};
use support::{Server, builder};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

const TASKS: u64 = 256;

fn advance(tx: &mut Transaction<'_>, id: u64) -> Result<(), Error> {
    tx.update(&id, |server: &mut Server| *server = server.advanced())
}

/// Without an outbox only one change set can follow a revision, so the tasks take turns.
async fn serial(leader: Node, turn: Arc<Mutex<()>>, id: u64) -> Result<()> {
    let _turn = turn.lock().await;
    leader.read().await?;
    let ((), changes) = leader.state.prepare(|tx| advance(tx, id))?;
    leader.propose(changes.ok_or("nothing changed")?).await
}

fn raft(criterion: &mut Criterion) {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_time().build().unwrap();
    let start = async {
        let cluster = Cluster::start(builder, Duration::from_millis(2)).await?;
        let leader = cluster.leader().await?.clone();
        let fill = leader.transact(|tx| (0..TASKS).try_for_each(|id| tx.insert(Server::new(id))));
        fill.await.map(|()| leader)
    };
    let (leader, turn) = (runtime.block_on(start).unwrap(), Arc::default());

    let mut group = criterion.benchmark_group("raft_256");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for (name, is_pipelined) in [("pipelined", true), ("serial", false)] {
        let iterate = async || {
            let (before, mut tasks) = (leader.state.snapshot().revision(), JoinSet::new());
            for id in 0..TASKS {
                let (leader, turn) = (leader.clone(), Arc::clone(&turn));
                tasks.spawn(async move {
                    match is_pipelined {
                        true => leader.transact(|tx| advance(tx, id)).await,
                        false => serial(leader, turn, id).await,
                    }
                });
            }
            tasks.join_all().await.into_iter().for_each(Result::unwrap);
            assert_eq!(
                leader.state.snapshot().revision().get(),
                before.get() + TASKS
            );
        };
        group.bench_function(name, |bencher| bencher.iter(|| runtime.block_on(iterate())));
    }
}

criterion_group!(benches, raft);
criterion_main!(benches);
