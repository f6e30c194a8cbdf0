//! Converges a stack on its template.
//!
//! A `request` stores the changes to the template, and starts a `traversal`, which has two halves:
//!
//! 1. Each member that may have to change has an `update` node, which runs after those of its
//!    dependencies and finds it a record. When all are done the template is *reached*.
//! 2. Then `cleanup` removes each *leftover*, which is a record that serves no name. A leftover
//!    goes only after everything that uses it.
//!
//! Either half may queue an action. The `host` claims the action and reports on it, which advances
//! the traversal. The members of `nested` stacks have nodes in the same traversal. The `objects`
//! module maintains each object's policy and uses, from which the `gate` alone decides whether the
//! object may be deleted.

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
