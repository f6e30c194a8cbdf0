//! Commits reaching watchers, beside a channel per watcher and tokio's broadcast. Every figure
//! includes the commits, every watcher reads a field of every change, and deliveries are counted.
#![allow(
    clippy::redundant_closure,
    reason = "each contestant inlines a reader of its own"
)]

mod support;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use criterion::measurement::WallTime;
use criterion::{Bencher, BenchmarkGroup, Criterion, criterion_group, criterion_main};
use orchstate::{Event, State, Watcher};
use support::peers::{Broadcast, Change, Channels, KeyedChannels, Store, TaskChannels};
use support::{ROWS, Server, commit, random_ids, started};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;

const WATCHERS: usize = 10_000;
const TASKS: usize = 1_000;

/// Reads a field of each change, and counts them.
#[inline(always)]
fn consume(event: &Event) -> usize {
    let Event::Changes(changes) = event else {
        panic!("a watcher lagged");
    };
    let statuses = changes.rows::<Server>().filter_map(|change| change.new);
    statuses
        .map(|server| black_box(server.status))
        .fold(0, |count, _| count + 1)
}

#[inline(always)]
fn consume_peer(change: Arc<Change>) -> usize {
    black_box(change.new.status);
    1
}

#[inline(always)]
fn read(watcher: &mut Watcher) -> usize {
    match watcher.try_recv().unwrap() {
        Some(event) => consume(&event),
        None => 0,
    }
}

/// The same, written as a `for` loop over either kind of event.
#[inline(always)]
fn read_in_a_loop(watcher: &mut Watcher) -> usize {
    let mut count = 0;
    if let Some(event) = watcher.try_recv().unwrap() {
        for change in event.rows::<Server>() {
            if let Some(server) = change.new {
                black_box(server.status);
                count += 1;
            }
        }
    }
    count
}

fn table_watchers(state: &State) -> Vec<Watcher> {
    many(WATCHERS, || started(state.watch_table::<Server>()))
}

fn many<T>(count: usize, make: impl FnMut() -> T) -> Vec<T> {
    std::iter::repeat_with(make).take(count).collect()
}

/// One iteration makes `COMMITS` commits, then has each reader `read` until it has them all. The
/// number is a constant, so that this loop adds as little as it can to every contestant.
fn polled<const COMMITS: usize, R>(
    commit: impl Fn(u64),
    mut readers: Vec<R>,
    read: impl Fn(&mut R) -> usize,
) -> impl FnMut(&mut Bencher<'_>) {
    let mut next_id = random_ids(ROWS);
    move |bencher| {
        bencher.iter(|| {
            (0..COMMITS).for_each(|_| commit(next_id()));
            for reader in &mut readers {
                let mut delivered = 0;
                loop {
                    let more = read(reader);
                    assert!(more > 0);
                    delivered += more;
                    if delivered >= COMMITS {
                        break;
                    }
                }
                assert!(delivered == COMMITS);
            }
        });
    }
}

fn polling(criterion: &mut Criterion) {
    contest::<1>(
        criterion
            .benchmark_group("fanout_each_10000")
            .sample_size(100),
    );
    contest::<100>(
        criterion
            .benchmark_group("fanout_batch_10000")
            .sample_size(20),
    );
}

fn contest<const COMMITS: usize>(group: &mut BenchmarkGroup<'_, WallTime>) {
    let state = support::state();
    let run = polled::<COMMITS, _>(
        |id| commit(&state, id),
        table_watchers(&state),
        |watcher| read(watcher),
    );
    group.bench_function("orchstate", run);

    let store = Store::filled();
    let run = polled::<COMMITS, _>(
        |id| store.commit(id),
        many(WATCHERS, || store.subscribe(Channels::watch)),
        |receiver| receiver.try_recv().map_or(0, consume_peer),
    );
    group.bench_function("channels", run);

    let store = Store::filled();
    let run = polled::<COMMITS, _>(
        |id| store.commit(id),
        many(WATCHERS, || store.subscribe(Broadcast::watch)),
        |receiver| receiver.try_recv().map_or(0, consume_peer),
    );
    group.bench_function("tokio", run);

    other_ways_to_read::<COMMITS>(group, &state);
}

fn other_ways_to_read<const COMMITS: usize>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    state: &State,
) {
    let commit = |id| commit(state, id);
    let run = polled::<COMMITS, _>(commit, table_watchers(state), |watcher| {
        read_in_a_loop(watcher)
    });
    group.bench_function("orchstate_for_loop", run);

    // No watcher is owed what the one before it was.
    let pair = || [Ok(state.watch_all()), state.watch_table::<Server>()].map(started);
    let watchers = many(WATCHERS / 2, pair).into_flattened();
    let run = polled::<COMMITS, _>(commit, watchers, |watcher| read(watcher));
    group.bench_function("orchstate_interleaved", run);

    let watchers = table_watchers(state).into_iter();
    let stoppable = watchers.map(|mut watcher| (watcher.stopper(), watcher));
    let run = polled::<COMMITS, _>(commit, stoppable.collect(), |(_, watcher)| read(watcher));
    group.bench_function("orchstate_stoppable", run);

    // Each event is kept until the next round, so none is reused.
    let keeping = table_watchers(state)
        .into_iter()
        .map(|watcher| (None, watcher));
    let run = polled::<COMMITS, _>(commit, keeping.collect(), |(kept, watcher)| {
        *kept = watcher.try_recv().unwrap();
        kept.as_ref().map_or(0, consume)
    });
    group.bench_function("orchstate_events_kept", run);

    if COMMITS == 1 {
        let watchers = table_watchers(state).into_iter();
        let selecting = watchers.map(|mut watcher| (watcher.channel(), watcher));
        let run = polled::<COMMITS, _>(commit, selecting.collect(), |(ready, watcher)| {
            ready.try_recv().map_or(0, |()| read(watcher))
        });
        group.bench_function("orchstate_select", run);
    }
}

