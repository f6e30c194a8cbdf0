//! Tables, indexes, snapshots and transactions.

#[path = "../support/model.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tables.rs"]
mod tables;

mod against_model;
mod host_code;
mod odd_keys;
mod queries;
mod rows;
mod time;
mod transactions;
