//! Chosen tables, snapshots in pages, and events read back from JSON.

use std::collections::BTreeMap;

use orchstate::watch::JsonEvent;
use orchstate::{Event, State};
use proptest::collection::vec;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::model;
use crate::record;
use crate::support::config;
use crate::tables::{Item, item, next, note, put, remove, started, state};
use crate::watchers::selection::{deltas, selection, typed};

fn sent(event: &impl Serialize) -> JsonEvent {
    serde_json::from_str(&serde_json::to_string(event).unwrap()).unwrap()
}

#[test]
#[cfg(feature = "fleet")]
fn a_watcher_of_chosen_tables_hears_each_commit_to_them_whole_and_no_other() {
    use orchstate::MachineSpec;

    let state = state();
    let mut watcher = started(state.watch_tables(["notes", "items", "notes"]).unwrap());
    state
        .transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))
        .unwrap();
    assert!(watcher.try_recv().unwrap().is_none());
    for value in 0..2 {
        (state.transact(|tx| tx.put(note(value, "a")).and(tx.put(item(value, 0))))).unwrap();
    }
    let event = next(&mut watcher);
    let heard = event
        .iter()
        .map(|change| (change.revision.get(), change.table));
    assert!(heard.eq([(2, "items"), (2, "notes"), (3, "items"), (3, "notes")]));
}

#[test]
fn a_client_cannot_choose_a_private_table_or_tell_it_from_an_unknown_one() {
    for name in ["passwords", "nothing"] {
        assert_eq!(
            state()
                .watch_tables(["items", name])
                .unwrap_err()
                .to_string(),
            format!("cannot watch table {name:?} by name: there is none, or it is private"),
        );
    }
}

#[test]
fn a_client_that_is_cut_off_between_pages_starts_again() {
    let state = state();
    (0..5).for_each(|id| put(&state, item(id, 0)));
    let Event::Snapshot(baseline) = next(&mut state.watch_all()) else {
        panic!("no snapshot");
    };
    let pages = baseline.pages(2);
    remove(&state, 4);
    let pages = Vec::from_iter(pages.map(|page| sent(&page)));
    let shapes = pages
        .iter()
        .map(|page| (page.is_snapshot(), page.has_more(), page.iter().count()));
    assert!(shapes.eq([(true, true, 2), (false, true, 2), (false, false, 1)]));
    let resumed = pages
        .iter()
        .map(|page| next(&mut state.watch_all().resume(page.position())));
    assert!(
        resumed
            .map(|event| event.is_snapshot())
            .eq([true, true, false])
    );
}

#[test]
#[cfg(feature = "fleet")]
fn a_client_reads_typed_rows_back_without_their_secrets() {
    use orchstate::{Machine, MachineSpec, Nonce};

    let (state, nonce) = (state(), Nonce::random());
    let mut watcher = started(state.watch_all());
    state
        .transact(|tx| tx.inject_machine(MachineSpec::new("ubuntu@24.04"), "i-1", &nonce))
        .unwrap();
    put(&state, item(7, 1));
    remove(&state, 7);
    let event = next(&mut watcher);
    assert!(
        event
            .rows::<Machine>()
            .all(|change| change.new.unwrap().check_provisioned(&nonce))
    );

    let event = sent(&event);
    let machine = event
        .rows::<Machine>()
        .next()
        .unwrap()
        .unwrap()
        .new
        .unwrap();
    assert!(machine.instance().is_some() && !machine.check_provisioned(&nonce));
    let items = event
        .rows::<Item>()
        .map(|change| change.map(|it| (it.key, it.old, it.new)).unwrap());
    assert!(items.eq([(7, None, Some(item(7, 1))), (7, Some(item(7, 1)), None)]));
}

