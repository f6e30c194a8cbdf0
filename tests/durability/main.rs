//! Change sets, images, journals and replicas, and the two example hosts that are built on them.

#[path = "../support/frames.rs"]
mod frames;
#[path = "../support/model.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tables.rs"]
mod tables;

#[cfg(unix)]
#[path = "../../examples/durable"]
mod durable {
    pub mod disk;
    pub mod work;
}

#[path = "../../examples/raft"]
mod raft {
    pub mod cluster;
    pub mod host;
    pub mod log;
    pub mod network;
    pub mod replica;
    pub mod scenario;
}

mod operations;
mod reading;
mod recorder;

mod change_sets;
mod damage;
#[cfg(unix)]
mod durable_host;
mod images;
mod journal;
mod raft_host;
mod records;
mod replay;
mod samples;
mod upgrade;
