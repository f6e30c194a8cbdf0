//! The watcher contract.

#[path = "../support/model.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tables.rs"]
mod tables;

mod contract;
mod events;
mod large_commits;
mod positions;
mod release;
mod script;
mod selection;
mod sharing;
mod stress;
mod waiting;
mod wakers;
