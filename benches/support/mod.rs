//! The table and the commit that every store and watcher benchmark uses.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod peers;

use orchstate::{Index, Indexes, Record, State, StateBuilder, Watcher, Writable};
use serde::{Deserialize, Serialize};

pub const ROWS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Status {
    Pending,
    Starting,
    Running,
    Stopped,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Pending, Self::Starting, Self::Running, Self::Stopped];

    fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % 4]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub id: u64,
    pub name: String,
    pub image: String,
    pub zone: String,
    pub status: Status,
}

impl Server {
    pub const BY_STATUS: Index<Self, Status> = Index::new("status", |server| server.status);

    pub fn new(id: u64) -> Self {
        Self {
            id,
            name: format!("server-{id}"),
            image: "ubuntu@24.04".into(),
            zone: format!("zone-{}", id % 3),
            status: Status::ALL[id as usize % 4],
        }
    }

    /// Returns a copy with the next status.
    pub fn advanced(&self) -> Self {
        Self {
            status: self.status.next(),
            ..self.clone()
        }
    }
}

impl Record for Server {
    const TABLE: &'static str = "servers";
    type Key = u64;

    fn key(&self) -> u64 {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_STATUS);
    }
}

impl Writable for Server {}

/// Returns a generator of random ids below `limit`. Every contestant gets the same sequence.
pub fn random_ids(limit: u64) -> impl FnMut() -> u64 {
    let mut random = fastrand::Rng::with_seed(7);
    move || random.u64(..limit)
}

pub fn builder() -> StateBuilder {
    State::builder().table::<Server>()
}

pub fn filled(builder: StateBuilder, rows: u64) -> State {
    let state = builder.build().unwrap();
    for id in 0..rows {
        state.transact(|tx| tx.insert(Server::new(id))).unwrap();
    }
    state
}

pub fn state() -> State {
    filled(builder(), ROWS)
}

/// Reads a row, changes its status and writes it back.
pub fn commit(state: &State, id: u64) {
    let advance = |server: &mut Server| server.status = server.status.next();
    state.transact(|tx| tx.update(&id, advance)).unwrap();
}

/// Reads a new watcher's first snapshot, and returns the watcher.
pub fn started(watcher: Result<Watcher, orchstate::Error>) -> Watcher {
    let mut watcher = watcher.unwrap();
    assert!(watcher.try_recv().unwrap().unwrap().is_snapshot());
    watcher
}
