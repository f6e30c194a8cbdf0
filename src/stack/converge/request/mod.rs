//! What users ask of a stack, and how that changes its template.

pub(crate) mod accept;
pub(crate) mod amend;
pub(crate) mod operations;
pub(crate) mod submit;
