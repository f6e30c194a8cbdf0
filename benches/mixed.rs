//! A control plane's load on two threads: one writer, and a thousand tasks with various selections.
//! The competing implementations route changes through a hash map, either to a channel for each
//! task or to a broadcast for each selection.

mod support;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, criterion_group, criterion_main};
use parking_lot::Mutex;
use support::peers::{Broadcast, Feed, Routed, Store, TaskChannels};
use support::{ROWS, Server, Status, commit, random_ids, started};
use tokio::sync::Notify;

const COMMITS: u64 = 10_000;
/// The writer yields after each burst of this many commits. The delay of the burst's last commit is
/// sampled.
const BURST: u64 = 100;
const STRIDE: u64 = ROWS / 900;

#[derive(Clone, Copy, PartialEq)]
enum Selection {
    Table,
    Status(Status),
    Key(u64),
}

fn selections() -> impl Iterator<Item = Selection> {
    let statuses = Status::ALL
        .into_iter()
        .cycle()
        .take(90)
        .map(Selection::Status);
    let keys = (0..900).map(|n| Selection::Key(n * STRIDE));
    [Selection::Table; 10]
        .into_iter()
        .chain(statuses)
        .chain(keys)
}

/// Counts deliveries, and times a sample of them.
struct Tally {
    delivered: AtomicUsize,
    /// How many deliveries the writer waits for, once it has made its commits.
    expected: AtomicUsize,
    complete: Notify,
    start: Instant,
    /// When each sampled commit of an iteration began, in nanoseconds.
    committed: Vec<AtomicU64>,
    delays: Mutex<Vec<Duration>>,
}

impl Tally {
    fn sampled(&self, revision: u64) -> Option<&AtomicU64> {
        (revision.is_multiple_of(BURST))
            .then(|| &self.committed[(revision % COMMITS / BURST) as usize])
    }

    fn hear(&self, revision: u64, server: &Server) {
        black_box(server.status);
        if let Some(committed) = self.sampled(revision) {
            let committed = Duration::from_nanos(committed.load(Ordering::Relaxed));
            self.delays.lock().push(self.start.elapsed() - committed);
        }
    }

    fn add(&self, changes: usize) {
        let delivered = self.delivered.fetch_add(changes, Ordering::SeqCst) + changes;
        if delivered == self.expected.load(Ordering::SeqCst) {
            self.complete.notify_one();
        }
    }
}

/// Makes the commits of each iteration, and works out how many deliveries they should cause.
struct Writer<C, N> {
    commit: C,
    next_id: N,
    /// How often each row's status has advanced.
    turns: Vec<u64>,
}

impl<C: Fn(u64), N: FnMut() -> u64> Writer<C, N> {
    async fn iterate(&mut self, tally: &Tally) {
        let watching = Status::ALL.map(|status| {
            selections()
                .filter(|s| *s == Selection::Status(status))
                .count()
        });
        let mut expected = 0;
        for revision in 1..=COMMITS {
            let id = (self.next_id)();
            let status = |turns: u64| watching[((id + turns) % 4) as usize];
            let turns = &mut self.turns[id as usize];
            expected += 10 + status(*turns) + status(*turns + 1);
            expected += usize::from(id.is_multiple_of(STRIDE) && id / STRIDE < 900);
            *turns += 1;
            if let Some(committed) = tally.sampled(revision) {
                committed.store(tally.start.elapsed().as_nanos() as u64, Ordering::Relaxed);
            }
            (self.commit)(id);
            if revision.is_multiple_of(BURST) {
                tokio::task::yield_now().await;
            }
        }
        tally.expected.store(expected, Ordering::SeqCst);
        while tally.delivered.load(Ordering::SeqCst) < expected {
            tally.complete.notified().await;
        }
        tally.expected.store(0, Ordering::SeqCst);
        assert_eq!(tally.delivered.swap(0, Ordering::SeqCst), expected);
    }
}

