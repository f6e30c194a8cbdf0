//! The simulated host, its workers, its users and its cloud.

mod bell;
mod controller;
mod history;
mod host;
mod machines;
mod mirrors;
mod stacks;
mod tally;
mod timer;
mod units;
mod users;
mod world;

// The oracles and shorthands of the parts' own tests.
#[path = "../fleet/histories/checks.rs"]
mod checks;
#[allow(unused)]
#[path = "../fleet/world.rs"]
mod fleet_world;
#[path = "../fleet/histories/model.rs"]
mod model;
#[path = "../fleet/histories/order.rs"]
mod order;

pub use history::{History, history};
pub use tally::Tally;
pub use world::play;

#[track_caller]
fn must<T>(result: Result<T, orchstate::testing::Finding>) -> T {
    match result {
        Ok(value) => value,
        Err(finding) => panic!("{finding}"),
    }
}
