//! The first half of a traversal: finding each member a record, and bringing that up to date.

mod delete_first;
mod drift;
pub(super) mod resolve;
pub(super) mod route;
mod run;
