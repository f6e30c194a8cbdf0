//! A client's queryable copy.

use orchstate::watch::{CopyError, JsonEvent, LocalCopy};
use orchstate::{Event, Row, State};
use proptest::collection::vec;
use proptest::prelude::*;
use serde::Serialize;

use crate::model;
use crate::support::config;
use crate::tables::{Item, Note, builder, item, next, note, put, remove, started, state};
use crate::watchers::selection::{Selection, selection};

fn copy() -> LocalCopy {
    let copy = LocalCopy::new().table::<Item>().unwrap();
    copy.table::<Note>().unwrap()
}

fn sent(event: &impl Serialize) -> JsonEvent {
    serde_json::from_str(&serde_json::to_string(event).unwrap()).unwrap()
}

fn messages(event: &Event) -> Vec<JsonEvent> {
    match event {
        Event::Snapshot(baseline) => baseline.pages(2).map(|page| sent(&page)).collect(),
        Event::Changes(changes) => vec![sent(changes)],
    }
}

fn ids(copy: &LocalCopy) -> Vec<u16> {
    copy.snapshot().rows::<Item>().map(|it| it.id).collect()
}

fn reconnect(state: &State, copy: &LocalCopy) -> Vec<JsonEvent> {
    messages(&next(&mut state.watch_all().resume(copy.position())))
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn a_copy_on_a_bad_line_ends_with_the_rows_revisions_and_indexes_of_its_selection(
        selection in selection().prop_filter("it hears every change", |it| !matches!(it, Selection::Names)),
        capacity in prop_oneof![0..8usize, Just(8192)],
        rounds in vec((vec(model::write(10), 0..6), 0..4usize), 1..30),
    ) {
        let (state, mut copy) = (builder().log_capacity(capacity).build().unwrap(), copy());
        for (writes, delivered) in rounds.into_iter().chain([(Vec::new(), usize::MAX)]) {
            state.transact(|tx| Ok(writes.iter().filter(|write| write.run(tx)).count())).unwrap();
            let event = selection.watch(&state).resume(copy.position()).try_recv().unwrap();
            for message in event.iter().flat_map(messages).take(delivered) {
                copy.apply(&message).unwrap();
            }
        }
        let (fresh, view) = (next(&mut selection.watch(&state)), copy.snapshot());
        let items = || fresh.rows::<Item>().filter_map(|it| it.new);
        prop_assert!(view.rows::<Item>().eq(items()));
        prop_assert!(view.rows::<Note>().eq(fresh.rows::<Note>().filter_map(|it| it.new)));
        let is_tagged = |row: &&Row<Item>| row.tags.contains(&1);
        prop_assert!(view.find(Item::BY_TAG, &1).unwrap().eq(items().filter(is_tagged)));
    }
}

#[test]
fn a_snapshot_in_pages_is_shown_only_once_it_is_whole() {
    let (state, mut copy) = (state(), copy());
    put(&state, item(9, 0));
    copy.apply(&reconnect(&state, &copy)[0]).unwrap();
    remove(&state, 9);
    (0..5).for_each(|id| put(&state, item(id, 0)));
    for page in messages(&next(&mut state.watch_all())) {
        assert_eq!(ids(&copy), [9]);
        copy.apply(&page).unwrap();
        assert_eq!(copy.is_following(), !page.has_more());
    }
    assert_eq!(ids(&copy), [0, 1, 2, 3, 4]);
}

#[test]
fn changes_or_pages_that_follow_no_snapshot_are_refused() {
    let state = state();
    (0..5).for_each(|id| put(&state, item(id, 0)));
    let mut watcher = state.watch_all();
    let pages = messages(&next(&mut watcher));
    put(&state, item(5, 0));
    let changes = sent(&next(&mut watcher));
    for (before, wrong) in [(0, &changes), (0, &pages[1]), (1, &changes), (3, &pages[2])] {
        let mut copy = copy();
        pages[..before]
            .iter()
            .for_each(|it| copy.apply(it).unwrap());
        assert!(matches!(
            copy.apply(wrong),
            Err(CopyError::OutOfOrder { .. })
        ));
        assert!(reconnect(&state, &copy)[0].is_snapshot());
    }
}

#[test]
fn an_event_with_a_row_that_does_not_fit_changes_nothing_and_leads_to_a_snapshot() {
    let (state, mut copy) = (state(), copy());
    let mut watcher = state.watch_all();
    copy.apply(&sent(&next(&mut watcher))).unwrap();
    (state.transact(|tx| tx.put(item(1, 0)).and(tx.put(note(1, "a"))))).unwrap();
    let mut json = serde_json::to_value(next(&mut watcher)).unwrap();
    json["rows"][1]["new"]["text"] = 7.into();
    let error = copy.apply(&sent(&json)).unwrap_err();
    assert!(matches!(
        error,
        CopyError::Unreadable { table: "notes", .. }
    ));
    assert!(ids(&copy).is_empty() && reconnect(&state, &copy)[0].is_snapshot());
}

#[test]
fn changes_that_come_again_or_late_or_are_of_another_selection_are_refused() {
    let state = state();
    let mut watcher = state.watch_all();
    let mut messages = vec![sent(&next(&mut watcher))];
    for value in 1..=2 {
        put(&state, item(1, value));
        messages.push(sent(&next(&mut watcher)));
    }
    let mut other = started(state.watch_key::<Item>(&1).unwrap());
    put(&state, item(1, 3));
    for wrong in [&messages[1], &messages[2], &sent(&next(&mut other))] {
        let mut copy = copy();
        messages.iter().for_each(|it| copy.apply(it).unwrap());
        assert!(matches!(
            copy.apply(wrong),
            Err(CopyError::OutOfOrder { .. })
        ));
        assert_eq!(copy.snapshot().get::<Item>(&1).unwrap().value, 2);
    }
}

#[cfg(feature = "fleet")]
#[test]
fn a_query_of_a_built_in_table_that_the_copy_was_not_given_finds_nothing() {
    use orchstate::{Machine, MachineSpec};

    let state = state();
    let id = (state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))).unwrap();
    let mut machines = LocalCopy::new().table::<Machine>().unwrap();
    for (copy, count) in [
        (&mut machines, 1),
        (&mut copy(), 0),
        (&mut LocalCopy::new(), 0),
    ] {
        copy.apply(&sent(&next(&mut state.watch_all()))).unwrap();
        assert_eq!(copy.snapshot().machines().count(), count);
        assert_eq!(copy.snapshot().units_on(&id).count(), 0);
        assert_eq!(copy.snapshot().machines_tagged("tenant", "shop").count(), 0);
    }
}
