//! Readers that are behind: one slow reader of a large table, and many readers that resume at once.

mod support;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use orchstate::{State, Watcher};
use support::{Server, builder, commit, filled, random_ids, started};

const COMMITS_PER_SECOND: u32 = 20_000;
const PER_ROW: Duration = Duration::from_micros(1);

/// Reads for a while under a steady writer. Returns the numbers of snapshots and of other events
/// that it read.
fn follow(state: &State, rows: u64, mut watcher: Watcher, time: Duration) -> (usize, usize) {
    let (start, is_over) = (Instant::now(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut next_id = random_ids(rows);
            for made in (1..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                commit(state, next_id());
                let due = Duration::from_secs(1) / COMMITS_PER_SECOND * made;
                thread::sleep(due.saturating_sub(start.elapsed()));
            }
        });
        let (mut snapshots, mut others) = (0, 0);
        while start.elapsed() < time {
            let event = watcher.recv().unwrap();
            for _ in event.rows::<Server>() {
                let began = Instant::now();
                while began.elapsed() < PER_ROW {}
            }
            *(if event.is_snapshot() {
                &mut snapshots
            } else {
                &mut others
            }) += 1;
        }
        is_over.store(true, Ordering::Relaxed);
        (snapshots, others)
    })
}

/// Measures the time to create 10,000 watchers and make the first read of each.
fn reconnect(watch: impl Fn(u64) -> Watcher) -> Duration {
    let start = Instant::now();
    let mut watchers = Vec::from_iter((0..10_000).map(watch));
    for watcher in &mut watchers {
        std::hint::black_box(
            watcher
                .try_recv()
                .unwrap()
                .map(|event| event.iter().count()),
        );
    }
    start.elapsed()
}

fn main() {
    // `cargo test --benches` only checks that the benchmark runs.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let (rows, millis) = if measuring {
        (1_000_000, 5000)
    } else {
        (10_000, 100)
    };
    let (state, time) = (filled(builder(), rows), Duration::from_millis(millis));
    let table = || state.watch_table::<Server>().unwrap();
    let (snapshots, others) = follow(&state, rows, table(), time);
    println!("a plain watcher of {rows} rows: {snapshots} snapshots, {others} other events");
    let (snapshots, others) = follow(&state, rows, table().net_on_lag(), time);
    println!("one that asks for net changes: {snapshots} snapshots, {others} other events");
    assert_eq!(snapshots, 1);

    let (position, mut next_id) = (started(Ok(table())).position(), random_ids(10_000));
    (0..8000).for_each(|_| commit(&state, next_id()));
    let key = |id| state.watch_key::<Server>(&id).unwrap();
    let (afresh, resumed) = (reconnect(key), reconnect(|id| key(id).resume(position)));
    println!("10,000 key watchers: {afresh:.1?} afresh, {resumed:.1?} from 8,000 commits ago");
}
