//! The resources that the engine serves itself.
//!
//! An owner's update node first *opens* the nested stack: it stores the `expansion` as members and
//! runs their nodes, perhaps in `batches`. When those nodes are done, the owner's node *closes* the
//! stack.

pub(super) mod batches;
pub(super) mod expansion;
pub(super) mod history;
mod owner;
mod record;
mod removals;
mod shift;
