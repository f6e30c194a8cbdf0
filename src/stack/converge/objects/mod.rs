//! Keeping true what the gate reads of each object: which records have it, its policy, and its uses.

mod conceal;
pub(super) mod cover;
mod identity;
mod loss;
mod policy;
mod uses;
