//! Thread schedules of the real code, explored with shuttle, which reports a lost wake-up as a
//! deadlock. Run with `RUSTFLAGS="--cfg orchstate_shuttle" cargo test --test schedules`.
#![cfg(orchstate_shuttle)]

#[path = "../support/tables.rs"]
mod tables;
mod writers;

use orchstate::watch::WatchSet;
use orchstate::{Event, Revision, State, Transaction, WatchError, Watcher};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread::{self, JoinHandle};
use shuttle::{Config, Runner, future};
use tables::{Item, Note, builder, image, item, note, put, started, state};

const SCHEDULES: usize = 2_000;

fn explore(scenario: fn()) {
    let mut config = Config::new();
    config.stack_size = 1 << 18;
    // Shuttle's atomics are sequentially consistent, which it would warn of in every run.
    config.silence_warnings = true;
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config.clone()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(1, 4, SCHEDULES), config).run(scenario);
}

/// Commits the value 1 to item 0 at revision 1, and so on up to `last`, on another thread.
fn count_to(last: u32, state: &State) -> JoinHandle<()> {
    let state = state.clone();
    thread::spawn(move || (1..=last).for_each(|value| put(&state, item(0, value))))
}

/// Reads until the value `last`, checking that every change follows on from the one before.
fn follow(watcher: &mut Watcher, mut value: u32, last: u32) {
    while value < last {
        let event = watcher.recv().unwrap();
        for change in event.rows::<Item>() {
            if !event.is_snapshot() {
                assert_eq!(change.old.map_or(0, |old| old.value), value);
            }
            value = change.new.unwrap().value;
        }
        assert_eq!(event.revision().get(), u64::from(value));
    }
}

#[test]
fn subscribing_during_commits_misses_none_and_repeats_none() {
    explore(|| {
        let state = state();
        let writer = count_to(2, &state);
        let mut watcher = state.watch_key::<Item>(&0).unwrap();
        follow(&mut watcher, 0, 2);
        writer.join().unwrap();
        assert!(watcher.try_recv().unwrap().is_none());
    });
}

#[test]
fn a_typed_watcher_that_reads_during_commits_misses_none_and_repeats_none() {
    explore(|| {
        // Each segment holds three changes.
        let state = builder().log_capacity(48).build().unwrap();
        let watcher = started(state.watch_table::<Item>().unwrap());
        let (mut typed, mut values) = (watcher.typed::<Item>().unwrap(), Vec::new());
        let writer = count_to(5, &state);
        while values.last() != Some(&5) {
            values.extend(typed.recv().unwrap().iter().map(|it| it.new.unwrap().value));
        }
        assert_eq!(values, [1, 2, 3, 4, 5]);
        writer.join().unwrap();
    });
}

