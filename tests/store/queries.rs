//! Naming keys, paging through an index, and the revisions that callers are told.

use std::cell::Cell;
use std::cmp::Ordering;

use orchstate::store::Versioned;
use orchstate::{Index, Indexes, Row, State};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::tables::{Item, item, put, remove, state};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Task {
    name: String,
    queue: String,
    rank: i8,
}

impl Task {
    const BY_QUEUE: Index<Self, String> = Index::new("queue", |task| task.queue.clone());
    const BY_RANK: Index<Self, (String, i8)> = Index::new("rank", |t| (t.queue.clone(), t.rank));
}

record!(Task, "tasks", name: String, fn indexes(indexes: &mut Indexes<Self>) {
    indexes.add(Self::BY_QUEUE).add(Self::BY_RANK);
});

fn with_tasks(tasks: &[(&str, &str, i8)]) -> State {
    let state = State::builder().table::<Task>().build().unwrap();
    for &(name, queue, rank) in tasks {
        let (name, queue) = (name.into(), queue.into());
        put(&state, Task { name, queue, rank });
    }
    state
}

fn names<'a>(rows: impl Iterator<Item = &'a Row<Task>>) -> String {
    rows.map(|task| task.name.as_str()).collect()
}

#[test]
fn a_string_key_can_be_named_by_any_reference_to_text() {
    let state = with_tasks(&[("a", "q", 0)]);
    let (mut tx, owned) = (state.begin().unwrap(), String::from("a"));
    assert!(tx.get::<Task>("a").is_some() && tx.get::<Task>("b").is_none());
    assert!(tx.get::<Task>(&owned).is_some());
    assert_eq!(
        names(tx.find_after(Task::BY_QUEUE, "q", None).unwrap()),
        "a"
    );
    assert_eq!(names(tx.find(Task::BY_QUEUE, &"q".into()).unwrap()), "a");
    tx.update("a", |task: &mut Task| task.rank = 1).unwrap();
    assert_eq!(tx.remove::<Task>("a").unwrap().unwrap().rank, 1);
}

#[test]
fn the_first_part_of_a_composite_index_or_key_is_enough() {
    let tasks = [
        ("a", "q", 127),
        ("b", "q", -128),
        ("c", "p", 0),
        ("d", "q2", 0),
    ];
    let state = with_tasks(&tasks);
    let mut tx = state.begin().unwrap();
    tx.update("c", |task: &mut Task| task.queue = "q".into())
        .unwrap();
    assert_eq!(names(tx.find_prefix(Task::BY_RANK, "q").unwrap()), "bca");
    assert_eq!(
        names(tx.find_prefix(Task::BY_RANK, "q").unwrap().rev()),
        "acb"
    );
    assert_eq!(names(tx.find_prefix(Task::BY_RANK, "p").unwrap()), "");

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Cell {
        at: (u8, u8, u8),
    }
    record!(Cell, "cells", at: (u8, u8, u8));
    let state = State::builder().table::<Cell>().build().unwrap();
    for at in [(0, 9, 9), (1, 0, 0), (1, 255, 255), (2, 0, 0)] {
        put(&state, Cell { at });
    }
    let snapshot = state.snapshot();
    let found = snapshot.range_prefix::<Cell>(&1).map(|cell| cell.at);
    assert!(found.eq([(1, 0, 0), (1, 255, 255)]));
}

#[test]
fn a_page_follows_on_from_a_row_that_has_gone_meanwhile() {
    let state = state();
    (0..6).for_each(|id| {
        put(
            &state,
            Item {
                group: id as u8 % 2,
                ..item(id, 0)
            },
        )
    });
    remove(&state, 2);
    let snapshot = state.snapshot();
    let after = |key| {
        let rows = snapshot.find_after(Item::BY_GROUP, &0, key).unwrap();
        Vec::from_iter(rows.map(|item| item.id))
    };
    assert_eq!(
        [after(None), after(Some(&0)), after(Some(&2))],
        [vec![0, 4], vec![4], vec![4]]
    );
    assert!(after(Some(&4)).is_empty());
}

#[test]
fn a_late_page_passes_over_no_earlier_rows() {
    thread_local!(static COMPARISONS: Cell<usize> = const { Cell::new(0) });

    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    struct Counted(u32);

    impl Ord for Counted {
        fn cmp(&self, other: &Self) -> Ordering {
            COMPARISONS.set(COMPARISONS.get() + 1);
            self.0.cmp(&other.0)
        }
    }

    impl PartialOrd for Counted {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Some(self.cmp(other))
        }
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Line {
        id: Counted,
    }
    const ALL: Index<Line, ()> = Index::new("all", |_| ());
    record!(Line, "lines", id: Counted, fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(ALL);
    });

    let state = State::builder().table::<Line>().build().unwrap();
    let mut tx = state.begin().unwrap();
    (0..10_000).for_each(|id| tx.put(Line { id: Counted(id) }).unwrap());
    COMPARISONS.set(0);
    let mut page = tx.find_after(ALL, &(), Some(&Counted(9_000))).unwrap();
    assert_eq!(page.next().unwrap().id.0, 9_001);
    assert!(COMPARISONS.get() < 50, "{}", COMPARISONS.get());
}

#[test]
fn a_client_is_told_the_revisions_that_it_needs_for_a_compare_and_swap() {
    let state = state();
    put(&state, item(0, 0));
    let write = || {
        state
            .transact_with_revision(|tx| tx.put(item(0, 1)))
            .unwrap()
            .1
            .get()
    };
    assert_eq!([write(), write()], [2, 2]);

    let row = state.snapshot().get::<Item>(&0).unwrap();
    let sent = serde_json::to_string(&row.versioned()).unwrap();
    let read: Versioned<Item> = serde_json::from_str(&sent).unwrap();
    assert_eq!((read.created.get(), &read.record), (1, &*row));
    let swap = |value| state.transact(|tx| tx.put_if_unchanged(item(0, value), read.modified));
    assert!(swap(2).is_ok() && swap(3).is_err());
}

#[test]
fn a_versioned_row_is_redacted() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Login {
        id: u8,
        password: String,
    }
    record!(Login, "logins", id: u8, fn redacted(&self) -> Option<Self> {
        Some(Self { id: self.id, password: String::new() })
    });

    let state = State::builder().table::<Login>().build().unwrap();
    put(
        &state,
        Login {
            id: 0,
            password: "swordfish".into(),
        },
    );
    let row = state.snapshot().get::<Login>(&0).unwrap().versioned();
    assert!(!format!("{row:?}{}", serde_json::json!(row)).contains("swordfish"));
}
