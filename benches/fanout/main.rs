//! The cost of delivering commits to watchers, compared with a channel per watcher and with tokio's
//! broadcast. Every figure includes the commits. Every watcher reads a field of every change, and
//! the deliveries are counted.

mod served;
#[path = "../support/mod.rs"]
mod support;
mod threads;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use criterion::measurement::WallTime;
use criterion::{Bencher, BenchmarkGroup, BenchmarkId, Criterion, criterion_group, criterion_main};
use orchstate::watch::{LentChanges, WatchSet};
use orchstate::{Event, State, TypedWatcher, Watcher};
use support::peers::{Broadcast, Change, Channels, Routed, Store, TaskChannels};
use support::{ROWS, Server, commit, random_ids, started};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;

const WATCHERS: usize = 10_000;
/// The watched keys are spread evenly over the table.
const STRIDE: u64 = ROWS / WATCHERS as u64;
const TASKS: usize = 1_000;

/// Reads a field of each change, and counts the changes.
fn consume(event: &Event) -> usize {
    assert!(!event.is_snapshot(), "a watcher lagged");
    let mut count = 0;
    for change in event.rows::<Server>() {
        if let Some(server) = change.new {
            black_box(server.status);
            count += 1;
        }
    }
    count
}

fn consume_lent(changes: LentChanges<'_, Server>) -> usize {
    assert!(!changes.is_snapshot(), "a watcher lagged");
    let mut count = 0;
    for change in changes {
        if let Some(server) = change.new {
            black_box(server.status);
            count += 1;
        }
    }
    count
}

fn consume_peer(change: Arc<Change>) -> usize {
    black_box(change.new.status);
    1
}

fn read(watcher: &mut Watcher) -> usize {
    match watcher.try_recv().unwrap() {
        Some(event) => consume(&event),
        None => 0,
    }
}

fn table_watchers(state: &State, count: usize) -> Vec<Watcher> {
    many(count, || started(state.watch_table::<Server>()))
}

fn read_lent(watcher: &mut TypedWatcher<Server>) -> usize {
    match watcher.try_recv().unwrap() {
        Some(changes) => consume_lent(changes),
        None => 0,
    }
}

fn typed_watchers(state: &State, count: usize) -> Vec<TypedWatcher<Server>> {
    let watchers = table_watchers(state, count).into_iter();
    watchers.map(|watcher| watcher.typed().unwrap()).collect()
}

fn many<T>(count: usize, make: impl FnMut() -> T) -> Vec<T> {
    std::iter::repeat_with(make).take(count).collect()
}

/// One iteration makes `COMMITS` commits, and then calls `read` on each reader until the reader has
/// every commit. `COMMITS` is a constant, so that this loop adds as little as possible to each
/// contestant's time.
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
    let state = support::state();
    let mut group = criterion.benchmark_group("fanout_each_10000");
    contest::<1>(&mut group, &state, WATCHERS);
    other_ways_to_read::<1>(&mut group, &state);
    let watchers = table_watchers(&state, WATCHERS).into_iter();
    let selecting = watchers.map(|mut watcher| (watcher.channel(), watcher));
    let run = polled::<1, _>(
        |id| commit(&state, id),
        selecting.collect(),
        |(ready, watcher)| ready.try_recv().map_or(0, |()| read(watcher)),
    );
    group.bench_function("orchstate_select", run);
    group.finish();

    contest::<1>(&mut criterion.benchmark_group("fanout_each_10"), &state, 10);

    let mut group = criterion.benchmark_group("fanout_batch_10000");
    contest::<100>(group.sample_size(20), &state, WATCHERS);
    other_ways_to_read::<100>(&mut group, &state);
}

fn contest<const COMMITS: usize>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    state: &State,
    watchers: usize,
) {
    let run = polled::<COMMITS, _>(
        |id| commit(state, id),
        table_watchers(state, watchers),
        read,
    );
    group.bench_function("orchstate", run);

    let store = Store::filled();
    let run = polled::<COMMITS, _>(
        |id| store.commit(id),
        many(watchers, || store.subscribe(Channels::watch)),
        |receiver| receiver.try_recv().map_or(0, consume_peer),
    );
    group.bench_function("channels", run);

    let store = Store::filled();
    let run = polled::<COMMITS, _>(
        |id| store.commit(id),
        many(watchers, || store.subscribe(Broadcast::watch)),
        |receiver| receiver.try_recv().map_or(0, consume_peer),
    );
    group.bench_function("tokio", run);
}

