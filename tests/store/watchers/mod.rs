//! The watcher contract.
#![cfg_attr(not(feature = "fleet"), allow(unused_imports))]

mod clients;
mod contract;
mod events;

mod large_commits;
mod net;

mod script;
mod selection;
mod sets;
mod sharing;
mod stress;
mod typed;
mod waiting;
mod wakers;
