//! Taking a stack to its template.
//!
//! A `request` stores what its template changes, and starts a `traversal`. That has two halves:
//!
//! 1. Each member that may have to change has an `update` node, which runs after those of its
//!    dependencies and finds it a record. When all are done the template is *reached*.
//! 2. Only then does `cleanup` remove each record that is left over, after all that use it.
//!
//! Either may queue an action. The `host` claims it and reports, which lets the traversal go on.
//! The members of `nested` stacks have nodes in the same traversal.

mod cleanup;
mod host;
mod nested;
mod request;
mod traversal;
mod update;
pub(crate) use cleanup::identity::TAKEN_OVER;
pub(crate) use cleanup::leftover::{Disposal, is_vague_id, leftovers};
pub(crate) use request::accept::RequestKind;
pub(crate) use request::operations::time_out;
pub(crate) use traversal::{TIMEOUT, Traversal};
pub(crate) use update::node::Resolved;
pub(crate) use update::route::{Candidates, EXTERNAL_ID_CHANGED, Route, has_inputs};

pub(super) use cleanup::identity::Tombstone;
pub(super) use cleanup::precedence::Precedence;
pub(super) use update::node::UpdateNode;

pub(super) fn register(schema: &mut impl crate::store::Registry) {
    schema
        .register::<UpdateNode>()
        .register::<Precedence>()
        .register::<Tombstone>();
}