fn other_ways_to_read<const COMMITS: usize>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    state: &State,
) {
    let commit = |id| commit(state, id);

    let watchers = typed_watchers(state, WATCHERS).into_iter();
    let stoppable = watchers.map(|mut watcher| (watcher.stopper(), watcher));
    let run = polled::<COMMITS, _>(commit, stoppable.collect(), |(_, watcher)| {
        read_lent(watcher)
    });
    group.bench_function("orchstate_typed", run);

    // The watchers alternate between two selections.
    let pair = || [Ok(state.watch_all()), state.watch_table::<Server>()].map(started);
    let watchers = many(WATCHERS / 2, pair).into_flattened();
    group.bench_function(
        "orchstate_interleaved",
        polled::<COMMITS, _>(commit, watchers, read),
    );

    let watchers = table_watchers(state, WATCHERS).into_iter();
    let stoppable = watchers.map(|mut watcher| (watcher.stopper(), watcher));
    let run = polled::<COMMITS, _>(commit, stoppable.collect(), |(_, watcher)| read(watcher));
    group.bench_function("orchstate_stoppable", run);

    // Each event is kept until the next round.
    let keeping = table_watchers(state, WATCHERS)
        .into_iter()
        .map(|watcher| (None, watcher));
    let run = polled::<COMMITS, _>(commit, keeping.collect(), |(kept, watcher)| {
        *kept = watcher.try_recv().unwrap();
        kept.as_ref().map_or(0, consume)
    });
    group.bench_function("orchstate_events_kept", run);
}

/// Counts how often any reader is woken.
#[derive(Default)]
struct WakeUps(AtomicUsize);

impl Wake for WakeUps {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// One iteration commits to a random watched key. The commit must wake the key's reader, which then
/// reads the change and waits again.
fn woken<R>(
    commit: impl Fn(u64),
    mut readers: Vec<R>,
    poll: impl Fn(&mut R, &mut Context<'_>) -> Poll<usize>,
) -> impl FnMut(&mut Bencher<'_>) {
    let (wake_ups, mut next) = (Arc::<WakeUps>::default(), random_ids(WATCHERS as u64));
    let waker = Waker::from(Arc::clone(&wake_ups));
    for reader in &mut readers {
        assert!(poll(reader, &mut Context::from_waker(&waker)).is_pending());
    }
    move |bencher| {
        let context = &mut Context::from_waker(&waker);
        bencher.iter(|| {
            let n = next();
            commit(n * STRIDE);
            assert_eq!(wake_ups.0.swap(0, Ordering::Relaxed), 1);
            assert_eq!(poll(&mut readers[n as usize], context), Poll::Ready(1));
            assert!(poll(&mut readers[n as usize], context).is_pending());
        });
    }
}

fn keyed(criterion: &mut Criterion) {
    let watched = || (0..WATCHERS as u64).map(|n| n * STRIDE);
    let mut group = criterion.benchmark_group("fanout_keyed_10000");

    let state = support::state();
    let run = woken(
        |id| commit(&state, id),
        watched()
            .map(|id| started(state.watch_key::<Server>(&id)))
            .collect(),
        |watcher, context| {
            watcher
                .poll_recv(context)
                .map(|event| consume(&event.unwrap()))
        },
    );
    group.bench_function("orchstate", run);

    let store = Store::<Routed<TaskChannels>>::filled();
    let run = woken(
        |id| store.commit(id),
        watched()
            .map(|id| store.subscribe(|feed| feed.key(id).watch()))
            .collect(),
        |receiver, context| {
            receiver
                .poll_recv(context)
                .map(|change| consume_peer(change.unwrap()))
        },
    );
    group.bench_function("channels", run);
}

fn sets(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("watch_set");
    let state = support::state();
    for members in [100, ROWS] {
        let stride = ROWS / members;
        let member = |n| (n, started(state.watch_key::<Server>(&(n * stride))));
        let (mut set, mut next) = (
            WatchSet::from_iter((0..members).map(member)),
            random_ids(members),
        );
        group.bench_function(BenchmarkId::from_parameter(members), |bencher| {
            bencher.iter(|| {
                let n = next();
                commit(&state, n * stride);
                let (heard, event) = set.try_recv().unwrap();
                assert_eq!((heard, consume(&event.unwrap())), (n, 1));
            });
        });
    }
}

/// Counts deliveries, and notifies the committer when every task has had a delivery.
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

        let state = support::state();
        let writer = state.clone();
        let run = parked(
            runtime(),
            move |id| commit(&writer, id),
            |tally| {
                let mut watcher = typed_watchers(&state, 1).remove(0);
                async move {
                    while let Ok(changes) = watcher.recv_async().await {
                        tally.add(consume_lent(changes));
                    }
                }
            },
        );
        group.bench_function("orchstate_typed", run);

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

criterion_group!(
    benches,
    polling,
    keyed,
    sets,
    tasks,
    threads::threads,
    served::served
);
criterion_main!(benches);
