//! Host tables for the tests of the store, the watchers and the encoding.
#![allow(dead_code, reason = "each test binary uses a part")]

use orchstate::{Event, Index, Indexes, Record, State, StateBuilder, Watcher, Writable};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub id: u16,
    pub group: u8,
    pub tags: Vec<u8>,
    pub name: Option<u8>,
    pub value: u32,
}

impl Item {
    pub const BY_GROUP: Index<Self, u8> = Index::new("group", |item| item.group);
    pub const BY_TAG: Index<Self, u8> = Index::multi("tag", |item| item.tags.clone());
    pub const BY_NAME: Index<Self, u8> = Index::optional("name", |item: &Self| item.name).unique();
}

impl Record for Item {
    const TABLE: &'static str = "items";
    type Key = u16;

    fn key(&self) -> u16 {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        (indexes.add(Self::BY_GROUP).add(Self::BY_TAG)).add(Self::BY_NAME);
    }
}

impl Writable for Item {}

/// A record type with no index, named and keyed as given.
#[macro_export]
macro_rules! record {
    ($type:ty, $table:literal, $key:ident: $key_type:ty $(, $extra:item)*) => {
        impl orchstate::Record for $type {
            const TABLE: &'static str = $table;
            type Key = $key_type;

            fn key(&self) -> $key_type {
                self.$key.clone()
            }

            $($extra)*
        }

        impl orchstate::Writable for $type {}
    };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub id: u16,
    pub text: String,
}

record!(Note, "notes", id: u16);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Password {
    pub id: u16,
    pub text: String,
}

record!(Password, "passwords", id: u16, const PRIVATE: bool = true;);

pub fn builder() -> StateBuilder {
    (State::builder().table::<Item>().table::<Note>()).table::<Password>()
}

pub fn state() -> State {
    builder().build().unwrap()
}

pub fn item(id: u16, value: u32) -> Item {
    Item {
        id,
        value,
        ..Item::default()
    }
}

pub fn note(id: u16, text: &str) -> Note {
    let text = text.into();
    Note { id, text }
}

pub fn put(state: &State, record: impl Writable) {
    state.transact(|tx| tx.put(record)).unwrap();
}

pub fn remove(state: &State, id: u16) {
    state.transact(|tx| tx.remove::<Item>(&id)).unwrap();
}

pub fn image(state: &State) -> Vec<u8> {
    let mut bytes = Vec::new();
    state.snapshot().write_image(&mut bytes).unwrap();
    bytes
}

/// The event that must be ready.
#[track_caller]
pub fn next(watcher: &mut Watcher) -> Event {
    watcher.try_recv().unwrap().expect("an event")
}

/// The watcher, with its first snapshot read.
#[track_caller]
pub fn started(mut watcher: Watcher) -> Watcher {
    assert!(next(&mut watcher).is_snapshot());
    watcher
}

/// Panics without printing anything.
pub fn quiet_panic() -> ! {
    std::panic::resume_unwind(Box::new("on purpose"))
}
