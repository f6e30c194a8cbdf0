//! Memory stays bounded, as an allocator counts it.

#[allow(dead_code)]
mod support;
#[path = "support/tables.rs"]
mod tables;

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use orchstate::watch::WatchSet;
use orchstate::{State, Watcher};
use peak_alloc::PeakAlloc;
use tables::{Item, Note, builder, item, next, note, put, remove, started};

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
        let keys = 0..1_000_000 / support::stride();
        let grown = growth(|| keys.for_each(|id| drop(state.watch_key::<Wide>(&id))));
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
            put(&state, note(0, "text"));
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
fn many_watchers_that_waited_and_left_leave_next_to_nothing() {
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
fn operations_that_succeed_keep_nothing_with_which_to_undo_them() {
    alone(|state| {
        let write = |value| state.transact(|tx| tx.atomically(|tx| tx.put(item(0, value))));
        let grown = growth(|| (0..5_000).for_each(|value| write(value).unwrap()));
        assert!(grown < SLACK, "{grown} bytes");
    });
}

/// The least that `read` allocates after a commit, since the test harness allocates too.
fn least_allocated(state: &State, mut read: impl FnMut()) -> Option<usize> {
    let peaks = (0..20).map(|value| {
        state
            .transact(|tx| {
                tx.put(item(0, value))
                    .and(tx.put(note(0, &value.to_string())))
            })
            .unwrap();
        let before = HEAP.current_usage();
        HEAP.reset_peak_usage();
        read();
        HEAP.peak_usage().abs_diff(before)
    });
    peaks.min()
}

#[test]
fn a_watcher_that_keeps_up_allocates_nothing_however_it_is_read() {
    alone(|state| {
        let mut watchers = every_kind(&state).map(started);
        let _signals = (watchers[0].stopper(), watchers[1].channel());
        let read = || {
            for watcher in &mut watchers {
                assert_eq!(next(watcher).rows::<Item>().count(), 1);
                assert!(
                    watcher
                        .recv_timeout(Duration::from_nanos(1))
                        .unwrap()
                        .is_none()
                );
            }
        };
        assert_eq!(least_allocated(&state, read), Some(0));

        let mut set = WatchSet::from_iter((0..).zip(watchers));
        let read = || {
            assert_eq!(
                std::iter::from_fn(|| set.recv_timeout(Duration::ZERO)).count(),
                4
            )
        };
        assert_eq!(least_allocated(&state, read), Some(0));
    });
}

#[test]
fn a_large_row_that_is_written_again_and_again_stays_within_the_bytes_of_the_log() {
    #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Series {
        id: u8,
        points: Vec<u64>,
    }
    record!(Series, "series", id: u8);

    alone(|_| {
        let state = builder().table::<Series>().build().unwrap();
        let text = growth(|| {
            (0..400).for_each(|n| put(&state, note(0, &format!("{n:03}").repeat(70_000))))
        });
        assert!(text < 33 << 20, "{text} bytes");
        assert!((30 << 20..=32 << 20).contains(&state.stats().log_bytes));
        let numbers = growth(|| {
            (0..250).for_each(|n| {
                put(
                    &state,
                    Series {
                        id: 0,
                        points: vec![n; 25_000],
                    },
                )
            })
        });
        assert!(numbers < 33 << 20, "{numbers} bytes");
    });
}

