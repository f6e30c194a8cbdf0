//! Memory stays bounded, as an allocator counts it.

#[path = "support/tables.rs"]
mod tables;

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Wake, Waker};

use orchstate::{State, Watcher};
use peak_alloc::PeakAlloc;
use tables::{CROWD, Item, Note, builder, item, next, note, put, remove, started};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// More than the log and the test harness vary by, and far less than a leak in any of these loops.
const SLACK: isize = 64 * 1024;

/// The bytes that `work` leaves allocated.
fn growth(work: impl FnOnce()) -> isize {
    let before = HEAP.current_usage();
    work();
    HEAP.current_usage() as isize - before as isize
}

/// Runs `test` while no other does, on a state whose log is already full.
fn alone(test: impl FnOnce(State)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let state = builder().log_capacity(256).build().unwrap();
    churn(&state, 1000);
    test(state);
}

fn churn(state: &State, rounds: u32) {
    for round in 0..rounds {
        put(state, item(round as u16, round));
        remove(state, round as u16);
    }
}

fn every_kind(state: &State) -> [Watcher; 4] {
    [
        state.watch_all(),
        state.watch_table::<Item>().unwrap(),
        state.watch_key::<Item>(&0).unwrap(),
        state.watch_value(Item::BY_GROUP, &0).unwrap(),
    ]
}

#[test]
fn watchers_that_are_never_read_stall_or_leak_pin_nothing() {
    alone(|state| {
        let _unread = every_kind(&state);
        std::mem::forget(every_kind(&state).map(started));
        let mut stalling: Vec<_> = (0..10)
            .flat_map(|_| every_kind(&state).map(started))
            .collect();
        let _armed: Vec<_> = stalling
            .iter_mut()
            .step_by(3)
            .map(Watcher::channel)
            .collect();
        let grown = growth(|| {
            for watcher in &mut stalling {
                churn(&state, 1);
                next(watcher);
                churn(&state, 500);
            }
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn a_million_subscriptions_to_different_keys_leave_nothing_behind() {
    #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Wide {
        id: u32,
    }
    record!(Wide, "wide", id: u32);

    alone(|_| {
        let state = State::builder().table::<Wide>().build().unwrap();
        let _steady = state.watch_key::<Wide>(&u32::MAX).unwrap();
        let grown = growth(|| (0..1_000_000).for_each(|id| drop(state.watch_key::<Wide>(&id))));
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn a_dropped_watcher_leaves_no_waker_or_channel_behind() {
    struct Heavy(#[expect(dead_code, reason = "only its size matters")] [u8; 100]);

    impl Wake for Heavy {
        fn wake(self: Arc<Self>) {}
    }

    alone(|state| {
        let _keeps_the_topic = state.watch_all();
        let grown = growth(|| {
            for _ in 0..5_000 {
                let mut watcher = started(state.watch_all());
                let _signals = (watcher.channel(), watcher.stopper());
                for _ in 0..3 {
                    let waker = Waker::from(Arc::new(Heavy([0; 100])));
                    assert!(
                        watcher
                            .poll_recv(&mut Context::from_waker(&waker))
                            .is_pending()
                    );
                }
            }
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn a_large_commit_is_freed_once_the_log_moves_on_though_it_was_read() {
    alone(|state| {
        let mut watcher = started(state.watch_all());
        let grown = growth(|| {
            state
                .transact(|tx| (0..20_000).try_for_each(|id| tx.put(note(id, "text"))))
                .unwrap();
            state
                .transact(|tx| (0..20_000).try_for_each(|id| tx.remove::<Note>(&id).map(drop)))
                .unwrap();
            next(&mut watcher);
            state
                .transact(|tx| (0..5_000).try_for_each(|id| tx.put(note(id, "text"))))
                .unwrap();
            assert_eq!(next(&mut watcher).iter().count(), 5_000);
            state
                .transact(|tx| (0..5_000).try_for_each(|id| tx.remove::<Note>(&id).map(drop)))
                .unwrap();
            churn(&state, 1000);
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn everything_is_freed_with_the_last_handle_and_watcher() {
    alone(|_| {
        let grown = growth(|| {
            let state = tables::state();
            let mut watchers = every_kind(&state).map(started);
            (0..400).for_each(|id| put(&state, note(id, &"x".repeat(1000))));
            drop(state);
            next(&mut watchers[0]);
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn a_crowd_that_waited_and_left_leaves_next_to_nothing() {
    alone(|state| {
        let _keeps_the_topic = state.watch_all();
        let grown = growth(|| {
            let mut crowd = Vec::from_iter((0..20_000).map(|_| started(state.watch_all())));
            let context = &mut Context::from_waker(Waker::noop());
            assert!((crowd.iter_mut()).all(|watcher| watcher.poll_recv(context).is_pending()));
            drop(crowd);
            churn(&state, 1);
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn the_places_of_watchers_that_waited_and_left_are_taken_again() {
    alone(|state| {
        let waiting = || {
            let mut watcher = started(state.watch_all());
            let context = &mut Context::from_waker(Waker::noop());
            assert!(watcher.poll_recv(context).is_pending());
            watcher
        };
        let mut staying = Vec::with_capacity(100);
        let grown = growth(|| {
            for _ in 0..100 {
                let mut wave = Vec::from_iter((0..100).map(|_| waiting()));
                staying.push(wave.swap_remove(0));
            }
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn a_crowd_reads_a_commit_without_allocating() {
    alone(|state| {
        let mut crowd = Vec::from_iter((0..1000).map(|_| started(state.watch_all())));
        let read = |watcher: &mut Watcher| assert_eq!(next(watcher).rows::<Item>().count(), 1);
        // The best of several, since the test harness allocates too.
        let peaks = (0..20).map(|value| {
            put(&state, item(0, value));
            let (first, rest) = crowd.split_at_mut(3);
            first.iter_mut().for_each(read);
            let before = HEAP.current_usage();
            HEAP.reset_peak_usage();
            rest.iter_mut().for_each(read);
            HEAP.peak_usage().abs_diff(before)
        });
        assert_eq!(peaks.min(), Some(0));
    });
}

#[test]
fn a_thread_keeps_few_events_for_reuse_however_many_crowds_it_reads() {
    alone(|_| {
        let state = tables::state();
        let watch = |id| [(); CROWD].map(|()| started(state.watch_key::<Item>(&id).unwrap()));
        let mut crowds = Vec::from_iter((0..500).map(watch));
        (state.transact(|tx| (0..500).try_for_each(|id| tx.put(item(id, 0))))).unwrap();
        let grown = growth(|| crowds.iter_mut().flatten().for_each(|w| drop(next(w))));
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn operations_that_succeed_keep_nothing_with_which_to_undo_them() {
    alone(|state| {
        let write = |value| state.transact(|tx| tx.atomically(|tx| tx.put(item(0, value))));
        let grown = growth(|| (0..5_000).for_each(|value| write(value).unwrap()));
        assert!(grown < SLACK, "{grown} bytes");
    });
}
