//! What users ask of a stack, and how that changes its template.

pub(super) mod accept;
mod amend;
pub(super) mod operations;
mod submit;
mod survey;
