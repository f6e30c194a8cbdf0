//! Watchers of one index value, when a commit touches many.

use std::sync::atomic::{AtomicUsize, Ordering};

use orchstate::{Index, Indexes, State};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::tables::{Item, builder, item, next, started, state};

#[test]
fn each_value_shows_just_its_own_rows_of_large_commits() {
    let state = state();
    let grouped = (0..4).map(|n| (n, true, state.watch_value(Item::BY_GROUP, &n)));
    let tagged = (0..6).map(|n| (n, false, state.watch_value(Item::BY_TAG, &n)));
    let mut watchers = Vec::from_iter(
        (grouped.chain(tagged)).map(|(n, is_group, w)| (n, is_group, started(w.unwrap()))),
    );
    // Rows arrive, then enter, leave and stay in each value, and then go.
    let version = |round: u8, id: u8| {
        (1..4).contains(&round).then(|| Item {
            group: id / round % 4,
            tags: vec![id % 5, round + 2],
            ..item(id.into(), round.into())
        })
    };
    let edits = || (1..=4).flat_map(|round| (0..100).map(move |id| (round, id)));
    for round in 1..=4 {
        let mut tx = state.begin().unwrap();
        for id in 0..100 {
            match version(round, id) {
                Some(item) => tx.put(item).unwrap(),
                None => drop(tx.remove::<Item>(&id.into()).unwrap()),
            }
        }
        tx.commit().unwrap();
    }
    for (n, is_group, watcher) in &mut watchers {
        let shown = |round, id| {
            version(round, id).filter(|item| match is_group {
                true => item.group == *n,
                false => item.tags.contains(n),
            })
        };
        let sides = edits().map(|(round, id)| [shown(round - 1, id), shown(round, id)]);
        let expected = Vec::from_iter(sides.filter(|sides| *sides != [None, None]));
        let event = next(watcher);
        let typed = Vec::from_iter(event.rows::<Item>());
        let heard = (typed.iter()).map(|c| [c.old, c.new].map(|row| row.map(|r| Item::clone(r))));
        assert_eq!(Vec::from_iter(heard), expected);
        assert!(event.iter().map(|change| change.typed().unwrap()).eq(typed));
    }
}

#[test]
fn a_watcher_for_each_row_of_a_large_commit_does_not_cost_the_square() {
    static LOOKS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Seat {
        id: usize,
    }
    const BY_ID: Index<Seat, usize> = Index::new("id", |seat| {
        LOOKS.fetch_add(1, Ordering::Relaxed);
        seat.id
    });
    record!(Seat, "seats", id: usize, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(BY_ID);
    });

    let state = State::builder().table::<Seat>().build().unwrap();
    let watch = |id| started(state.watch_value(BY_ID, &id).unwrap());
    let watchers = Vec::from_iter((0..1000).map(watch));
    (state.transact(|tx| (0..1000).try_for_each(|id| tx.put(Seat { id })))).unwrap();
    LOOKS.store(0, Ordering::Relaxed);
    for (id, mut watcher) in watchers.into_iter().enumerate() {
        assert!(next(&mut watcher).rows::<Seat>().map(|c| *c.key).eq([id]));
    }
    assert!(LOOKS.load(Ordering::Relaxed) < 5000);
}

#[test]
fn a_watcher_whose_resume_leads_to_a_snapshot_keeps_no_large_commit_until_it_has_read() {
    let state = builder().log_capacity(8).build().unwrap();
    let write = |value| {
        (state.transact(|tx| (0..100).try_for_each(|id| tx.put(item(id, value))))).unwrap();
    };
    let too_old = state.snapshot().position();
    write(0);
    let mut watcher = state.watch_table::<Item>().unwrap().resume(too_old);
    write(1);
    assert_eq!(state.stats().log_changes, 0);
    assert!(next(&mut watcher).is_snapshot());
    write(2);
    assert!(!next(&mut watcher).is_snapshot());
    write(3);
    let _resumed_again = watcher.resume(too_old);
    assert_eq!(state.stats().log_changes, 0);
}

#[test]
fn a_large_commit_stays_for_a_watcher_that_has_resumed_from_before_it_and_no_longer() {
    for reads in [true, false] {
        let state = builder().log_capacity(40).build().unwrap();
        let mut first = started(state.watch_all());
        let before = state.snapshot().position();
        (state.transact(|tx| (0..100).try_for_each(|id| tx.put(item(id, 0))))).unwrap();
        let mut resumed = Some(state.watch_table::<Item>().unwrap().resume(before));
        next(&mut first);
        assert_eq!(state.stats().log_changes, 100);
        resumed.take_if(|_| !reads);
        assert!(resumed.as_mut().is_none_or(|it| !next(it).is_snapshot()));
        assert_eq!(state.stats().log_changes, 0);
    }
}
