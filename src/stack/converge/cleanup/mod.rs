//! The second half of a traversal: removing what serves no name.

mod cycles;
pub(super) mod purge;
pub(super) mod run;
mod spelled;
