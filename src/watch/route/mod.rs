//! What watchers select, and how a commit finds the selections that it touches.

mod catalog;
mod filter;
mod hits;
mod routes;
mod selection;
mod selector;
mod subscription;
mod topic;
mod unions;

pub(crate) use catalog::Catalog;
pub(crate) use subscription::Subscription;

pub(super) use catalog::{Appended, LoggedTable};
pub(super) use routes::Routes;
pub(super) use selection::Selection;
pub(super) use selector::{Backlog, KeptRows, Pager};
pub(super) use topic::{LargeNumber, Topic};
