//! Giving machines their instances, and reconciling those with what the cloud lists.

pub(super) mod absence;
pub(super) mod label;
pub(super) mod nonce;
pub(super) mod plan;
pub(super) mod policy;
mod reconcile;
pub(super) mod start;
