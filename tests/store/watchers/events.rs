//! What events hold, in what order, and how they serialize.

use orchstate::{ChangeKind, Changes, Event, Watcher};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::record;
use crate::tables::{Item, Password, builder, item, next, note, put, remove, started, state};

fn changes(watcher: &mut Watcher) -> Changes {
    match next(watcher) {
        Event::Changes(changes) => changes,
        Event::Snapshot(_) => panic!("the watcher lagged"),
    }
}

#[test]
fn the_first_event_is_ready_at_once_on_an_empty_state_and_the_second_waits() {
    let state = state();
    for _ in ["never written", "emptied"] {
        let mut watcher = state.watch_all();
        let first = watcher.recv().unwrap();
        assert!(first.is_snapshot() && first.iter().next().is_none());
        assert!(watcher.try_recv().unwrap().is_none());
        put(&state, item(1, 0));
        remove(&state, 1);
    }
}

#[test]
fn changes_come_by_revision_then_table_then_key_whatever_the_order_of_writing() {
    let state = state();
    let mut watcher = started(state.watch_all());
    let mut tx = state.begin().unwrap();
    tx.put(note(1, "a")).unwrap();
    tx.put(item(9, 0)).unwrap();
    tx.put(item(2, 0)).unwrap();
    tx.commit().unwrap();
    remove(&state, 2);
    let event = next(&mut watcher);
    let listed = event
        .iter()
        .map(|c| format!("{} {} {} {:?}", c.revision, c.kind(), c.table, c.key));
    let expected = [
        "1 added items 2",
        "1 added items 9",
        "1 added notes 1",
        "2 removed items 2",
    ];
    assert_eq!(listed.collect::<Vec<_>>(), expected);
}

#[test]
fn the_net_view_drops_what_came_and_went_and_shows_a_row_made_again_as_new() {
    let state = state();
    (1..=3).for_each(|id| put(&state, item(id, 0)));
    let mut watcher = started(state.watch_all());
    put(&state, item(7, 0));
    remove(&state, 7);
    remove(&state, 1);
    put(&state, item(1, 0));
    put(&state, item(2, 1));
    put(&state, item(2, 2));
    put(&state, item(3, 1));
    remove(&state, 3);
    put(&state, item(4, 0));
    put(&state, item(4, 1));

    let event = changes(&mut watcher);
    let value = |row: Option<&orchstate::Row<Item>>| row.map(|item| item.value);
    let net: Vec<_> = (event.net().rows::<Item>())
        .map(|change| {
            (
                *change.key,
                change.kind(),
                value(change.old),
                value(change.new),
                change.revision.get(),
            )
        })
        .collect();
    let expected = [
        (1, ChangeKind::Recreated, Some(0), Some(0), 7),
        (2, ChangeKind::Updated, Some(0), Some(2), 9),
        (3, ChangeKind::Removed, Some(0), None, 11),
        (4, ChangeKind::Added, None, Some(1), 13),
    ];
    assert_eq!(net, expected);
    assert!(!event.net().is_empty());

    put(&state, item(7, 0));
    remove(&state, 7);
    assert!(changes(&mut watcher).net().is_empty());
}

#[test]
fn removing_every_row_under_a_watched_value_at_once_is_heard_whole() {
    let state = builder().log_capacity(10).build().unwrap();
    state
        .transact(|tx| (0..1000).try_for_each(|id| tx.put(item(id, 0))))
        .unwrap();
    let mut watcher = started(state.watch_value(Item::BY_GROUP, &0).unwrap());
    state
        .transact(|tx| (0..1000).try_for_each(|id| tx.remove::<Item>(&id).map(drop)))
        .unwrap();
    let event = changes(&mut watcher);
    assert!(
        event
            .rows::<Item>()
            .map(|change| (*change.key, change.kind()))
            .eq((0..1000).map(|id| (id, ChangeKind::Removed)))
    );
}

