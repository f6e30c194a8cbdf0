//! Clusters on loopback. `cargo test -- --ignored` runs the long tests.

mod deployment;
mod history;
mod leading;
mod membership;
#[path = "../../examples/cluster/process.rs"]
mod process;
mod processes;
mod security;
mod serving;
mod sizes;
mod storage;
mod support;
mod upgrades;
mod wires;
