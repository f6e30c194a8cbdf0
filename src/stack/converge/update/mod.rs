//! The first half of a traversal: choosing a record for each member, and updating that record.

mod delete_first;
mod drift;
pub(super) mod resolve;
pub(super) mod route;
mod run;
