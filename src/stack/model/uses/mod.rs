//! The graph of uses among objects, and searches for the users of an object.

pub(crate) mod graph;
pub(crate) mod users;
