//! The check of the invariants, on states that break them.

use std::cell::Cell;
use std::collections::BTreeSet;

use orchstate::testing::FleetOperation::*;
use orchstate::testing::{Cloud, Journal, ManualClock, Service};
use orchstate::{
    Error, Index, Indexes, Queue, Record, ResourceSpec, StackSpec, State, Template, Writable,
};
use serde::{Deserialize, Serialize};

use crate::frames;

thread_local!(static SHIFT: Cell<u8> = const { Cell::new(0) });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Shifty(u8);

impl Record for Shifty {
    const TABLE: &'static str = "shifty";
    type Key = u8;

    fn key(&self) -> u8 {
        self.0
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Index::new("impure", |it: &Self| it.0 + SHIFT.get()));
    }
}

impl Writable for Shifty {}

#[test]
fn an_impure_index_is_named_with_its_rows_even_within_a_transaction() {
    let state = State::builder().table::<Shifty>().build().unwrap();
    state
        .transact(|tx| (0..13).try_for_each(|n| tx.put(Shifty(n))))
        .unwrap();
    let mut tx = state.begin().unwrap();
    tx.remove::<Shifty>(&12).unwrap();
    assert_eq!(tx.check_invariants(), Ok(()));
    SHIFT.set(1);
    let broken = tx.check_invariants().unwrap_err();
    assert!(
        broken
            .iter()
            .take(12)
            .map(|it| it.key.parse())
            .eq((0..12).map(Ok))
    );
    let first = "the state breaks its invariants:\n  row 0 of \"shifty\": the index \"impure\" lists it under just its values\n";
    assert!(broken.to_string().starts_with(first) && broken.to_string().ends_with(" more"));
}

const SYNC: Queue<u8> = Queue::new("sync");

/// Rows in most tables, caught in the middle of things.
fn populate(state: &State) -> Result<(), Error> {
    let unit = AddUnit {
        application: 0,
        placed: true,
    };
    let write = |unit| Write {
        unit,
        relation: 0,
        as_leader: false,
        value: "a",
    };
    let configure = Configure {
        application: 0,
        level: Some(1),
    };
    let deploy = [
        Deploy { application: 0 },
        unit,
        unit,
        unit,
        Provision,
        Lead {
            unit: 0,
            seconds: 9,
        },
    ];
    let rest = [
        RunHooks { hooks: 60 },
        write(1),
        write(2),
        RunHooks { hooks: 1 },
        configure,
        FailHook { unit: 0 },
    ];
    for operation in deploy.into_iter().chain(rest) {
        assert!(state.transact(|tx| operation.apply(tx))?);
    }
    let thing = || ResourceSpec::new("Thing").property("script", "x".repeat(600));
    let template = Template::new()
        .resource("a", thing())
        .resource("b", thing().depends_on("a"));
    state.transact(|tx| {
        tx.create_stack("shop", StackSpec::new(template))?;
        let first = tx.claim_actions(1)?.remove(0);
        tx.report(first.id(), Cloud::new().serve(&first, None))?;
        tx.claim_actions(1)?;
        (0..2).try_for_each(|key| tx.enqueue(SYNC, key))?;
        tx.claim(SYNC, 1).map(drop)
    })
}

/// A state that has lost every row of one table, which is taken out of its image.
#[test]
fn the_loss_of_any_table_that_others_depend_on_is_found() {
    let builder = || ManualClock::new().builder().queue(SYNC);
    let state = Journal::new().open(builder()).unwrap();
    populate(&state).unwrap();
    assert_eq!(state.snapshot().check_invariants(), Ok(()));
    let mut image = Vec::new();
    state.snapshot().write_image(&mut image).unwrap();

    let mut unnoticed = BTreeSet::new();
    for (table, _) in state.stats().rows.into_iter().filter(|(_, rows)| *rows > 0) {
        let damaged = builder().build().unwrap();
        if damaged
            .restore(&*frames::without_table(&image, table))
            .is_ok()
            && damaged.snapshot().check_invariants().is_ok()
        {
            unnoticed.insert(table);
        }
    }
    // These hold facts that no other row repeats.
    let alone = [
        "orchstate.member_sets",
        "orchstate.relation_cursors",
        "orchstate.relation_values",
        "orchstate.source_pieces",
        "orchstate.time",
        "orchstate.uses",
        "stack_events",
    ];
    assert_eq!(unnoticed, BTreeSet::from(alone));
}
