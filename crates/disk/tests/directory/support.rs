//! A table of counters, and helpers that hold a directory's files in memory.
#![allow(dead_code, reason = "the tests inside the crate use a part")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use orchstate::{ChangeSet, Record, State, StateBuilder, Writable};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Directory;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub id: u16,
    pub count: u64,
}

impl Record for Meter {
    const TABLE: &'static str = "meters";
    type Key = u16;

    fn key(&self) -> u16 {
        self.id
    }
}

impl Writable for Meter {}

pub fn builder() -> StateBuilder {
    State::builder().table::<Meter>()
}

#[track_caller]
pub fn open(dir: &Path) -> Directory {
    Directory::open(dir, builder()).unwrap()
}

/// Increments a meter in its own commit, and returns the new count.
pub fn count(state: &State, id: u16) -> Result<u64, orchstate::Error> {
    state.transact(|tx| {
        let count = tx.get::<Meter>(&id).map_or(0, |meter| meter.count) + 1;
        tx.put(Meter { id, count }).map(|()| count)
    })
}

pub fn counted(directory: &Directory, id: u16) -> u64 {
    let meter = directory.state().snapshot().get::<Meter>(&id);
    meter.map_or(0, |meter| meter.count)
}

/// Creates a directory in memory, if the system has `/dev/shm`. The tests create thousands of
/// directories, and sync each many times.
pub fn tempdir() -> TempDir {
    (TempDir::new_in("/dev/shm").or_else(|_| TempDir::new())).unwrap()
}

pub type Files = BTreeMap<String, Vec<u8>>;

pub fn files(dir: &Path) -> Files {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let named = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    named
        .map(|(name, path)| (name, fs::read(path).unwrap()))
        .collect()
}

pub fn dir_with(files: &Files) -> TempDir {
    let dir = tempdir();
    (files.iter()).for_each(|(name, bytes)| fs::write(dir.path().join(name), bytes).unwrap());
    dir
}

/// Returns the two files that the `durable` example of 0.1.0 and 0.2.0 would have after `counts`
/// commits.
pub fn undivided(counts: u64) -> Files {
    let (mut image, (records, written)) = (Vec::new(), std::sync::mpsc::channel());
    let journal = move |changes: &ChangeSet| records.send(changes.as_bytes().to_vec());
    let state = builder().journal(journal).build().unwrap();
    state.snapshot().write_image(&mut image).unwrap();
    (1..=counts).for_each(|expected| assert_eq!(count(&state, 0), Ok(expected)));
    let journal = written.try_iter().flatten().collect();
    Files::from([("image".into(), image), ("journal".into(), journal)])
}

/// Splits a journal into its records.
pub fn records(mut journal: &[u8]) -> Vec<Vec<u8>> {
    let records = std::iter::from_fn(|| ChangeSet::read_from(&mut journal).unwrap());
    records.map(|changes| changes.as_bytes().to_vec()).collect()
}
