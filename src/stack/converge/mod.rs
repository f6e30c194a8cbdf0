//! Taking a stack to its template.
//!
//! A `request` is accepted (`accept`), which stores what its template changes (`submit`) and
//! starts a `traversal`. That has two halves:
//!
//! 1. Each member that may have to change has an `update` node, which runs after those of its
//!    dependencies and finds it a record by a `route`. When all are done the template is *reached*.
//! 2. Only then does `cleanup` remove each `leftover`, after all that use it.
//!
//! Either may queue an action. The host takes it (`claim`) and answers (`report`). The answer is
//! stored (`answer`), and lets the traversal go on.

mod accept;
mod amend;
mod answer;
mod claim;
mod cleanup;
mod cycles;
mod delete_first;
mod drift;
mod identity;
mod leftover;
mod node;
mod precedence;
mod purge;
mod report;
mod request;
mod route;

mod submit;
mod traversal;
mod update;

pub(crate) use accept::Ask;
pub(crate) use identity::TAKEN_OVER;
pub(crate) use leftover::{Fate, is_vague_id, leftovers};
pub(crate) use request::time_out;
pub(crate) use route::{EXTERNAL_ID_CHANGED, Route, Standing};
pub(crate) use traversal::{TIMEOUT, Traversal};

pub(super) fn register(schema: &mut impl crate::store::Registry) {
    schema
        .register::<node::Node>()
        .register::<precedence::Precedence>()
        .register::<identity::Tombstone>();
}
