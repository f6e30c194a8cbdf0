//! Change sets, images, journals and replicas, and the example host that is built on them.
#![cfg_attr(not(all(feature = "fleet", feature = "stack")), allow(dead_code))]

#[path = "../support/frames.rs"]
mod frames;
#[path = "../support/model.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tables.rs"]
mod tables;

#[cfg(all(unix, feature = "fleet", feature = "stack"))]
#[path = "../../examples/durable"]
mod durable {
    pub mod work;
}

#[cfg(all(feature = "fleet", feature = "stack"))]
mod operations;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod populate;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod reading;
mod recorder;

#[cfg(all(feature = "fleet", feature = "stack"))]
mod agents;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod backups;
mod change_sets;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod damage;
#[cfg(all(unix, feature = "fleet", feature = "stack"))]
mod durable_host;
mod fitting;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod ids;
mod images;
mod inspection;
mod journal;
mod migrations;
mod records;
mod recovery;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod replay;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod samples;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod upgrade;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod upgrade_hooks;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod upgrade_machines;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod upgrade_time;
#[cfg(all(feature = "fleet", feature = "stack"))]
mod upgrade_trees;
mod values;
