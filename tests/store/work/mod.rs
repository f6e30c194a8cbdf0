//! Queues, deadlines and `on_change`, on a host's own tables.

mod against_model;
mod deadlines;
mod host;
mod queues;
mod reactions;
mod refusals;
mod time;
mod waiting;
