//! One writer at a time, all or nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use orchstate::{Error, Event, Snapshot, State, StoreError, Timestamp, Transaction, Watcher};

use crate::tables::{Item, builder, image, item, note, put, started, state};

#[test]
fn a_transaction_that_changes_nothing_makes_no_revision_and_wakes_nobody() {
    let state = state();
    put(&state, item(1, 0));
    let mut watcher = started(state.watch_all());
    type Work = fn(&mut Transaction<'_>) -> Result<(), Error>;
    let idle: [Work; 5] = [
        |_| Ok(()),
        |tx| tx.put(item(1, 0)),
        |tx| tx.remove::<Item>(&2).map(drop),
        |tx| tx.put(item(1, 5)).and_then(|()| tx.put(item(1, 0))),
        |tx| {
            tx.put(item(2, 0))
                .and_then(|()| tx.remove::<Item>(&2).map(drop))
        },
    ];
    for work in idle {
        state.transact(work).unwrap();
        assert!(state.prepare(work).unwrap().1.is_none());
        assert_eq!(state.snapshot().revision().get(), 1);
        assert!(watcher.try_recv().unwrap().is_none());
    }
}

#[test]
fn dropping_a_transaction_aborts_it() {
    let state = state();
    state.begin().unwrap().put(item(1, 0)).unwrap();
    let mut tx = state.begin().unwrap();
    assert_eq!(tx.count::<Item>(), 0);
    tx.put(item(2, 0)).unwrap();
    assert_eq!(tx.commit().unwrap().get(), 1);
    assert_eq!(state.snapshot().count::<Item>(), 1);
}

#[test]
fn writing_inside_a_transaction_on_the_same_thread_is_an_error_not_a_deadlock() {
    let (state, other) = (state(), state());
    let (_, changes) = state.prepare(|tx| tx.put(item(1, 0))).unwrap();
    let open = state.begin().unwrap();
    let nested = Some(Error::Store(StoreError::Nested));
    assert_eq!(state.clone().transact(|_| Ok(())).err(), nested);
    assert_eq!(state.prepare(|_| Ok(())).err(), nested);
    assert_eq!(state.apply(&changes.unwrap()).err(), nested);
    assert_eq!(state.restore(&image(&other)[..]).err(), nested);
    put(&other, item(1, 0));
    drop(open);
    put(&state, item(1, 0));
}

#[test]
fn concurrent_writers_lose_no_update_and_readers_see_whole_commits() {
    let state = state();
    state
        .transact(|tx| (0..2).try_for_each(|id| tx.put(item(id, 0))))
        .unwrap();
    let add = |tx: &mut Transaction<'_>| {
        (0..2).try_for_each(|id| tx.update(&id, |item: &mut Item| item.value += 1))
    };
    let values = |snapshot: Snapshot| {
        snapshot
            .rows::<Item>()
            .map(|item| item.value)
            .collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..500 {
                    state.transact(add).unwrap();
                    let seen = values(state.snapshot());
                    assert_eq!(seen[0], seen[1]);
                }
            });
        }
    });
    assert_eq!(values(state.snapshot()), [2000, 2000]);
}

#[test]
fn the_clock_is_read_at_most_once_in_a_transaction() {
    let reads = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&reads);
    let second = |n| Timestamp::UNIX_EPOCH + Duration::from_secs(n);
    let clock = move || second(counted.fetch_add(1, Ordering::Relaxed));
    let state = builder().clock(clock).build().unwrap();
    put(&state, item(1, 0));
    for n in 0..2 {
        assert_eq!(
            state.transact(|tx| Ok([tx.now(), tx.now()])).unwrap(),
            [second(n); 2]
        );
    }
    assert_eq!(reads.load(Ordering::Relaxed), 2);
}

#[test]
fn the_same_calls_give_the_same_rows_whatever_the_order_of_registration() {
    let reversed = State::builder()
        .table::<crate::tables::Note>()
        .table::<Item>()
        .build()
        .unwrap();
    let [first, second] = [state(), reversed].map(|state| {
        put(&state, note(1, "a"));
        put(&state, item(2, 0));
        state.snapshot()
    });
    assert_eq!(first.digest(), second.digest());
    assert_ne!(
        first.position(),
        second.position(),
        "histories are told apart by their stamps"
    );
}

#[test]
fn handles_snapshots_and_events_can_go_to_any_thread() {
    fn threads_agree<T: Send + Sync + 'static>(value: T, read: fn(&T) -> String) {
        let here = read(&value);
        assert_eq!(thread::spawn(move || read(&value)).join().unwrap(), here);
    }
    let state = state();
    put(&state, item(1, 0));
    threads_agree(state.snapshot(), |snapshot| {
        format!("{:?}", snapshot.get::<Item>(&1))
    });
    threads_agree::<Watcher>(state.watch_all(), |watcher| format!("{watcher:?}"));
    threads_agree::<Event>(state.watch_all().recv().unwrap(), |event| {
        format!("{event:?}")
    });
    threads_agree(state, |state| format!("{state:?}"));
}

#[test]
fn the_default_clock_is_the_systems_and_its_readings_survive_json() {
    let now = state().transact(|tx| Ok(tx.now())).unwrap();
    assert_ne!(now, Timestamp::UNIX_EPOCH);
    let json = serde_json::to_string(&now).unwrap();
    assert_eq!(serde_json::from_str::<Timestamp>(&json).unwrap(), now);
    let refusal = serde_json::from_str::<Timestamp>("true").unwrap_err();
    assert!(refusal.to_string().contains("expected an RFC 3339 time"));
}
