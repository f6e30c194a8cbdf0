//! A directory that outlives the program which wrote it.

use orchstate::migration::Migration;
use orchstate::{Record, State, StateBuilder, Writable};
use orchstate_disk::{Directory, Error};
use serde::{Deserialize, Serialize};

use crate::support::{Meter, builder, count, counted, dir_with, files, open, undivided};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct NamedMeter {
    name: String,
    count: u64,
}

impl Record for NamedMeter {
    const TABLE: &'static str = "meters";
    type Key = String;

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl Writable for NamedMeter {}

fn upgraded(name: fn(u16) -> String) -> StateBuilder {
    let convert = move |old: &Meter| NamedMeter {
        name: name(old.id),
        count: old.count,
    };
    (State::builder().table::<NamedMeter>()).migration(Migration::new(1).convert(convert))
}

#[test]
fn opening_migrates_once_and_the_old_program_is_refused_from_then_on() {
    let dir = dir_with(&undivided(3));
    for _restart in 0..2 {
        let directory = Directory::open(dir.path(), upgraded(|id| format!("meter-{id}"))).unwrap();
        let view = directory.state().snapshot();
        assert_eq!(view.get::<NamedMeter>("meter-0").unwrap().count, 3);
        assert_eq!(view.revision().get(), 4);
    }
    let before = files(dir.path());
    let error = Directory::open(dir.path(), builder()).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("schema version 1: this program has only version 0")
    );
    assert_eq!(Directory::accept_loss(dir.path(), builder()), Err(error));
    assert_eq!(files(dir.path()), before);
}

#[test]
fn after_a_failed_migration_the_old_program_still_opens_the_directory() {
    let dir = dir_with(&undivided(3));
    count(open(dir.path()).state(), 1).unwrap();
    let refused = Directory::open(dir.path(), upgraded(|_| "the same".into()));
    assert!(matches!(
        refused,
        Err(Error::State {
            action: "migrate",
            ..
        })
    ));
    assert_eq!(counted(&open(dir.path()), 0), 3);
}

#[test]
fn a_migration_drops_an_emptied_table_whose_rows_are_still_in_the_journal() {
    let dir = dir_with(&undivided(3));
    (open(dir.path())
        .state()
        .transact(|tx| tx.remove::<Meter>(&0)))
    .unwrap();
    assert!(matches!(
        Directory::open(dir.path(), State::builder()),
        Err(Error::State { .. })
    ));

    let dropping = State::builder().migration(Migration::new(1).drop_table::<Meter>());
    Directory::open(dir.path(), dropping)
        .unwrap()
        .close()
        .unwrap();
    let without_the_type = State::builder().migration(Migration::new(2));
    Directory::open(dir.path(), without_the_type)
        .unwrap()
        .close()
        .unwrap();
}