#[test]
fn events_serialize_to_json() {
    let state = state();
    put(&state, note(1, "a \"quoted\"\nline"));
    let mut watcher = state.watch_all();
    let position = |event: &Event| event.position().to_string();
    let old = json!({"id": 1, "text": "a \"quoted\"\nline"});

    let event = next(&mut watcher);
    let added = json!({"revision": 1, "kind": "added", "table": "notes", "key": 1, "created": 1, "modified": 1, "old": null, "new": old});
    let expected =
        json!({"kind": "snapshot", "revision": 1, "position": position(&event), "rows": [added]});
    assert_eq!(serde_json::to_value(&event).unwrap(), expected);

    put(&state, note(1, "b"));
    let event = next(&mut watcher);
    let new = json!({"id": 1, "text": "b"});
    let updated = json!({"revision": 2, "kind": "updated", "table": "notes", "key": 1, "created": 1, "modified": 2, "old": old, "new": new});
    let expected =
        json!({"kind": "changes", "revision": 2, "position": position(&event), "rows": [updated]});
    assert_eq!(serde_json::to_value(&event).unwrap(), expected);
}

#[test]
#[cfg(feature = "fleet")]
fn no_secret_reaches_the_json_or_the_debug_text_of_watch_all() {
    use orchstate::{Machine, MachineSpec, Nonce};

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct User {
        name: String,
        token: String,
    }
    record!(User, "users", name: String, fn redacted(&self) -> Option<Self> {
        Some(Self { token: String::new(), ..self.clone() })
    });

    let state = builder().table::<User>().build().unwrap();
    let mut follower = started(state.watch_all());
    let nonce: Nonce = "hunter2".parse().unwrap();
    let mut tx = state.begin().unwrap();
    tx.put(Password {
        id: 1,
        text: "hunter2".into(),
    })
    .unwrap();
    tx.put(User {
        name: "root".into(),
        token: "hunter2".into(),
    })
    .unwrap();
    let id = tx.add_machine(MachineSpec::new("ubuntu@24.04")).unwrap();
    tx.set_provisioned(&id, "i-1", &nonce).unwrap();
    tx.commit().unwrap();

    for event in [next(&mut follower), next(&mut state.watch_all())] {
        let text = format!("{event:?} {}", serde_json::to_string(&event).unwrap());
        assert!(
            text.contains("root") && text.contains("i-1") && !text.contains("hunter2"),
            "{text}"
        );
        assert_eq!(event.rows::<Password>().count(), 0);
        assert!(
            event
                .rows::<Machine>()
                .all(|change| change.new.unwrap().check_provisioned(&nonce))
        );
    }
}

#[test]
fn stats_count_rows_the_log_and_watchers() {
    let state = builder().log_capacity(2).build().unwrap();
    let [mut slow, _unread] = [started(state.watch_all()), started(state.watch_all())];
    for round in 0..2 {
        (0..3).for_each(|id| put(&state, item(id, round)));
        assert!(next(&mut slow).is_snapshot());
    }
    let stats = state.stats();
    assert_eq!(
        (
            stats.revision.get(),
            stats.rows["items"],
            stats.rows["notes"]
        ),
        (6, 3, 0)
    );
    assert_eq!((stats.log_commits, stats.log_changes), (2, 2));
    assert_eq!(
        (stats.watchers, stats.lagged_watchers, stats.lags),
        (2, 1, 2)
    );
    drop(slow);
    let stats = state.stats();
    assert_eq!(
        (stats.watchers, stats.lagged_watchers, stats.lags),
        (1, 0, 2)
    );
}

#[test]
fn watchers_follow_the_declared_index_and_not_another_with_its_name() {
    let state = state();
    let namesake = orchstate::Index::new("group", |_: &Item| 7_u8);
    let watchers = [namesake, Item::BY_GROUP].map(|index| {
        [state.watch_value(index, &1), state.watch_index(index)].map(|made| started(made.unwrap()))
    });
    put(&state, item(1, 0));
    state
        .transact(|tx| tx.update(&1, |item: &mut Item| item.group = 1))
        .unwrap();
    for mut pair in watchers {
        let heard = pair.each_mut().map(|watcher| next(watcher).iter().count());
        assert_eq!(heard, [1, 2]);
    }
}
