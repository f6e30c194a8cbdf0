//! Keeping hidden parameters out of what anyone can read.

pub(crate) mod secrets;
pub(crate) mod withheld;
