//! Queues, deadlines and `on_change`, on a host's own tables.

#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tables.rs"]
mod tables;

mod against_model;
mod deadlines;
mod host;
mod queues;
mod reactions;
mod refusals;
mod waiting;
