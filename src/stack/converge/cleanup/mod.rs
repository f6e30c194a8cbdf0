//! The second half of a traversal: removing what serves no name.

pub(crate) mod cycles;
pub(crate) mod identity;
pub(crate) mod leftover;
pub(crate) mod precedence;
pub(crate) mod purge;
pub(crate) mod run;