#[test]
fn a_large_commit_that_nothing_watches_is_freed_by_the_next_commit_to_any_table() {
    alone(|state| {
        let grown = growth(|| {
            (state.transact(|tx| (0..5_000).try_for_each(|id| tx.put(note(id, "text"))))).unwrap();
            (state.transact(|tx| (0..5_000).try_for_each(|id| tx.remove::<Note>(&id).map(drop))))
                .unwrap();
            churn(&state, 1);
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn a_thread_that_has_read_watchers_keeps_nothing_once_they_and_their_state_are_gone() {
    alone(|_| {
        let (to_pool, jobs) = std::sync::mpsc::channel::<Vec<Watcher>>();
        let (done, results) = std::sync::mpsc::channel();
        let pool = std::thread::spawn(move || {
            for mut watchers in jobs {
                watchers.iter_mut().for_each(|watcher| drop(next(watcher)));
                done.send(watchers).unwrap();
            }
        });
        let grown = growth(|| {
            let state = tables::state();
            let watchers = Vec::from_iter((0..64).map(|_| started(state.watch_all())));
            put(&state, note(0, &"x".repeat(1 << 20)));
            to_pool.send(watchers).unwrap();
            drop(results.recv().unwrap());
        });
        assert!(grown < SLACK, "{grown} bytes");
        drop(to_pool);
        pool.join().unwrap();
    });
}

#[test]
fn idle_watchers_of_keys_that_ask_for_net_changes_keep_only_their_rows() {
    alone(|state| {
        let write = |value| {
            state
                .transact(|tx| (0..2000).try_for_each(|id| tx.put(item(id, value))))
                .unwrap()
        };
        (0..2).for_each(write);
        let mut idle = Vec::with_capacity(20);
        let grown = growth(|| {
            for value in 2..22 {
                idle.push(started(
                    state.watch_key::<Item>(&9999).unwrap().net_on_lag(),
                ));
                write(value);
            }
        });
        assert!(grown < 2 * SLACK, "{grown} bytes");
    });
}

#[test]
fn an_event_keeps_little_of_the_rows_that_were_added_beside_its_own() {
    alone(|state| {
        let mut watcher = started(state.watch_key::<Note>(&0).unwrap());
        let mut held = None;
        let kept = growth(|| {
            put(&state, note(0, "small"));
            held = Some(next(&mut watcher));
            (1..10).for_each(|id| put(&state, note(id, &"x".repeat(1 << 20))));
            (1..10).for_each(|id| drop(state.transact(|tx| tx.remove::<Note>(&id))));
            (0..1000).for_each(|round| put(&state, note(1, &round.to_string())));
        });
        assert!(kept < 256 * 1024 + SLACK, "{kept}");
    });
}

#[test]
fn the_bytes_of_a_log_include_its_links_to_many_selections() {
    alone(|_| {
        let state = builder().log_bytes(256 << 10).build().unwrap();
        let _watchers = Vec::from_iter((0..=255).map(|tag| state.watch_value(Item::BY_TAG, &tag)));
        let tagged = |value| Item {
            tags: (0..=255).collect(),
            ..item(0, value)
        };
        put(&state, tagged(0));
        let grown = growth(|| (1..500).for_each(|value| put(&state, tagged(value))));
        assert!(grown < 512 << 10, "{grown}");
    });
}

const LARGE: isize = 16 << 20;

/// Commits notes that take `LARGE` bytes in all, or removes them.
fn write_large(state: &State, is_removal: bool) {
    let write = |tx: &mut orchstate::Transaction<'_>, id| match is_removal {
        true => tx.remove::<Note>(&id).map(drop),
        false => tx.put(note(id, &"x".repeat(LARGE as usize / 1024))),
    };
    (state.transact(|tx| (0..1024).try_for_each(|id| write(tx, id)))).unwrap();
}

#[test]
fn a_large_commit_is_freed_as_soon_as_the_last_watcher_that_is_owed_it_is_done() {
    type Finish = fn(Watcher) -> Option<Watcher>;
    let ways: [Finish; 4] = [
        |_| None,
        |mut watcher| (next(&mut watcher).iter().count() == 1024).then_some(watcher),
        |mut watcher| {
            watcher.stopper().stop();
            watcher.try_recv().is_err().then_some(watcher)
        },
        |watcher| {
            let mut typed = watcher.typed::<Note>().unwrap();
            while typed.try_recv().unwrap().is_some() {}
            std::mem::forget(typed);
            None
        },
    ];
    for finish in ways {
        alone(|state| {
            write_large(&state, false);
            let mut untouched = started(state.watch_key::<Note>(&2000).unwrap());
            let _owed_only_a_snapshot = state.watch_table::<Note>().unwrap();
            let [mut first, last] = [(); 2].map(|()| started(state.watch_table::<Note>().unwrap()));
            write_large(&state, true);
            let _too_late = started(state.watch_table::<Note>().unwrap());
            assert!(growth(|| drop(next(&mut first))) > -SLACK);
            let mut kept = None;
            assert!(growth(|| kept = finish(last)) < SLACK - LARGE);
            assert!(untouched.try_recv().unwrap().is_none());
        });
    }
}

#[test]
fn watchers_that_ask_for_net_changes_and_are_owed_none_keep_no_old_rows() {
    alone(|state| {
        let rewrite = |value| (0..1000).for_each(|id| put(&state, item(id, value)));
        rewrite(0);
        let mut idle = Vec::new();
        let grown = growth(|| {
            for round in 1..10 {
                let group = state.watch_value(Item::BY_GROUP, &1).unwrap();
                let names = state.watch_index(Item::BY_NAME).unwrap();
                idle.extend([group, names].map(|watcher| started(watcher.net_on_lag())));
                rewrite(round);
            }
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[test]
fn a_record_that_states_its_size_keeps_the_log_within_its_bytes() {
    #[derive(Debug, serde::Serialize, serde::Deserialize)]
    struct Cached {
        id: u8,
        version: u8,
        #[serde(skip)]
        cache: Vec<u8>,
    }
    impl PartialEq for Cached {
        fn eq(&self, other: &Self) -> bool {
            (self.id, self.version) == (other.id, other.version)
        }
    }
    record!(Cached, "cached", id: u8, fn heap_bytes(&self) -> Option<usize> {
        Some(self.cache.capacity())
    });
    alone(|_| {
        let state = builder()
            .table::<Cached>()
            .log_bytes(1 << 20)
            .build()
            .unwrap();
        let write = |version| {
            let (id, cache) = (0, vec![version; 100_000]);
            put(&state, Cached { id, version, cache });
        };
        assert!(growth(|| (0..100).for_each(write)) < 3 << 19);
        assert!(state.stats().log_bytes > 1 << 19);
    });
}

#[test]
fn watchers_of_several_selections_leave_nothing_behind() {
    alone(|state| {
        let grown = growth(|| {
            for id in 0..5000 {
                let parts = [state.watch_key::<Item>(&id), state.watch_key::<Note>(&id)];
                let together = state.watch_together(parts.map(Result::unwrap)).unwrap();
                drop(started(together.net_on_lag()));
            }
        });
        assert!(grown < SLACK, "{grown} bytes");
    });
}

#[cfg(feature = "json")]
#[test]
fn the_json_of_changes_is_freed_as_they_leave_the_log() {
    alone(|_| {
        let state = builder().log_bytes(4 << 20).build().unwrap();
        let (mut watcher, mut grown) = (started(state.watch_all()), 0);
        for round in 0..300 {
            // JSON takes six bytes for each of these characters.
            let text = "\u{1}".repeat(5000 + round);
            grown += growth(|| put(&state, note(0, &text)));
            grown += growth(|| next(&mut watcher).write_json(std::io::sink()).unwrap());
            let uncounted = grown - state.stats().log_bytes as isize;
            assert!(uncounted < 512 << 10, "{uncounted} bytes");
        }
    });
}
