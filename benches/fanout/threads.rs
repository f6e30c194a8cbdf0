//! One commit wakes threads that block in `recv`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use criterion::{Bencher, Criterion};

use crate::support::peers::{Channels, Store};
use crate::support::{self, ROWS, Server, commit, random_ids, started};
use crate::{consume, consume_lent, consume_peer, many};

const THREADS: usize = 64;

/// One iteration commits, and then waits until each thread has read the commit. The threads end
/// when the store is dropped.
fn blocked<R: Send + 'static>(
    commit: impl Fn(u64),
    readers: Vec<R>,
    recv: fn(&mut R) -> Option<usize>,
) -> impl FnMut(&mut Bencher<'_>) {
    let (delivered, mut next_id) = (Arc::new(AtomicUsize::new(0)), random_ids(ROWS));
    for mut reader in readers {
        let (delivered, committer) = (Arc::clone(&delivered), thread::current());
        thread::spawn(move || {
            while let Some(changes) = recv(&mut reader) {
                if delivered.fetch_add(changes, Ordering::AcqRel) + changes == THREADS {
                    committer.unpark();
                }
            }
        });
    }
    move |bencher| {
        bencher.iter(|| {
            commit(next_id());
            while delivered.load(Ordering::Acquire) < THREADS {
                thread::park();
            }
            assert_eq!(delivered.swap(0, Ordering::AcqRel), THREADS);
        });
    }
}

pub fn threads(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fanout_threads_64");

    let state = support::state();
    let watchers = many(THREADS, || started(state.watch_table::<Server>()));
    let run = blocked(
        move |id| commit(&state, id),
        watchers,
        |watcher| watcher.recv().ok().map(|event| consume(&event)),
    );
    group.bench_function("orchstate", run);

    let state = support::state();
    let watchers = crate::typed_watchers(&state, THREADS);
    let run = blocked(
        move |id| commit(&state, id),
        watchers,
        |watcher| watcher.recv().ok().map(consume_lent),
    );
    group.bench_function("orchstate_typed", run);

    let store = Store::filled();
    let receivers = many(THREADS, || store.subscribe(Channels::watch));
    let run = blocked(
        move |id| store.commit(id),
        receivers,
        |receiver| receiver.recv().ok().map(consume_peer),
    );
    group.bench_function("channels", run);
}
