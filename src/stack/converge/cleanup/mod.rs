//! The second half of a traversal: removing what serves no name.

mod cycles;
mod literal_ids;
pub(super) mod purge;
pub(super) mod run;
