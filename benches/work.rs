//! A key's way through a queue, beside a plain commit.

mod support;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use orchstate::{Next, Queue};
use support::{ROWS, Server, builder, commit, filled, random_ids};

const SYNC: Queue<u64> = Queue::new("sync");

/// One iteration enqueues a new key, claims the oldest and finishes it, in three transactions.
fn cycle(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("work_cycle");
    for waiting in [1_000, 1_000_000] {
        let mut next_key = random_ids(u64::MAX);
        let state = builder().queue(SYNC).build().unwrap();
        let mut enqueue = || state.transact(|tx| tx.enqueue(SYNC, next_key())).unwrap();
        (0..waiting).for_each(|_| enqueue());
        group.bench_function(BenchmarkId::from_parameter(waiting), |bencher| {
            bencher.iter(|| {
                enqueue();
                let claims = state.transact(|tx| tx.claim(SYNC, 1)).unwrap();
                state
                    .transact(|tx| tx.finish(&claims[0], Next::done()))
                    .unwrap();
            });
        });
        assert_eq!(state.snapshot().queue_stats(SYNC).unwrap().waiting, waiting);
    }
}

fn reactions(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("commit_reacting");
    let reacting = builder().on_change::<Server>(|_, _| Ok(()));
    for (name, builder) in [("none", builder()), ("on_change", reacting)] {
        let (state, mut next_id) = (filled(builder, ROWS), random_ids(ROWS));
        group.bench_function(name, |b| b.iter(|| commit(&state, next_id())));
    }
}

criterion_group!(benches, cycle, reactions);
criterion_main!(benches);
