//! Many watchers of the same rows.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use orchstate::{Event, Index, Indexes, State, Watcher};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::tables::{Item, Note, Password, item, next, note, put, remove, started, state};

const CROWD: usize = 32;

fn crowd(watch: impl Fn() -> Watcher) -> Vec<Watcher> {
    (0..CROWD).map(|_| started(watch())).collect()
}

/// The revision, key, old value and new value of each change to an item.
fn items(event: &Event) -> Vec<(u64, u16, Option<u32>, Option<u32>)> {
    let changes = event.rows::<Item>().map(|change| {
        let [old, new] = [change.old, change.new].map(|row| row.map(|item| item.value));
        (change.revision.get(), *change.key, old, new)
    });
    changes.collect()
}

#[test]
fn each_of_many_watchers_hears_a_row_come_change_and_go() {
    let state = state();
    let mut crowds = [
        crowd(|| state.watch_all()),
        crowd(|| state.watch_table::<Item>().unwrap()),
        crowd(|| state.watch_key::<Item>(&7).unwrap()),
        crowd(|| state.watch_value(Item::BY_GROUP, &0).unwrap()),
    ];
    let steps = [
        (1, None, Some(5)),
        (2, Some(5), Some(6)),
        (3, Some(6), None),
    ];
    for (revision, old, new) in steps {
        match new {
            Some(value) => put(&state, item(7, value)),
            None => remove(&state, 7),
        }
        for watcher in crowds.iter_mut().flatten() {
            let event = next(watcher);
            assert_eq!(items(&event), [(revision, 7, old, new)]);
            assert_eq!(event.rows::<Item>().count(), 1);
            assert!(watcher.try_recv().unwrap().is_none());
        }
    }
}

#[test]
fn a_shared_event_lists_each_table_alone_whichever_is_asked_for_first() {
    let state = state();
    let mut watchers = crowd(|| state.watch_all());
    let mut tx = state.begin().unwrap();
    tx.put(item(1, 0)).unwrap();
    tx.put(note(1, "one")).unwrap();
    tx.put(note(2, "two")).unwrap();
    let (id, text) = (1, "secret".into());
    tx.put(Password { id, text }).unwrap();
    tx.commit().unwrap();
    for watcher in &mut watchers {
        let event = next(watcher);
        assert_eq!(event.rows::<Password>().count(), 0);
        assert_eq!(event.rows::<Item>().count(), 1);
        assert_eq!(event.rows::<Note>().count(), 2);
    }

    let two_notes = [note(3, "three"), note(4, "four")];
    (state.transact(|tx| two_notes.into_iter().try_for_each(|note| tx.put(note)))).unwrap();
    for watcher in &mut watchers {
        assert!(next(watcher).rows::<Note>().map(|c| *c.key).eq([3, 4]));
    }
}

#[test]
fn any_number_of_selections_can_take_turns() {
    for keys in [2, 8, 9, 30] {
        let state = state();
        let turns = || (0..CROWD).flat_map(|_| 0..keys);
        let watch = |key| started(state.watch_key::<Item>(&key).unwrap());
        let mut watchers: Vec<_> = turns().map(watch).collect();
        for value in 1..=3 {
            (state.transact(|tx| (0..keys).try_for_each(|id| tx.put(item(id, value))))).unwrap();
            for (key, watcher) in turns().zip(&mut watchers) {
                let old = (value > 1).then_some(value - 1);
                let expected = (value.into(), key, old, Some(value));
                assert_eq!(items(&next(watcher)), [expected]);
            }
        }
    }
}

#[test]
fn a_commit_halfway_through_a_round_reaches_the_rest_in_the_same_event() {
    let state = state();
    let mut watchers = crowd(|| state.watch_all());
    let [first, second] = [(1, 1, None, Some(0)), (2, 2, None, Some(0))];
    put(&state, item(1, 0));
    for watcher in &mut watchers[..4] {
        assert_eq!(items(&next(watcher)), [first]);
    }
    put(&state, item(2, 0));
    let heard = Vec::from_iter(watchers.iter_mut().rev().map(|w| items(&next(w))));
    assert_eq!(heard[..CROWD - 4], [[first, second]; CROWD - 4]);
    assert_eq!(heard[CROWD - 4..], [[second]; 4]);
}

#[test]
fn a_watcher_starts_with_a_snapshot_and_stops_whatever_its_like_have_just_read() {
    let state = state();
    let mut watchers = crowd(|| state.watch_all());
    let mut stopped = started(state.watch_all());
    put(&state, item(1, 0));
    stopped.stopper().stop();
    let mut fresh = Vec::new();
    for watcher in &mut watchers {
        assert_eq!(items(&next(watcher)).len(), 1);
        assert!(stopped.try_recv().is_err());
        // Nothing has touched this key, so its cursor and its last touch are both zero.
        fresh.push(started(state.watch_key::<Note>(&0).unwrap()));
        fresh.push(started(state.watch_all()));
    }
}

#[test]
fn events_that_are_kept_cloned_or_sent_away_stay_as_they_were() {
    let state = state();
    let mut watchers = crowd(|| state.watch_all());
    let mut kept = Vec::new();
    for turn in 0..6 {
        put(&state, item(turn as u16, 0));
        let expected = vec![(turn as u64 + 1, turn as u16, None, Some(0))];
        for (place, watcher) in watchers.iter_mut().enumerate() {
            let event = next(watcher);
            assert_eq!(items(&event), expected);
            kept.push((event.clone(), expected.clone()));
            if place == turn {
                kept.push((event, expected.clone()));
            } else if place == turn + 1 {
                let heard = thread::spawn(move || items(&event)).join().unwrap();
                assert_eq!(heard, expected);
            }
        }
    }
    for (event, expected) in kept {
        assert_eq!(items(&event), expected);
    }
}

#[test]
fn a_watcher_that_is_seldom_read_looks_only_at_the_commits_that_touch_it() {
    static LOOKS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Task {
        id: usize,
    }
    const BY_OWNER: Index<Task, usize> = Index::new("owner", |task| {
        LOOKS.fetch_add(1, Ordering::Relaxed);
        task.id % 1000
    });
    record!(Task, "tasks", id: usize, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(BY_OWNER);
    });

    let state = State::builder().table::<Task>().build().unwrap();
    let watch = |owner| started(state.watch_value(BY_OWNER, &owner).unwrap());
    let watchers = Vec::from_iter((0..1000).map(watch));
    let start = state.snapshot().position();
    (0..3000).for_each(|id| put(&state, Task { id }));
    LOOKS.store(0, Ordering::Relaxed);
    for (owner, mut watcher) in watchers.into_iter().enumerate() {
        let event = next(&mut watcher);
        let owned = [owner, owner + 1000, owner + 2000];
        assert!(event.rows::<Task>().map(|change| *change.key).eq(owned));
        assert_eq!(event.iter().count(), 3);
    }
    assert_eq!(LOOKS.load(Ordering::Relaxed), 0);

    // The first to resume sorts each segment for the others, who scan only the one being filled.
    for owner in 0..1000 {
        let event = next(&mut state.watch_value(BY_OWNER, &owner).unwrap().resume(start));
        assert_eq!(event.rows::<Task>().count(), 3);
    }
    assert!(LOOKS.load(Ordering::Relaxed) <= 3000 + 1000 * 64);
}
