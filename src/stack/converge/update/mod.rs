//! The first half of a traversal: finding each member a record, and bringing that up to date.

pub(crate) mod delete_first;
pub(crate) mod drift;
pub(crate) mod node;
pub(crate) mod route;
pub(crate) mod run;
