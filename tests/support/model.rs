//! Random writes, and a naive model of what they do.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use orchstate::{Error, Record, Row, Transaction};
use proptest::prelude::*;

use crate::tables::{Item, Note, Password, quiet_panic};

#[derive(Clone, Debug)]
pub enum Write {
    Insert(Item),
    Put(Item),
    SetValue(u16, u32),
    Remove(u16),
    Fill(Range<u16>, u8),
    Clear(Range<u16>),
    Note(u16, Option<String>),
    Password(u16, String),
    Atomically(Vec<Write>, Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Succeed,
    Fail,
    Panic,
}

pub fn ending() -> impl Strategy<Value = Ending> {
    prop_oneof![4 => Just(Ending::Succeed), 1 => Just(Ending::Fail), 1 => Just(Ending::Panic)]
}

/// Single writes go to a few ids, so that they collide. Bulk ones cover up to `span` ids.
pub fn write(span: u16) -> impl Strategy<Value = Write> {
    let id = move || prop_oneof![4 => 0..6u16, 1 => 0..span];
    let item = move || {
        let tags = prop::collection::vec(0..3u8, 0..3);
        (id(), 0..3u8, tags, prop::option::of(0..4u8), 0..2u32).prop_map(
            |(id, group, tags, name, value)| Item {
                id,
                group,
                tags,
                name,
                value,
            },
        )
    };
    let ids = move || (0..span, 0..span).prop_map(|(a, b)| a.min(b)..a.max(b));
    let single = prop_oneof![
        3 => item().prop_map(Write::Insert),
        5 => item().prop_map(Write::Put),
        4 => (id(), 0..2u32).prop_map(|(id, value)| Write::SetValue(id, value)),
        4 => id().prop_map(Write::Remove),
        1 => (ids(), 0..3u8).prop_map(|(ids, group)| Write::Fill(ids, group)),
        1 => ids().prop_map(Write::Clear),
        3 => (0..3u16, prop::option::of("[ab]")).prop_map(|(id, text)| Write::Note(id, text)),
        1 => (0..2u16, "[xy]").prop_map(|(id, text)| Write::Password(id, text)),
    ];
    single.prop_recursive(2, 8, 3, |inner| {
        (prop::collection::vec(inner, 0..4), ending())
            .prop_map(|(writes, ending)| Write::Atomically(writes, ending))
    })
}

impl Write {
    /// Returns whether it was accepted.
    pub fn run(&self, tx: &mut Transaction<'_>) -> bool {
        let done: Result<(), Error> = match self.clone() {
            Self::Insert(item) => tx.insert(item),
            Self::Put(item) => tx.put(item),
            Self::SetValue(id, value) => tx.update(&id, |item: &mut Item| item.value = value),
            Self::Remove(id) => tx.remove::<Item>(&id).map(drop),
            Self::Fill(mut ids, group) => ids.try_for_each(|id| tx.put(filler(id, group))),
            Self::Clear(mut ids) => ids.try_for_each(|id| tx.remove::<Item>(&id).map(drop)),
            Self::Note(id, Some(text)) => tx.put(Note { id, text }),
            Self::Note(id, None) => tx.remove::<Note>(&id).map(drop),
            Self::Password(id, text) => tx.put(Password { id, text }),
            Self::Atomically(writes, ending) => {
                let operation = |tx: &mut Transaction<'_>| {
                    writes.iter().for_each(|write| _ = write.run(tx));
                    ending.end()
                };
                return catch_unwind(AssertUnwindSafe(|| tx.atomically(operation).is_ok()))
                    .unwrap_or(false);
            }
        };
        done.is_ok()
    }
}

impl Ending {
    pub fn end(self) -> Result<(), Box<dyn std::error::Error>> {
        match self {
            Self::Succeed => Ok(()),
            Self::Fail => Err("on purpose".into()),
            Self::Panic => quiet_panic(),
        }
    }
}

fn filler(id: u16, group: u8) -> Item {
    Item {
        id,
        group,
        ..Item::default()
    }
}

/// A record with the revisions that created it and last changed it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored<R> {
    pub created: u64,
    pub modified: u64,
    pub record: R,
}

impl<R: Record + Clone> From<&Row<R>> for Stored<R> {
    fn from(row: &Row<R>) -> Self {
        Self {
            created: row.created_revision().get(),
            modified: row.modified_revision().get(),
            record: R::clone(row),
        }
    }
}

pub type Table<R> = BTreeMap<u16, Stored<R>>;

/// A state as plain maps, copied whole for each transaction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub revision: u64,
    pub items: Table<Item>,
    pub notes: Table<Note>,
    pub passwords: Table<Password>,
}

impl Model {
    /// Makes a write in a transaction that began at `base`, and returns whether it is accepted.
    pub fn run(&mut self, write: &Write, base: &Self) -> bool {
        let revision = base.revision + 1;
        match write.clone() {
            Write::Insert(item) => {
                return !self.items.contains_key(&item.id) && self.run(&Write::Put(item), base);
            }
            Write::Put(item) => {
                let mut others = self.items.values().filter(|row| row.record.id != item.id);
                if item.name.is_some() && others.any(|row| row.record.name == item.name) {
                    return false;
                }
                put(&mut self.items, &base.items, item, revision);
            }
            Write::SetValue(id, value) => {
                let item = self.items.get(&id).map(|row| row.record.clone());
                return item
                    .is_some_and(|item| self.run(&Write::Put(Item { value, ..item }), base));
            }
            Write::Remove(id) => _ = self.items.remove(&id),
            Write::Fill(ids, group) => {
                ids.for_each(|id| put(&mut self.items, &base.items, filler(id, group), revision));
            }
            Write::Clear(ids) => self.items.retain(|id, _| !ids.contains(id)),
            Write::Note(id, Some(text)) => {
                put(&mut self.notes, &base.notes, Note { id, text }, revision)
            }
            Write::Note(id, None) => _ = self.notes.remove(&id),
            Write::Password(id, text) => {
                put(
                    &mut self.passwords,
                    &base.passwords,
                    Password { id, text },
                    revision,
                );
            }
            Write::Atomically(_, Ending::Fail | Ending::Panic) => return false,
            Write::Atomically(writes, _) => {
                writes.iter().for_each(|write| _ = self.run(write, base))
            }
        }
        true
    }

    /// Ends a transaction that began at `base`.
    pub fn commit(&mut self, base: &Self) {
        self.revision += u64::from(self != base);
    }

    /// The model after one transaction of `writes`.
    pub fn after(&self, writes: &[Write]) -> Self {
        let mut next = self.clone();
        writes.iter().for_each(|write| _ = next.run(write, self));
        next.commit(self);
        next
    }
}

fn put<R: Record<Key = u16> + Clone>(
    table: &mut Table<R>,
    base: &Table<R>,
    record: R,
    revision: u64,
) {
    let id = record.key();
    let created = table.get(&id).map_or(revision, |row| row.created);
    let unchanged = base
        .get(&id)
        .filter(|row| row.created == created && row.record == record);
    let modified = unchanged.map_or(revision, |row| row.modified);
    table.insert(
        id,
        Stored {
            created,
            modified,
            record,
        },
    );
}