#[test]
fn a_watcher_of_several_selections_made_during_commits_gets_each_whole() {
    explore(|| {
        let state = state();
        let own = state.clone();
        let writer = thread::spawn(move || {
            for value in 1..=3 {
                let both = |tx: &mut Transaction<'_>| {
                    tx.put(item(0, value))?;
                    tx.put(note(0, &value.to_string()))
                };
                own.transact(both).unwrap();
            }
        });
        let parts = [state.watch_key::<Item>(&0), state.watch_table::<Note>()];
        let mut watcher = state.watch_together(parts.map(Result::unwrap)).unwrap();
        let mut reached = watcher.recv().unwrap().revision().get();
        while reached < 3 {
            let event = watcher.recv().unwrap();
            let whole = (reached + 1..=event.revision().get()).flat_map(|it| [it, it]);
            assert!(event.iter().map(|it| it.revision.get()).eq(whole));
            reached = event.revision().get();
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_large_commit_stays_for_each_watcher_that_is_owed_it_and_no_longer() {
    explore(|| {
        let state = builder().log_capacity(1).build().unwrap();
        let readers = [(); 2].map(|()| {
            let mut watcher = started(state.watch_all());
            thread::spawn(move || (watcher.recv().unwrap().is_snapshot(), watcher))
        });
        let own = state.clone();
        let passing = thread::spawn(move || drop(own.watch_all()));
        (state.transact(|tx| (0..2).try_for_each(|id| tx.put(item(id, 0))))).unwrap();
        let read = readers.map(|reader| reader.join().unwrap());
        passing.join().unwrap();
        assert!(!read[0].0 && !read[1].0);
        assert_eq!(state.stats().log_changes, 0);
    });
}

#[test]
fn resuming_during_commits_misses_none_and_needs_no_snapshot() {
    explore(|| {
        let state = state();
        let writer = count_to(3, &state);
        let position = state.snapshot().position();
        let mut watcher = state.watch_all().resume(position);
        let mut next = position.revision().get() + 1;
        while next <= 3 {
            let Event::Changes(changes) = watcher.recv().unwrap() else {
                panic!("a snapshot")
            };
            assert!(
                changes
                    .iter()
                    .map(|change| change.revision.get())
                    .eq(next..=changes.revision().get())
            );
            next = changes.revision().get() + 1;
        }
        writer.join().unwrap();
    });
}

#[test]
fn falling_off_the_log_during_commits_leaves_no_gap() {
    explore(|| {
        let state = builder().log_capacity(2).build().unwrap();
        let mut watcher = started(state.watch_all());
        let writer = count_to(4, &state);
        follow(&mut watcher, 0, 4);
        writer.join().unwrap();
    });
}

#[test]
fn a_read_that_starts_to_wait_during_a_commit_is_woken() {
    explore(|| {
        let state = state();
        let [mut blocking, mut polling] = [(); 2].map(|()| started(state.watch_all()));
        let writer = count_to(1, &state);
        let task = future::spawn(async move { polling.recv_async().await.unwrap().revision() });
        assert_eq!(
            blocking.recv().unwrap().revision(),
            future::block_on(task).unwrap()
        );
        writer.join().unwrap();
    });
}

#[test]
fn tasks_that_wait_again_with_the_same_waker_are_woken_for_every_commit() {
    explore(|| {
        let state = state();
        let tasks = [(); 3].map(|()| {
            let mut watcher = started(state.watch_all());
            future::spawn(async move {
                while watcher.recv_async().await.unwrap().revision().get() < 2 {}
            })
        });
        count_to(2, &state).join().unwrap();
        for task in tasks {
            future::block_on(task).unwrap();
        }
    });
}

#[test]
fn a_channel_armed_during_a_commit_is_ready_for_what_is_unread() {
    explore(|| {
        let state = state();
        let mut watcher = started(state.watch_all());
        let writer = count_to(2, &state);
        let ready = watcher.channel();
        let mut read = || {
            ready
                .try_recv()
                .ok()
                .and_then(|()| watcher.try_recv().unwrap())
        };
        let early = read();
        writer.join().unwrap();
        assert_eq!(read().or(early).unwrap().revision().get(), 2);
    });
}

#[test]
fn whoever_is_woken_reads_the_commit() {
    explore(|| {
        let state = state();
        let mut watcher = started(state.watch_all());
        let writer = count_to(1, &state);
        let event = watcher.recv().unwrap();
        assert!(
            !event.is_snapshot(),
            "the log must hold the commit before anyone is told of it"
        );
        assert_eq!(state.snapshot().revision(), event.revision());
        writer.join().unwrap();
    });
}

#[test]
fn waiting_for_a_revision_ends_when_it_is_committed() {
    explore(|| {
        let state = state();
        let writer = count_to(2, &state);
        assert_eq!(
            state.wait_for(Revision::new(2)).unwrap().revision().get(),
            2
        );
        writer.join().unwrap();
    });
}

#[test]
fn a_stop_during_a_commit_ends_a_blocked_reader() {
    explore(|| {
        let state = state();
        let mut watcher = started(state.watch_all());
        let stopper = watcher.stopper();
        let threads = [count_to(1, &state), thread::spawn(move || stopper.stop())];
        let ended = watcher.recv().and_then(|_| watcher.recv());
        assert_eq!(ended.unwrap_err(), WatchError::Stopped);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_stop_during_a_read_leaves_the_channel_ready() {
    explore(|| {
        let state = state();
        let mut watcher = started(state.watch_all());
        let stopper = watcher.stopper();
        let threads = [count_to(1, &state), thread::spawn(move || stopper.stop())];
        let ready = watcher.channel();
        for thread in threads {
            let _ = (ready.try_recv(), watcher.try_recv());
            thread.join().unwrap();
        }
        assert!(ready.try_recv().is_ok());
    });
}

#[test]
fn a_watcher_that_takes_the_place_of_a_dropped_one_during_a_commit_is_woken() {
    explore(|| {
        let state = state();
        let [mut staying, mut leaving, mut coming] = [(); 3].map(|()| started(state.watch_all()));
        let _armed = [staying.channel(), leaving.channel()];
        let threads = [count_to(2, &state), thread::spawn(move || drop(leaving))];
        follow(&mut coming, 0, 2);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn dropping_a_waiting_watcher_during_a_commit_disturbs_no_other() {
    explore(|| {
        let state = state();
        let mut leaving = started(state.watch_all());
        let _armed = leaving.channel();
        let threads = [count_to(2, &state), thread::spawn(move || drop(leaving))];
        follow(&mut state.watch_all(), 0, 2);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn the_last_commit_is_delivered_before_the_end_of_the_state() {
    fn scenario(prepare: fn(&mut Watcher)) {
        let state = state();
        let mut watcher = started(state.watch_all());
        prepare(&mut watcher);
        let writer = thread::spawn(move || put(&state, item(0, 1)));
        follow(&mut watcher, 0, 1);
        assert_eq!(watcher.recv().unwrap_err(), WatchError::Closed);
        writer.join().unwrap();
    }
    explore(|| scenario(|_| ()));
    explore(|| scenario(|watcher| drop(watcher.stopper())));
}

#[test]
fn a_restore_during_a_read_ends_in_a_snapshot_of_it() {
    explore(|| {
        let state = state();
        let empty = image(&state);
        let mut watcher = started(state.watch_all());
        put(&state, item(0, 1));
        let restorer = thread::spawn(move || state.restore(&empty[..]).unwrap());
        let last = std::iter::from_fn(|| watcher.recv().ok()).last().unwrap();
        assert!(last.is_snapshot() && last.revision() == restorer.join().unwrap());
    });
}

#[test]
fn a_commit_to_two_tables_is_never_split_between_events() {
    explore(|| {
        let state = builder().log_capacity(32).build().unwrap();
        let mut watcher = started(state.watch_all());
        let writer = thread::spawn(move || {
            for value in 1..=3 {
                let both = |tx: &mut Transaction<'_>| {
                    tx.put(item(0, value)).and(tx.put(note(value as u16, "a")))
                };
                state.transact(both).unwrap();
            }
        });
        let mut heard = 0;
        while let Ok(event) = watcher.recv() {
            assert_eq!(event.rows::<Item>().count(), event.rows::<Note>().count());
            heard += event.iter().count();
        }
        writer.join().unwrap();
        assert_eq!(heard, 6);
    });
}

#[test]
fn a_position_that_is_taken_during_commits_misses_none_and_repeats_none() {
    explore(|| {
        let state = state();
        let mut watcher = started(state.watch_key::<Item>(&0).unwrap());
        let writer = count_to(3, &state);
        let heard = watcher
            .try_recv()
            .unwrap()
            .map_or(0, |event| event.revision().get());
        let mut resumed = state
            .watch_key::<Item>(&0)
            .unwrap()
            .resume(watcher.position());
        follow(&mut resumed, heard as u32, 3);
        writer.join().unwrap();
    });
}

#[test]
fn net_changes_during_commits_follow_on_from_what_was_heard() {
    explore(|| {
        let state = builder().log_capacity(1).build().unwrap();
        let mut watcher = started(state.watch_all().net_on_lag());
        let (writer, mut value) = (count_to(4, &state), 0);
        while value < 4 {
            let event = watcher.recv().unwrap();
            assert!(!event.is_snapshot());
            for change in event.rows::<Item>() {
                assert_eq!(change.old.map_or(0, |old| old.value), value);
                value = change.new.unwrap().value;
            }
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_set_that_starts_to_wait_during_commits_hears_each_member() {
    explore(|| {
        let state = state();
        let watchers = [state.watch_all(), state.watch_key::<Item>(&0).unwrap()];
        let mut set = WatchSet::from_iter((0..).zip(watchers.map(started)));
        let (writer, mut reached) = (count_to(2, &state), [0; 2]);
        while reached != [2; 2] {
            let (member, event): (usize, _) = set.recv().unwrap();
            reached[member] = event.unwrap().revision().get();
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_halt_ends_a_watcher_that_joins_or_starts_to_wait_meanwhile() {
    explore(|| {
        let state = builder().journal(|_| Err("full")).build().unwrap();
        let failing = state.clone();
        let writer = thread::spawn(move || failing.transact(|tx| tx.put(item(0, 1))).unwrap_err());
        let ended = started(state.watch_all()).recv();
        assert!(matches!(ended, Err(WatchError::Halted(_))));
        writer.join().unwrap();
    });
}

#[test]
fn a_halt_just_after_a_commit_or_beside_a_join_wakes_a_blocked_reader() {
    explore(|| {
        let journal = |changes: &orchstate::ChangeSet| match changes.revision().get() {
            1 => Ok(()),
            _ => Err("full"),
        };
        let state = builder().journal(journal).build().unwrap();
        let mut watcher = started(state.watch_all());
        let others = [1, 2].map(|value| {
            let state = state.clone();
            thread::spawn(move || {
                let _one_fails = state.transact(|tx| tx.put(item(0, value)));
                drop(state.watch_all());
            })
        });
        assert_eq!(watcher.recv().unwrap().revision().get(), 1);
        assert!(matches!(watcher.recv(), Err(WatchError::Halted(_))));
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}