fn contest<F: Future<Output = ()> + Send + 'static>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    commit: impl Fn(u64) + Send + 'static,
    reader: impl Fn(Selection, Arc<Tally>) -> F,
) {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .build()
        .unwrap();
    let tally = Arc::new(Tally {
        delivered: 0.into(),
        expected: 0.into(),
        complete: Notify::new(),
        start: Instant::now(),
        committed: (0..COMMITS / BURST).map(|_| 0.into()).collect(),
        delays: Mutex::default(),
    });
    selections().for_each(|selection| drop(runtime.spawn(reader(selection, Arc::clone(&tally)))));
    let mut writer = Some(Writer {
        commit,
        next_id: random_ids(ROWS),
        turns: vec![0; ROWS as usize],
    });
    group.bench_function(name, |bencher| {
        bencher.iter(|| {
            let (mut moved, tally) = (writer.take().unwrap(), Arc::clone(&tally));
            let task = runtime.spawn(async move {
                moved.iterate(&tally).await;
                moved
            });
            writer = runtime.block_on(task).ok();
        });
    });
    let mut delays = tally.delays.lock();
    delays.sort();
    if let Some(delay) = delays.get(delays.len() * 99 / 100) {
        println!("fanout_mixed_1000/{name}: p99 delay {delay:.0?}");
    }
}

fn feed<F: Feed>(routed: &mut Routed<F>, selection: Selection) -> &mut F {
    match selection {
        Selection::Table => &mut routed.table,
        Selection::Status(status) => routed.status(status),
        Selection::Key(id) => routed.key(id),
    }
}

fn mixed(criterion: &mut Criterion) {
    let group = &mut criterion.benchmark_group("fanout_mixed_1000");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);

    // Like the broadcast, the log is long enough that no reader lags.
    let state = support::filled(support::builder().log_capacity(COMMITS as usize * 2), ROWS);
    let writer = state.clone();
    contest(
        group,
        "orchstate",
        move |id| commit(&writer, id),
        |selection, tally| {
            let mut watcher = started(match selection {
                Selection::Table => state.watch_table::<Server>(),
                Selection::Status(status) => state.watch_value(Server::BY_STATUS, &status),
                Selection::Key(id) => state.watch_key::<Server>(&id),
            });
            async move {
                while let Ok(event) = watcher.recv_async().await {
                    assert!(!event.is_snapshot(), "a watcher lagged");
                    let mut count = 0;
                    for change in event.rows::<Server>() {
                        tally.hear(change.revision.get(), change.new.or(change.old).unwrap());
                        count += 1;
                    }
                    tally.add(count);
                }
            }
        },
    );

    let store = Arc::new(Store::<Routed<TaskChannels>>::filled());
    let writer = Arc::clone(&store);
    contest(
        group,
        "channels",
        move |id| writer.commit(id),
        |selection, tally| {
            let mut receiver = store.subscribe(|routed| feed(routed, selection).watch());
            async move {
                let mut changes = Vec::new();
                while receiver.recv_many(&mut changes, usize::MAX).await > 0 {
                    changes
                        .iter()
                        .for_each(|change| tally.hear(change.revision, &change.new));
                    tally.add(changes.drain(..).count());
                }
            }
        },
    );

    let store = Arc::new(Store::<Routed<Broadcast>>::filled());
    let writer = Arc::clone(&store);
    contest(
        group,
        "tokio",
        move |id| writer.commit(id),
        |selection, tally| {
            let capacity = if matches!(selection, Selection::Key(_)) {
                64
            } else {
                COMMITS as usize
            };
            let mut receiver =
                store.subscribe(|routed| feed(routed, selection).watch_up_to(capacity));
            async move {
                while let Ok(first) = receiver.recv().await {
                    let changes = [first]
                        .into_iter()
                        .chain(std::iter::from_fn(|| receiver.try_recv().ok()));
                    tally.add(
                        changes
                            .map(|change| tally.hear(change.revision, &change.new))
                            .count(),
                    );
                }
            }
        },
    );
}

criterion_group!(benches, mixed);
criterion_main!(benches);
