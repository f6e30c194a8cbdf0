//! The resources that the engine serves itself.
//!
//! An owner's update node opens: it has its nested stack's `expansion` stored as members, and lets their
//! nodes run, perhaps in `batches`. When those are done it closes.

pub(super) mod batches;
pub(super) mod expansion;
pub(super) mod history;
mod owner;
mod record;
mod removals;
