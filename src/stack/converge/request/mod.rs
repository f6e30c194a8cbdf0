//! Requests on a stack, and how each changes the stack's template.

pub(super) mod accept;
mod amend;
pub(super) mod operations;
mod submit;
mod survey;
