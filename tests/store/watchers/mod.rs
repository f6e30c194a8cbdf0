//! The watcher contract.
#![cfg_attr(not(feature = "fleet"), allow(unused_imports))]

mod contract;
mod events;
#[cfg(feature = "json")]
mod gateway;
mod large_commits;
mod net;
mod positions;
mod script;
mod selection;
mod sets;
mod sharing;
mod stress;
mod waiting;
mod wakers;
