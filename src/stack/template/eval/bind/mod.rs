//! Binds a template: checks it, fills in its parameters and decides its conditions.
//!
//! `template` binds a whole template, and `cover` only as much as deletion policies need. Both use
//! `define` for each resource and output, and the `evaluator` for each value.

mod calls;
mod conditions;
mod cover;
mod decide;
mod define;
mod evaluator;
mod parameters;
mod stopped;
mod template;

pub(crate) use cover::{Cover, Covers, StoredNames};
pub(crate) use parameters::PROJECT_ID;
pub(crate) use template::Bound;
