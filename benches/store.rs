//! Commits, reads and snapshots, compared with a locked `BTreeMap`.

mod support;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use support::peers::{Broadcast, Channels, Store};
use support::{ROWS, Server, builder, commit, filled, random_ids, started};

fn commits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("commit_single");
    let (state, mut next_id) = (support::state(), random_ids(ROWS));
    group.bench_function("orchstate", |b| b.iter(|| commit(&state, next_id())));
    group.bench_function("orchstate_snapshot_held", |bencher| {
        bencher.iter(|| {
            let _held = state.snapshot();
            commit(&state, next_id());
        });
    });
    let (store, mut next_id) = (Store::<Channels>::filled(), random_ids(ROWS));
    group.bench_function("channels", |b| b.iter(|| store.commit(next_id())));
    let (store, mut next_id) = (Store::<Broadcast>::filled(), random_ids(ROWS));
    group.bench_function("tokio", |b| b.iter(|| store.commit(next_id())));
}

fn idle_watchers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("commit_idle");
    for idle in [0, ROWS] {
        // Commits go to even keys and watchers watch odd keys, so no lookup is an easy miss.
        let (state, mut next) = (support::state(), random_ids(ROWS / 2));
        let watch = |n| started(state.watch_key::<Server>(&(n * 2 + 1)));
        let mut watchers: Vec<_> = (0..idle).map(watch).collect();
        let id = BenchmarkId::from_parameter(idle);
        group.bench_function(id, |b| b.iter(|| commit(&state, next() * 2)));
        assert!(
            watchers
                .iter_mut()
                .all(|idle| idle.try_recv().unwrap().is_none())
        );
    }
}

fn reads(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("read_point");
    let (snapshot, mut next_id) = (support::state().snapshot(), random_ids(ROWS));
    group.bench_function("orchstate", |bencher| {
        bencher.iter(|| snapshot.get::<Server>(&next_id()).unwrap().status);
    });
    let (store, mut next_id) = (Store::<Channels>::filled(), random_ids(ROWS));
    group.bench_function("channels", |b| {
        b.iter(|| store.get(next_id()).unwrap().status)
    });
}

fn snapshots(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("snapshot");
    for rows in [1_000, 1_000_000] {
        let mut state = None;
        group.bench_function(BenchmarkId::from_parameter(rows), |bencher| {
            let state = state.get_or_insert_with(|| filled(builder(), rows));
            bencher.iter(|| state.snapshot());
        });
    }
}

criterion_group!(benches, commits, idle_watchers, reads, snapshots);
criterion_main!(benches);
