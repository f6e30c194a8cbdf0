//! Tables, indexes, snapshots and transactions, and the watchers, queues and outbox on top of them.

#[path = "../support/model.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tables.rs"]
mod tables;

mod against_model;
mod host_code;
mod odd_keys;
mod outbox;
mod queries;
mod rows;
mod time;
mod transactions;
mod tree;
mod watchers;
mod work;
