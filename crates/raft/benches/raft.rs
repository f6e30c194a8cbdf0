//! Replicated commits on three nodes that are 2 ms apart: pipelined, and one at a time.

#[path = "../tests/cluster/support.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;
#[path = "../tests/cluster/wires.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod wires;

use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use orchstate::{Index, Indexes, Record, State, Writable};
use serde::{Deserialize, Serialize};
use support::Cluster;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

const TASKS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Status {
    Pending,
    Starting,
    Running,
    Stopped,
}

impl Status {
    fn nth(number: usize) -> Self {
        [Self::Pending, Self::Starting, Self::Running, Self::Stopped][number % 4]
    }
}

/// The same row as in the core's benchmarks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Server {
    id: u64,
    name: String,
    image: String,
    zone: String,
    status: Status,
}

impl Server {
    fn new(id: u64) -> Self {
        Self {
            id,
            name: format!("server-{id}"),
            image: "ubuntu@24.04".into(),
            zone: format!("zone-{}", id % 3),
            status: Status::nth(id as usize),
        }
    }

    fn advance(&mut self) {
        *self = Self {
            status: Status::nth(self.status as usize + 1),
            ..self.clone()
        };
    }
}

impl Record for Server {
    const TABLE: &'static str = "servers";
    type Key = u64;

    fn key(&self) -> u64 {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Index::new("status", |server: &Self| server.status));
    }
}

impl Writable for Server {}

fn raft(criterion: &mut Criterion) {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_time().build().unwrap();
    let cluster = runtime.block_on(Cluster::of(3, || State::builder().table::<Server>()));
    cluster
        .wires
        .slow_down(Duration::from_millis(2), Duration::ZERO);
    runtime.block_on(cluster.transact(|tx| (0..TASKS).try_for_each(|id| tx.put(Server::new(id)))));
    let (leader, turn) = (
        runtime.block_on(cluster.leader()),
        Arc::<Mutex<()>>::default(),
    );
    let revision = || leader.snapshot().unwrap().revision().get();

    let mut group = criterion.benchmark_group("raft_256");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for (name, is_pipelined) in [("pipelined", true), ("serial", false)] {
        let iterate = async || {
            let (before, mut tasks) = (revision(), JoinSet::new());
            for id in 0..TASKS {
                let (leader, turn) = (leader.clone(), Arc::clone(&turn));
                tasks.spawn(async move {
                    let _turn = match is_pipelined {
                        true => None,
                        false => Some(turn.lock().await),
                    };
                    leader.transact(|tx| tx.update(&id, Server::advance)).await
                });
            }
            tasks.join_all().await.into_iter().for_each(Result::unwrap);
            assert_eq!(revision(), before + TASKS);
        };
        group.bench_function(name, |bencher| bencher.iter(|| runtime.block_on(iterate())));
    }
}

criterion_group!(benches, raft);
criterion_main!(benches);
