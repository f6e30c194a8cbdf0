//! The simulated host, its workers, its users and its cloud.

mod bell;
mod blueprint;
mod history;
mod host;
mod line;
mod machines;
mod mirrors;
mod objects;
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
#[allow(dead_code)]
#[path = "../fleet/histories/model.rs"]
mod model;
#[path = "../fleet/histories/order.rs"]
mod order;

pub use history::{History, history};
pub use tally::Tally;
pub use world::play;

/// The `n`th item, counting round and round.
fn pick<T>(items: impl IntoIterator<Item = T>, n: u8) -> Option<T> {
    let mut items = Vec::from_iter(items);
    let at = usize::from(n).checked_rem(items.len())?;
    Some(items.swap_remove(at))
}
