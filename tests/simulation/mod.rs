//! The simulated host, its workers, its users and its cloud.

mod addresses;
mod backups;
mod bell;
mod controller;
mod history;
mod host;
mod leases;
mod machines;
mod mirrors;
mod processes;
mod rest;
mod secrets;
mod situations;
mod stacks;
mod strategies;
mod tally;
mod time;
mod timer;
mod units;
mod users;
mod world;

// The judges and shorthands of the parts' own tests.
#[path = "../fleet/histories/checks.rs"]
mod checks;
#[allow(unused)]
#[path = "../fleet/world.rs"]
mod fleet_world;
#[path = "../fleet/histories/model.rs"]
mod model;
#[path = "../fleet/histories/order.rs"]
mod order;

pub use history::History;
pub use processes::run_on_every_core;
pub use strategies::history;
pub use tally::Tally;
pub use world::play;

#[track_caller]
fn must<T>(result: Result<T, orchstate::testing::Finding>) -> T {
    match result {
        Ok(value) => value,
        Err(finding) => panic!("{finding}"),
    }
}
