//! The cost of passing a key through a queue, compared with a plain commit. Also measures how the
//! costs of late workers and of waiting threads grow.

mod support;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use orchstate::testing::ManualClock;
use orchstate::{Next, Queue, Revision};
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

/// In one iteration, every worker of a queue finishes after its lease has ended, but before
/// `expire` has run.
fn stale_finishes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("work_stale_finishes");
    for workers in [1_000, 10_000] {
        let clock = ManualClock::new();
        let state = clock.install(builder()).queue(SYNC).build().unwrap();
        let claims = state.transact(|tx| {
            (0..workers).try_for_each(|key| tx.enqueue(SYNC, key))?;
            tx.claim(SYNC, usize::MAX)
        });
        let claims = claims.unwrap();
        clock.advance(Duration::from_secs(3600));
        let is_refused = |claim| state.transact(|tx| tx.finish(claim, Next::done())).is_err();
        group.bench_function(BenchmarkId::from_parameter(workers), |bencher| {
            bencher.iter(|| assert!(claims.iter().all(is_refused)));
        });
    }
}

/// In one iteration, each thread waits for a different revision, and a hundred commits are made for
/// each thread.
fn waiting_threads(criterion: &mut Criterion) {
    const COMMITS_EACH: u64 = 100;
    let mut group = criterion.benchmark_group("wait_for_threads");
    for threads in [50, 500] {
        let (state, mut next_id) = (filled(builder(), ROWS), random_ids(ROWS));
        let mut wait_and_commit = || {
            let (state, start) = (&state, state.snapshot().revision().get());
            std::thread::scope(|scope| {
                for revision in (1..=threads).map(|own| Revision::new(start + own * COMMITS_EACH)) {
                    scope.spawn(move || state.wait_for(revision).map(drop).unwrap());
                }
                (0..threads * COMMITS_EACH).for_each(|_| commit(state, next_id()));
            });
        };
        group.bench_function(BenchmarkId::from_parameter(threads), |b| {
            b.iter(&mut wait_and_commit)
        });
    }
}

criterion_group!(benches, cycle, reactions, stale_finishes, waiting_threads);
criterion_main!(benches);
