//! Heap use, as an allocator counts it, compared with a locked `BTreeMap` that has a channel per
//! watcher.

mod support;

use peak_alloc::PeakAlloc;
use support::peers::{Channels, Routed, Store};
use support::{ROWS, Server, commit, random_ids, started};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const IDLE: u64 = 10_000;
const STALLED: usize = 100;

/// Returns the number of bytes that `work` leaves allocated, and its result.
fn retained<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let before = HEAP.current_usage();
    let kept = work();
    (HEAP.current_usage() as f64 - before as f64, kept)
}

fn bytes_each<T>(make: impl FnMut(u64) -> T) -> f64 {
    retained(|| (0..IDLE).map(make).collect::<Vec<_>>()).0 / IDLE as f64
}

fn report(what: &str, ours: f64, channels: f64) {
    println!(
        "{what:<48} {ours:>9.1} {channels:>9.1} {:>7.3}",
        ours / channels
    );
}

fn main() {
    // `cargo test --benches` only checks that the benchmark runs.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let commits = if measuring { 1_000_000 } else { 1_000 };
    println!(
        "{:<48} {:>9} {:>9} {:>7}",
        "", "orchstate", "channels", "ratio"
    );

    let (ours, state) = retained(support::state);
    let (theirs, store) = retained(Store::<Channels>::filled);
    report(
        "bytes per row, the full log included",
        ours / ROWS as f64,
        theirs / ROWS as f64,
    );

    let ours = bytes_each(|_| started(state.watch_table::<Server>()));
    let theirs = bytes_each(|_| store.subscribe(Channels::watch));
    report("bytes per idle table watcher", ours, theirs);

    let keyed = Store::<Routed<Channels>>::filled();
    let ours = bytes_each(|id| started(state.watch_key::<Server>(&id)));
    let theirs = bytes_each(|id| keyed.subscribe(|feed| feed.key(id).watch()));
    report("bytes per idle key watcher", ours, theirs);

    // The watchers stall one by one, so that no two are at the same place in the log.
    let mut next_id = random_ids(ROWS);
    let (ours, _stalled) = retained(|| {
        let stall = |_| {
            let mut watcher = started(state.watch_table::<Server>());
            commit(&state, next_id());
            assert!(watcher.try_recv().unwrap().is_some());
            (1..commits / STALLED).for_each(|_| commit(&state, next_id()));
            watcher
        };
        (0..STALLED).map(stall).collect::<Vec<_>>()
    });
    let (theirs, _stalled) = retained(|| {
        let stall = |_| {
            let receiver = store.subscribe(Channels::watch);
            (0..commits / STALLED).for_each(|_| store.commit(next_id()));
            receiver
        };
        (0..STALLED).map(stall).collect::<Vec<_>>()
    });
    report(
        &format!("MB grown, {STALLED} stalled watchers, {commits} commits"),
        ours / 1e6,
        theirs / 1e6,
    );
}
