//! Each stated limit, and ten times the usual sizes. These check results, not times, and are too
//! heavy for every run. Run them under caps, so that runaway memory or time is a failure:
//!
//! ```text
//! cargo test --release --test limits --no-run
//! (ulimit -v 6000000; timeout 600 cargo test --release --test limits -- --ignored --test-threads=1)
//! ```
//!
//! `LIMITS_DIVISOR=10` shrinks the sizes, to see that cost grows no faster than the job.

#[path = "limits/fleet.rs"]
mod fleet;
#[path = "limits/stacks.rs"]
mod stacks;
#[path = "limits/watchers.rs"]
mod watchers;
#[path = "limits/work.rs"]
mod work;
#[allow(unused)]
#[path = "fleet/world.rs"]
mod world;

use orchstate::State;

fn scaled(size: usize) -> usize {
    let divisor = std::env::var("LIMITS_DIVISOR").map_or(1, |text| text.parse().unwrap());
    size / divisor
}

/// Counters outlive what they numbered, and are left out.
fn tables_in_use(state: &State) -> Vec<&'static str> {
    let mut tables = state.stats().rows;
    tables.retain(|table, rows| *rows > 0 && *table != "counters");
    tables.into_keys().collect()
}
