//! Changes are encoded as JSON once, within the bytes of the log.

use std::sync::atomic::{AtomicUsize, Ordering};

use orchstate::watch::JsonEvent;
use orchstate::{Event, State};
use serde::{Deserialize, Serialize, Serializer};

use crate::record;
use crate::tables::{Item, Note, builder, item, next, note, put, started};

fn written(event: &Event) -> Vec<u8> {
    let mut bytes = Vec::new();
    event.write_json(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_change_is_encoded_once_for_clients_of_any_selection_and_stays_redacted() {
    static ENCODED: AtomicUsize = AtomicUsize::new(0);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct User {
        id: u8,
        #[serde(serialize_with = "counted")]
        token: String,
    }
    fn counted<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        ENCODED.fetch_add(1, Ordering::Relaxed);
        serializer.serialize_str(text)
    }
    record!(User, "users", id: u8, fn redacted(&self) -> Option<Self> {
        Some(Self { id: self.id, token: String::new() })
    });

    let state = State::builder().table::<User>().build().unwrap();
    let pair = |_| [state.watch_all(), state.watch_key::<User>(&1).unwrap()].map(started);
    let mut watchers = Vec::from_iter((0..50).flat_map(pair));
    put(
        &state,
        User {
            id: 1,
            token: "hunter2".into(),
        },
    );
    let mut texts = watchers.iter_mut().map(|it| written(&next(it)));
    let first = String::from_utf8(texts.next().unwrap()).unwrap();
    assert!(first.contains(r#""new":{"id":1,"token":""}"#), "{first}");
    ENCODED.store(0, Ordering::Relaxed);
    assert!(texts.all(|text| text.len() == first.len()));
    assert_eq!(ENCODED.load(Ordering::Relaxed), 0);
}

#[test]
fn a_row_that_moves_between_tenants_shows_each_only_its_own_side() {
    let state = builder().build().unwrap();
    put(&state, item(1, 111));
    let group = |group| state.watch_value(Item::BY_GROUP, &group).unwrap();
    let mut watchers = [state.watch_all(), group(0), group(1)].map(started);
    put(
        &state,
        Item {
            group: 1,
            ..item(1, 222)
        },
    );
    let sides = watchers.each_mut().map(|watcher| {
        let text = String::from_utf8(written(&next(watcher))).unwrap();
        [r#""value":111"#, r#""value":222"#].map(|value| text.contains(value))
    });
    assert_eq!(sides, [[true, true], [true, false], [false, true]]);
}

#[test]
fn the_texts_count_towards_the_bytes_of_the_log_and_never_take_it_past_them() {
    const LIMIT: usize = 1 << 20;
    let state = builder().log_bytes(LIMIT).build().unwrap();
    let mut watcher = started(state.watch_table::<Note>().unwrap());
    // JSON takes six bytes for each of these.
    let text = "\u{1}".repeat(1000);
    for round in 0..100 {
        (0..20).for_each(|id| put(&state, note(id, &format!("{text}{round}"))));
        let (event, before) = (next(&mut watcher), state.stats().log_bytes);
        let bytes = written(&event);
        assert_eq!(bytes, serde_json::to_vec(&event).unwrap());
        assert!((before + bytes.len() / 2..=LIMIT).contains(&state.stats().log_bytes));
    }
}

#[test]
fn a_net_change_gives_the_revision_that_a_compare_and_swap_needs() {
    let state = builder().log_capacity(2).build().unwrap();
    let mut watcher = started(state.watch_all().net_on_lag());
    (0..10).for_each(|id| put(&state, item(id, 0)));
    let event: JsonEvent = serde_json::from_slice(&written(&next(&mut watcher))).unwrap();
    assert!(!event.is_snapshot() && event.iter().count() == 10);
    for change in event.rows::<Item>().map(Result::unwrap) {
        (state.transact(|tx| tx.put_if_unchanged(item(change.key, 1), change.modified))).unwrap();
    }
}
