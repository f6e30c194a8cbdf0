//! Net changes after a lag, and comparing two snapshots.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use orchstate::{ChangeKind, Event, State};
use proptest::collection::vec;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::record;
use crate::support::config;
use crate::tables::{
    Item, Password, builder, image, item, next, note, put, remove, started, state,
};

fn kinds(event: &Event) -> Vec<(u16, ChangeKind)> {
    assert!(!event.is_snapshot());
    event
        .rows::<Item>()
        .map(|change| (*change.key, change.kind()))
        .collect()
}

#[test]
fn a_watcher_that_asked_gets_one_change_for_each_row_that_differs() {
    use ChangeKind::*;

    let state = builder().log_capacity(2).build().unwrap();
    (0..4).for_each(|id| put(&state, item(id, 0)));
    let mut watcher = started(state.watch_all().net_on_lag());
    (1..5).for_each(|value| put(&state, item(0, value)));
    [1, 2].into_iter().for_each(|id| remove(&state, id));
    [2, 8, 9]
        .into_iter()
        .for_each(|id| put(&state, item(id, 0)));
    remove(&state, 8);

    let event = next(&mut watcher);
    assert_eq!(
        kinds(&event),
        [(0, Updated), (1, Removed), (2, Recreated), (9, Added)]
    );
    assert_eq!(event.position(), state.snapshot().position());
    assert_eq!(state.stats().lags, 1);
    put(&state, item(3, 1));
    assert_eq!(kinds(&next(&mut watcher)), [(3, Updated)]);
}

#[test]
fn changes_that_cancel_out_give_no_event_and_a_restore_still_gives_a_snapshot() {
    let state = builder().log_capacity(2).build().unwrap();
    let mut watcher = started(state.watch_all().net_on_lag());
    for _ in 0..5 {
        put(&state, item(0, 0));
        remove(&state, 0);
    }
    assert!(watcher.try_recv().unwrap().is_none());
    assert_eq!(watcher.position(), state.snapshot().position());
    state.restore(&image(&state)[..]).unwrap();
    assert!(next(&mut watcher).is_snapshot());
}

static COMPARED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Counted(u32);

impl Ord for Counted {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        COMPARED.fetch_add(1, Ordering::Relaxed);
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Counted {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Wide {
    id: Counted,
    value: u32,
}

record!(Wide, "wide", id: Counted);

/// A reader that is busy for a whole snapshot's time is further behind than any log, every time.
#[test]
fn a_slow_reader_of_a_large_table_needs_one_snapshot_and_then_pays_only_for_what_changed() {
    const ROWS: u32 = 50_000;
    let state = State::builder()
        .table::<Wide>()
        .log_capacity(16)
        .build()
        .unwrap();
    let wide = |id, value| Wide {
        id: Counted(id),
        value,
    };
    (state.transact(|tx| (0..ROWS).try_for_each(|id| tx.put(wide(id * 2, 0))))).unwrap();
    let mut watcher = started(state.watch_all().net_on_lag());
    let mut random = fastrand::Rng::with_seed(1);
    for round in 1..=5 {
        let ids = std::collections::BTreeSet::from_iter((0..40).map(|_| random.u32(..ROWS * 2)));
        ids.iter().for_each(|id| put(&state, wide(*id, round)));
        COMPARED.store(0, Ordering::Relaxed);
        let event = next(&mut watcher);
        assert!(COMPARED.load(Ordering::Relaxed) < 40 * 100);
        assert!(!event.is_snapshot() && event.rows::<Wide>().map(|change| change.key.0).eq(ids));
    }
}

#[test]
fn comparing_every_table_leaves_out_the_private_ones() {
    let state = state();
    let before = state.snapshot();
    put(&state, note(1, "a"));
    put(
        &state,
        Password {
            id: 1,
            text: "secret".into(),
        },
    );
    put(&state, item(2, 0));
    let after = state.snapshot();
    assert!(
        after
            .all_changes_since(&before)
            .map(|change| change.table)
            .eq(["items", "notes"])
    );
    assert_eq!(after.changes_since::<Password>(&before).count(), 1);

    // A restored copy shares nothing, and a state without the table has none of its rows.
    state.restore(&image(&state)[..]).unwrap();
    assert_eq!(state.snapshot().all_changes_since(&after).count(), 0);
    assert_eq!(after.all_changes_since(&State::new().snapshot()).count(), 2);
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn any_two_snapshots_differ_by_just_what_a_scan_of_both_finds(
        commits in vec((0..3000_u16, 0..800_u16, proptest::option::of(0..3_u32)), 1..8),
    ) {
        let state = state();
        let mut snapshots = vec![state.snapshot()];
        for (start, count, value) in commits {
            let write = |tx: &mut orchstate::Transaction<'_>| (start..start + count).try_for_each(|id| match value {
                Some(value) => tx.put(item(id, value)),
                None => tx.remove::<Item>(&id).map(drop),
            });
            state.transact(write).unwrap();
            snapshots.push(state.snapshot());
        }
        for (earlier, later) in snapshots.iter().flat_map(|a| snapshots.iter().map(move |b| (a, b))) {
            let mut expected = BTreeMap::<_, (_, _)>::new();
            earlier.rows::<Item>().for_each(|row| expected.entry(row.id).or_default().0 = Some(row));
            later.rows::<Item>().for_each(|row| expected.entry(row.id).or_default().1 = Some(row));
            expected.retain(|_, (old, new)| old != new);
            let found = later.changes_since::<Item>(earlier).map(|change| (*change.key, (change.old, change.new)));
            prop_assert!(found.eq(expected));
        }
    }
}

#[test]
fn a_restore_brings_a_snapshot_even_after_the_log_has_moved_on() {
    let state = builder().log_capacity(2).build().unwrap();
    let empty = image(&state);
    (0..50).for_each(|value| put(&state, item(0, value)));
    let watchers = [state.watch_all(), state.watch_key::<Item>(&1).unwrap()];
    let mut watchers = watchers.map(|watcher| started(watcher.net_on_lag()));
    state.restore(&empty[..]).unwrap();
    put(&state, item(1, 0));
    remove(&state, 1);
    (0..10).for_each(|value| put(&state, item(0, value)));
    assert!(watchers.iter_mut().all(|it| next(it).is_snapshot()));
}