#[test]
fn a_row_with_tuples_for_map_keys_goes_through_json() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Cost {
        Free,
        Metered {
            rate: f64,
            by_hour: BTreeMap<u8, u8>,
        },
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Mesh {
        id: (u8, u8),
        gateway: std::net::IpAddr,
        links: BTreeMap<(u8, String), Cost>,
    }
    record!(Mesh, "meshes", id: (u8, u8));

    let metered = Cost::Metered {
        rate: 0.1,
        by_hour: [(9, 2)].into(),
    };
    let links = [((1, "a".into()), Cost::Free), ((2, "b".into()), metered)].into();
    let mesh = Mesh {
        id: (0, 1),
        gateway: [10, 0, 0, 1].into(),
        links,
    };
    let state = State::builder().table::<Mesh>().build().unwrap();
    let mut watcher = started(state.watch_all());
    put(&state, mesh.clone());
    for event in [next(&mut watcher), next(&mut state.watch_all())] {
        let row = &serde_json::to_value(&event).unwrap()["rows"][0]["new"];
        assert_eq!(
            row["links"]["$pairs"][0],
            serde_json::json!([[1, "a"], "Free"])
        );
        assert_eq!(row["gateway"], "10.0.0.1");
        assert_eq!(
            sent(&event)
                .rows::<Mesh>()
                .next()
                .unwrap()
                .unwrap()
                .new
                .as_ref(),
            Some(&mesh)
        );
    }
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn the_pages_of_any_snapshot_add_up_to_it(
        writes in vec(model::write(200), 0..300),
        selection in selection(),
        size in 0..100_usize,
    ) {
        let state = state();
        state.transact(|tx| Ok(writes.iter().filter(|write| write.run(tx)).count())).unwrap();
        let event = next(&mut selection.watch(&state));
        let Event::Snapshot(baseline) = &event else { panic!("no snapshot") };
        let (pages, whole) = (Vec::from_iter(baseline.pages(size)), deltas(&event));
        prop_assert_eq!(pages.len(), whole.len().div_ceil(size.max(1)).max(1));
        prop_assert_eq!(Vec::from_iter(pages.iter().flat_map(|page| page.iter().map(typed))), whole);
        prop_assert_eq!(pages.last().unwrap().position(), event.position());
    }
}

#[test]
fn pairs_are_never_taken_for_a_map_of_that_name_or_the_reverse() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Loose {
        id: u8,
        map: BTreeMap<Option<String>, serde_json::Value>,
        value: serde_json::Value,
    }
    record!(Loose, "loose", id: u8);

    let state = State::builder().table::<Loose>().build().unwrap();
    for map in [BTreeMap::new(), [(None, 1.into())].into()] {
        let value = serde_json::json!({"$pairs": [["a", 1]]});
        let row = Loose { id: 0, map, value };
        put(&state, row.clone());
        let event = sent(&next(&mut state.watch_all()));
        let read = event.rows::<Loose>().next().unwrap().unwrap();
        assert_eq!(read.new, Some(row));
    }
}

#[test]
fn every_page_tells_the_revision_of_its_snapshot() {
    let state = state();
    (0..3).for_each(|id| put(&state, item(id, 0)));
    let Event::Snapshot(baseline) = next(&mut state.watch_all()) else {
        panic!("the first event is a snapshot")
    };
    let revision = |page| serde_json::to_value(page).unwrap()["revision"].take();
    assert_eq!(Vec::from_iter(baseline.pages(1).map(revision)), [3, 3, 3]);
}

#[test]
fn the_pages_of_several_keys_hold_no_row_that_lies_between_them() {
    let state = state();
    (0..10).for_each(|id| put(&state, item(id, 0)));
    // The last key has no row, and so lies beyond the last row that is selected.
    remove(&state, 8);
    let keys = [1, 4, 8].map(|id| state.watch_key::<Item>(&id).unwrap());
    let Ok(Event::Snapshot(baseline)) = state.watch_together(keys).unwrap().recv() else {
        panic!("the first event is a snapshot");
    };
    for rows in 1..5 {
        let pages = Vec::from_iter(baseline.pages(rows));
        let ids = pages.iter().flat_map(|page| page.rows::<Item>());
        assert_eq!(Vec::from_iter(ids.map(|change| *change.key)), [1, 4]);
    }
}
