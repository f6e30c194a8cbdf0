//! The journal callback: what it sees, when, and what follows if it fails.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use orchstate::{ChangeSet, Error, Revision, State, StoreError};
use parking_lot::Mutex;

use crate::recorder::{Recorder, refusal, replay, to_bytes};
use crate::tables::{self, Item, builder, item, put, quiet_panic, started};

#[test]
fn the_journal_sees_a_commit_before_any_reader_does() {
    let readers = Arc::new(OnceLock::<(State, Mutex<orchstate::Watcher>)>::new());
    let seen_by_journal = Arc::downgrade(&readers);
    let builder = builder().journal(move |changes| {
        let readers = seen_by_journal.upgrade().unwrap();
        let (state, watcher) = readers.get().unwrap();
        assert_eq!(state.snapshot().position(), changes.parent());
        assert!(watcher.lock().try_recv().unwrap().is_none());
        Ok::<(), Infallible>(())
    });
    let state = builder.build().unwrap();
    let watcher = started(state.watch_all()).into();
    let (state, watcher) = readers.get_or_init(|| (state, watcher));
    put(state, item(1, 1));
    assert!(watcher.lock().try_recv().unwrap().is_some());
}

#[test]
fn commits_from_many_threads_are_journalled_in_order() {
    let host = Recorder::new(builder());
    std::thread::scope(|scope| {
        for id in 0..4 {
            let state = &host.state;
            scope.spawn(move || (0..100).for_each(|value| put(state, item(id, value))));
        }
    });
    let copy = tables::state();
    replay(&copy, &to_bytes(&host.journal())).unwrap();
    assert_eq!(copy.snapshot().revision().get(), 400);
    assert_eq!(tables::image(&copy), tables::image(&host.state));
}

#[test]
fn what_commits_nothing_is_not_journalled() {
    let host = Recorder::new(builder());
    host.state.transact(|tx| tx.remove::<Item>(&1)).unwrap();
    let twice = host
        .state
        .transact(|tx| (0..2).try_for_each(|_| tx.insert(item(1, 1))));
    twice.unwrap_err();
    assert_eq!(host.journal(), []);
}

#[test]
fn a_journal_that_fails_or_panics_halts_the_state() {
    type Failure = fn() -> Result<(), &'static str>;
    let failures: [(Failure, _); 2] = [
        (|| Err("disk full"), "disk full"),
        (|| quiet_panic(), "it panicked"),
    ];
    for (fail, reason) in failures {
        let stored = Arc::new(Mutex::new(Vec::<ChangeSet>::new()));
        let disk = Arc::clone(&stored);
        let builder = builder().journal(move |changes| {
            disk.lock().push(changes.clone());
            if changes.revision().get() == 2 {
                fail()
            } else {
                Ok(())
            }
        });
        let state = builder.build().unwrap();
        put(&state, item(1, 1));

        let commit = |state: &State| state.transact(|tx| tx.put(item(1, 2)));
        let cause = format!("the journal failed at revision 2: {reason}");
        let (revision, reason) = (Revision::new(2), reason.into());
        assert_eq!(
            refusal(&state, commit),
            StoreError::Journal { revision, reason }.into()
        );
        let stored = stored.lock().clone();
        for error in [
            refusal(&state, commit),
            refusal(&state, |state| state.prepare(|tx| tx.put(item(1, 2)))),
            refusal(&state, |state| state.apply(&stored[1])),
            refusal(&state, |state| state.restore(&*tables::image(state))),
        ] {
            let cause = cause.clone();
            assert_eq!(error, Error::Store(StoreError::Halted { cause }));
        }

        // The record did reach the disk, which is why the state could not go on without it.
        let recovered = tables::state();
        replay(&recovered, &to_bytes(&stored)).unwrap();
        assert_eq!(recovered.snapshot().get::<Item>(&1).unwrap().value, 2);
    }
}

#[test]
fn a_halt_reaches_those_who_wait_for_a_revision() {
    let state = builder().journal(|_| Err("disk full")).build().unwrap();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| state.wait_for(Revision::new(1)));
        state.transact(|tx| tx.put(item(1, 1))).unwrap_err();
        let error = waiting.join().unwrap().unwrap_err();
        assert!(error.to_string().ends_with("disk full"), "{error}");
    });
    let for_good = std::time::Duration::MAX;
    assert!(state.wait_for_timeout(Revision::new(1), for_good).is_err());
    assert!(state.wait_for(Revision::new(0)).is_ok());
    assert!(state.stats().halted.unwrap().ends_with("disk full"));
}

#[test]
fn nothing_changes_a_state_behind_the_back_of_a_journal_that_holds_commits() {
    let host = Recorder::new(builder());
    put(&host.state, item(1, 1));
    let early = tables::image(&host.state);
    put(&host.state, item(1, 2));
    let ((), prepared) = host.state.prepare(|tx| tx.put(item(1, 3))).unwrap();

    let recovered = Recorder::new(builder());
    let recovery = recovered
        .state
        .recover(&*early, &*to_bytes(&host.journal()));
    assert_eq!(recovery.unwrap().revision.get(), 2);
    let fresh = Recorder::new(builder());
    let empty = tables::image(&tables::state());
    assert!(fresh.state.recover(&*empty, &[][..]).is_ok());
    let error = refusal(&fresh.state, |state| state.restore(&*early));
    assert!(matches!(
        error,
        Error::Store(StoreError::SkipsJournal { .. })
    ));

    for state in [&host.state, &recovered.state] {
        for error in [
            refusal(state, |state| state.restore(&*early)),
            refusal(state, |state| state.recover(&*early, &[][..])),
            refusal(state, |state| state.apply(prepared.as_ref().unwrap())),
        ] {
            assert!(
                matches!(error, Error::Store(StoreError::SkipsJournal { .. })),
                "{error}"
            );
        }
        put(state, item(1, 4));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_writer_that_waits_is_next_after_one_that_commits_in_a_loop() {
    let state = Recorder::new(builder()).state;
    let (sender, asked) = std::sync::mpsc::channel();
    let mut first = state.begin().unwrap();
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            sender
                .send(std::fs::canonicalize("/proc/thread-self"))
                .unwrap();
            state
                .transact_with_revision(|tx| tx.put(item(2, 0)))
                .unwrap()
                .1
        });
        // The system tells when that thread has gone to sleep on the lock.
        let status = asked.recv().unwrap().unwrap().join("status");
        while !std::fs::read_to_string(&status)
            .unwrap()
            .contains("S (sleeping)")
        {
            std::thread::yield_now();
        }
        first.put(item(1, 0)).unwrap();
        first.commit().unwrap();
        (1..100).for_each(|value| put(&state, item(1, value)));
        assert_eq!(waiter.join().unwrap().get(), 2);
    });
}
