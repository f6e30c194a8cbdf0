//! Taking a stack to its template.
//!
//! A `request` stores what its template changes, and starts a `traversal`. That has two halves:
//!
//! 1. Each member that may have to change has an `update` node, which runs after those of its
//!    dependencies and finds it a record. When all are done the template is *reached*.
//! 2. Only then does `cleanup` remove each record that is left over, after all that use it.
//!
//! Either half may queue an action. The `host` claims it and reports, which lets the traversal go on.
//! The members of `nested` stacks have nodes in the same traversal. The `objects` module keeps each
//! object's policy and uses true, and from those the `gate` alone decides whether it may be deleted.

mod cleanup;
mod entry;
pub(crate) mod gate;
mod host;
mod lifecycle;
mod nested;
mod objects;
mod records;
mod request;
pub(crate) mod traversal;
mod update;

pub(crate) use cleanup::run::{ASSUMED, RETAINED, TAKEN_OVER};
pub(crate) use lifecycle::TIMEOUT;
pub(crate) use nested::batches::end_pause;
pub(crate) use request::accept::RequestKind;
pub(crate) use request::operations::time_out;
pub(crate) use update::route::{Candidates, is_stale};
