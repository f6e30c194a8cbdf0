//! A host's closures, index functions, journal, wakers and destructors run where they can neither
//! hold up a reader nor spoil a commit. A read that had to wait for them would hang these tests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Wake, Waker};
use std::thread;

use orchstate::{ChangeSet, Index, Indexes, State};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::tables::{Item, builder, item, next, put, quiet_panic, started, state};

/// Uses every lock that a reader can, from another thread, and returns the revision.
fn read_elsewhere(state: &State) -> u64 {
    let read = || {
        let event = next(&mut state.watch_all().resume(orchstate::Position::default()));
        assert!(event.revision() <= state.stats().revision);
        state.snapshot().revision().get()
    };
    thread::scope(|scope| scope.spawn(read).join().unwrap())
}

#[test]
fn readers_do_not_wait_for_an_open_transaction() {
    let state = state();
    put(&state, item(1, 0));
    let seen = state.transact(|tx| tx.put(item(2, 0)).map(|()| read_elsewhere(&state)));
    assert_eq!(seen, Ok(1));
}

#[test]
fn readers_do_not_wait_for_the_journal_nor_see_a_commit_before_it() {
    let handle = Arc::new(OnceLock::new());
    let inside = Arc::downgrade(&handle);
    let journal = move |changes: &ChangeSet| match changes.revision().get() {
        1 => Ok(()),
        revision if read_elsewhere(inside.upgrade().unwrap().get().unwrap()) == revision - 1 => {
            Ok(())
        }
        _ => Err("a reader saw the commit first"),
    };
    let state = handle.get_or_init(|| builder().journal(journal).build().unwrap());
    (0..3).for_each(|id| put(state, item(id, 0)));
    assert_eq!(state.snapshot().count::<Item>(), 3);
}

#[test]
fn a_panic_in_an_index_function_refuses_the_write_whole() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Touchy {
        id: u8,
    }
    const FIRST: Index<Touchy, u8> = Index::new("first", |row| row.id);
    record!(Touchy, "touchy", id: u8, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(FIRST).add(Index::new("second", |row| row.id == 2 && quiet_panic()));
    });

    let state = State::builder().table::<Touchy>().build().unwrap();
    let mut tx = state.begin().unwrap();
    for id in 1..=3 {
        let written = catch_unwind(AssertUnwindSafe(|| tx.put(Touchy { id })));
        assert_eq!(written.is_ok(), id != 2);
    }
    tx.commit().unwrap();
    let snapshot = state.snapshot();
    assert!(
        snapshot
            .find_range(FIRST, ..)
            .unwrap()
            .map(|row| row.id)
            .eq([1, 3])
    );
    assert_eq!(snapshot.count::<Touchy>(), 2);
}

#[test]
fn a_row_destructor_may_read_the_state() {
    static STATE: OnceLock<State> = OnceLock::new();
    static DROPPED: AtomicUsize = AtomicUsize::new(0);

    #[derive(Debug, Serialize, Deserialize)]
    struct Nosy {
        id: u8,
        version: u8,
        /// It is false in the copy that a debug build decodes as a check.
        #[serde(skip)]
        is_stored: bool,
    }
    impl PartialEq for Nosy {
        fn eq(&self, other: &Self) -> bool {
            (self.id, self.version) == (other.id, other.version)
        }
    }
    record!(Nosy, "nosy", id: u8);

    impl Drop for Nosy {
        fn drop(&mut self) {
            if self.is_stored {
                read_elsewhere(STATE.get().unwrap());
                DROPPED.fetch_add(1, Ordering::Relaxed);
            }
        }
    }

    let state = STATE.get_or_init(|| builder().table::<Nosy>().log_capacity(1).build().unwrap());
    (0..10).for_each(|version| {
        put(
            state,
            Nosy {
                id: 0,
                version,
                is_stored: true,
            },
        )
    });
    assert_eq!(
        DROPPED.load(Ordering::Relaxed),
        8,
        "all but the newest commit's old and new row"
    );
    let other = crate::tables::state();
    put(&other, item(1, 0));
    state.restore(&crate::tables::image(&other)[..]).unwrap();
    assert_eq!(DROPPED.load(Ordering::Relaxed), 10);
}

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

#[test]
fn a_waker_may_write_and_one_that_panics_harms_neither_the_commit_nor_other_watchers() {
    let state = state();
    let writer = state.clone();
    let wakers: [Waker; 2] = [
        Arc::new(OnWake(|| quiet_panic())).into(),
        Arc::new(OnWake(move || put(&writer, item(2, 0)))).into(),
    ];
    let _waiting = wakers.map(|waker| {
        let mut watcher = started(state.watch_all());
        assert!(
            watcher
                .poll_recv(&mut Context::from_waker(&waker))
                .is_pending()
        );
        watcher
    });
    put(&state, item(1, 0));
    assert_eq!(state.snapshot().count::<Item>(), 2);
}

#[test]
fn an_index_value_that_cannot_be_compared_fails_the_write_and_not_the_commit() {
    #[derive(Clone, Debug, PartialEq)]
    struct Ordered(f64);
    impl Eq for Ordered {}
    impl PartialOrd for Ordered {
        fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
            Some(self.cmp(other))
        }
    }
    impl Ord for Ordered {
        fn cmp(&self, other: &Self) -> std::cmp::Ordering {
            (self.0.partial_cmp(&other.0)).unwrap_or_else(|| quiet_panic())
        }
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Host {
        id: u16,
        load: f64,
    }
    const BY_LOAD: Index<Host, Ordered> = Index::new("load", |host| Ordered(host.load));
    crate::record!(Host, "hosts", id: u16, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(BY_LOAD);
    });

    let state = State::builder().table::<Host>().build().unwrap();
    let write = |id, load| put(&state, Host { id, load });
    write(1, 0.5);
    assert!(catch_unwind(AssertUnwindSafe(|| write(2, f64::NAN))).is_err());
    assert!(state.snapshot().get::<Host>(&2).is_none());
    write(3, 0.25);
    assert_eq!(state.snapshot().find_range(BY_LOAD, ..).unwrap().count(), 2);
}

#[test]
fn stats_show_an_open_transaction_and_the_threads_and_tasks_that_wait_for_it() {
    let state = state();
    let figures = || {
        let stats = state.stats();
        (stats.writer_held_for.is_some(), stats.waiting_writers)
    };
    thread::scope(|scope| {
        let open = state.begin().unwrap();
        for _ in 0..8 {
            scope.spawn(|| state.transact(|_| Ok(())).unwrap());
        }
        while figures() != (true, 8) {
            thread::yield_now();
        }
        // A task on this thread would be told that it has a transaction open.
        let task = scope.spawn(|| {
            let mut task = Box::pin(state.transact_async(|_| Ok(())));
            assert!(
                task.as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
            figures()
        });
        assert_eq!((task.join().unwrap(), figures()), ((true, 9), (true, 8)));
        drop(open);
    });
    assert_eq!(figures(), (false, 0));
}
