//! Single rows, their revisions, and what tables and indexes refuse.

use orchstate::{Error, Index, Indexes, Position, Revision, State, StoreError};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::tables::{Item, Note, builder, item, note, put, remove, state};

#[track_caller]
fn refusal<T>(result: Result<T, Error>) -> StoreError {
    match result.err() {
        Some(Error::Store(error)) => error,
        other => panic!("expected a store error, got {other:?}"),
    }
}

fn revisions(state: &State, id: u16) -> (u64, u64) {
    let row = state.snapshot().get::<Item>(&id).unwrap();
    (row.created_revision().get(), row.modified_revision().get())
}

fn named(id: u16, name: u8) -> Item {
    let name = Some(name);
    Item {
        name,
        tags: vec![1],
        ..item(id, 0)
    }
}

#[test]
fn a_row_knows_the_revisions_that_created_and_last_changed_it() {
    let state = state();
    put(&state, item(1, 0));
    put(&state, item(2, 0));
    put(&state, item(1, 5));
    assert_eq!(
        (revisions(&state, 1), revisions(&state, 2)),
        ((1, 3), (2, 2))
    );
}

#[test]
fn a_row_made_again_is_a_new_row_even_in_one_transaction() {
    let state = state();
    put(&state, item(1, 0));
    let before = state.snapshot().get::<Item>(&1);
    state
        .transact(|tx| tx.remove::<Item>(&1).and_then(|_| tx.insert(item(1, 0))))
        .unwrap();
    assert_eq!(revisions(&state, 1), (2, 2));
    assert_ne!(state.snapshot().get::<Item>(&1), before);
}

#[test]
fn compare_and_swap_loses_to_a_change_a_removal_or_a_new_row_of_the_same_key() {
    let state = state();
    let swap =
        |value, seen| state.transact(|tx| tx.put_if_unchanged(item(1, value), Revision::new(seen)));
    put(&state, item(1, 0));
    swap(1, 1).unwrap();
    assert_eq!(
        refusal(swap(2, 1)).to_string(),
        "cannot replace row 1 of table \"items\" as of revision 1: it was last changed at revision 2"
    );
    remove(&state, 1);
    assert!(matches!(
        refusal(swap(2, 2)),
        StoreError::RowNotFound { .. }
    ));
    put(&state, item(1, 1));
    assert!(matches!(refusal(swap(2, 2)), StoreError::RowChanged { .. }));
    assert_eq!(state.snapshot().get::<Item>(&1).unwrap().value, 1);
}

#[test]
fn a_unique_index_refuses_a_second_holder_and_leaves_every_index_untouched() {
    let state = state();
    put(&state, named(1, 7));
    let mut tx = state.begin().unwrap();
    assert_eq!(
        refusal(tx.insert(named(2, 7))).to_string(),
        "cannot write row 2 of table \"items\": row 1 has the same value in the unique index \"name\""
    );
    assert_eq!(tx.find(Item::BY_GROUP, &0).unwrap().count(), 1);
    assert_eq!(tx.find(Item::BY_TAG, &1).unwrap().count(), 1);
    tx.put(Item {
        value: 9,
        ..named(1, 7)
    })
    .unwrap();
    tx.commit().unwrap();
    assert_eq!(
        state
            .snapshot()
            .find(Item::BY_NAME, &7)
            .unwrap()
            .next()
            .unwrap()
            .value,
        9
    );
}

#[test]
fn an_update_cannot_change_the_key() {
    let state = state();
    put(&state, item(1, 0));
    let moved = state.transact(|tx| tx.update(&1, |item: &mut Item| item.id = 2));
    assert!(matches!(
        refusal(moved),
        StoreError::KeyChanged { table: "items", .. }
    ));
}

#[test]
fn an_unregistered_table_reads_as_empty_and_refuses_all_else() {
    let state = State::new();
    assert_eq!(state.snapshot().rows::<Note>().count(), 0);
    let unknown = StoreError::UnknownTable { table: "notes" };
    assert_eq!(refusal(state.transact(|tx| tx.put(note(1, "a")))), unknown);
    assert_eq!(refusal(state.transact(|tx| tx.remove::<Note>(&1))), unknown);
    assert_eq!(
        refusal(state.transact(|tx| tx.update(&1, |_: &mut Note| ()))),
        unknown
    );
    assert_eq!(refusal(state.watch_table::<Note>()), unknown);
    assert_eq!(refusal(state.watch_key::<Note>(&1)), unknown);
}

#[test]
fn an_undeclared_index_is_an_error_rather_than_an_empty_result() {
    const BY_VALUE: Index<Item, u32> = Index::new("value", |item| item.value);
    const MISTYPED: Index<Item, u32> = Index::new("group", |item| item.value);
    let state = state();
    for index in [BY_VALUE, MISTYPED] {
        let unknown = StoreError::UnknownIndex {
            table: "items",
            index: index.name(),
        };
        assert_eq!(refusal(state.snapshot().find(index, &0)), unknown);
        assert_eq!(refusal(state.watch_value(index, &0)), unknown);
        assert_eq!(refusal(state.watch_index(index)), unknown);
    }
}

#[test]
fn names_of_tables_and_of_indexes_must_be_distinct() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Impostor {
        id: u8,
    }
    record!(Impostor, "counters", id: u8);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Twice {
        id: u8,
    }
    record!(Twice, "twice", id: u8, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Index::new("id", |row| row.id)).add(Index::new("id", |row| row.id > 0));
    });

    let clash = refusal(State::builder().table::<Impostor>().build());
    assert_eq!(clash, StoreError::DuplicateTable { table: "counters" });
    let clash = refusal(State::builder().table::<Twice>().build());
    assert_eq!(
        clash,
        StoreError::DuplicateIndex {
            table: "twice",
            index: "id"
        }
    );
    assert!(
        builder().table::<Item>().build().is_ok(),
        "the same type may be registered again"
    );
}

#[test]
fn rows_can_be_removed_while_a_snapshot_of_their_index_is_walked() {
    let state = state();
    (0..300).for_each(|id| put(&state, item(id, 0)));
    let snapshot = state.snapshot();
    let listed = snapshot.find(Item::BY_GROUP, &0).unwrap();
    assert_eq!(listed.inspect(|row| remove(&state, row.id)).count(), 300);
    assert_eq!(state.snapshot().count::<Item>(), 0);
}

#[test]
fn a_position_survives_text_and_json_and_malformed_text_is_refused() {
    let state = state();
    put(&state, item(1, 0));
    let position = state.snapshot().position();
    assert_eq!(position.to_string().parse(), Ok(position));
    let json = serde_json::to_string(&position).unwrap();
    assert_eq!(serde_json::from_str::<Position>(&json).unwrap(), position);
    for text in [
        "",
        "1",
        "1-",
        "-1",
        "1-abc",
        &format!("x-{:032}", 0),
        &format!("1-{}", "é".repeat(16)),
    ] {
        assert_eq!(
            text.parse::<Position>(),
            Err(StoreError::InvalidPosition { text: text.into() })
        );
    }
}