fn keyed(criterion: &mut Criterion) {
    // The watched keys are spread evenly over the table.
    const STRIDE: u64 = ROWS / WATCHERS as u64;
    let watched = || (0..WATCHERS as u64).map(|n| n * STRIDE);
    let mut group = criterion.benchmark_group("fanout_keyed_10000");

    let state = support::state();
    let mut watchers: Vec<_> = watched()
        .map(|id| started(state.watch_key::<Server>(&id)))
        .collect();
    let mut next = random_ids(WATCHERS as u64);
    group.bench_function("orchstate", |bencher| {
        bencher.iter(|| {
            let n = next();
            commit(&state, n * STRIDE);
            assert_eq!(read(&mut watchers[n as usize]), 1);
        });
    });

    let store = Store::<KeyedChannels>::filled();
    let receivers: Vec<_> = watched()
        .map(|id| store.subscribe(|feed| feed.watch(id)))
        .collect();
    let mut next = random_ids(WATCHERS as u64);
    group.bench_function("channels", |bencher| {
        bencher.iter(|| {
            let n = next();
            store.commit(n * STRIDE);
            assert_eq!(receivers[n as usize].try_recv().map(consume_peer), Ok(1));
        });
    });
}

/// Counts deliveries, and tells the committer when every task has had one.
#[derive(Default)]
struct Tally {
    delivered: AtomicUsize,
    complete: Notify,
}

impl Tally {
    fn add(&self, changes: usize) {
        if self.delivered.fetch_add(changes, Ordering::AcqRel) + changes == TASKS {
            self.complete.notify_one();
        }
    }
}

/// One iteration commits from a task, then waits until all the spawned readers have reported.
fn parked<F: Future<Output = ()> + Send + 'static>(
    runtime: Runtime,
    commit: impl Fn(u64) + Send + Sync + 'static,
    mut reader: impl FnMut(Arc<Tally>) -> F,
) -> impl FnMut(&mut Bencher<'_>) {
    let (tally, commit) = (Arc::<Tally>::default(), Arc::new(commit));
    for _ in 0..TASKS {
        runtime.spawn(reader(Arc::clone(&tally)));
    }
    move |bencher| {
        bencher.iter_custom(|iterations| {
            let (tally, commit) = (Arc::clone(&tally), Arc::clone(&commit));
            let committer = runtime.spawn(async move {
                let mut next_id = random_ids(ROWS);
                let start = Instant::now();
                for _ in 0..iterations {
                    commit(next_id());
                    tally.complete.notified().await;
                    assert_eq!(tally.delivered.swap(0, Ordering::AcqRel), TASKS);
                }
                start.elapsed()
            });
            runtime.block_on(committer).unwrap()
        });
    }
}

fn tasks(criterion: &mut Criterion) {
    let one_thread = || Builder::new_current_thread().build().unwrap();
    let two_threads = || {
        Builder::new_multi_thread()
            .worker_threads(2)
            .build()
            .unwrap()
    };
    let runtimes: [(_, &dyn Fn() -> Runtime); 2] = [
        ("fanout_tasks_1000", &one_thread),
        ("fanout_tasks_1000_two_threads", &two_threads),
    ];
    for (name, runtime) in runtimes {
        let mut group = criterion.benchmark_group(name);

        let state = support::state();
        let writer = state.clone();
        let run = parked(
            runtime(),
            move |id| commit(&writer, id),
            |tally| {
                let mut watcher = started(state.watch_table::<Server>());
                async move {
                    while let Ok(event) = watcher.recv_async().await {
                        tally.add(consume(&event));
                    }
                }
            },
        );
        group.bench_function("orchstate", run);

        let store = Arc::new(Store::filled());
        let writer = Arc::clone(&store);
        let run = parked(
            runtime(),
            move |id| writer.commit(id),
            |tally| {
                let mut receiver = store.subscribe(TaskChannels::watch);
                async move {
                    while let Some(change) = receiver.recv().await {
                        tally.add(consume_peer(change));
                    }
                }
            },
        );
        group.bench_function("channels", run);

        let store = Arc::new(Store::filled());
        let writer = Arc::clone(&store);
        let run = parked(
            runtime(),
            move |id| writer.commit(id),
            |tally| {
                let mut receiver = store.subscribe(Broadcast::watch);
                async move {
                    while let Ok(change) = receiver.recv().await {
                        tally.add(consume_peer(change));
                    }
                }
            },
        );
        group.bench_function("tokio", run);
    }
}

criterion_group!(benches, polling, keyed, tasks);
criterion_main!(benches);
