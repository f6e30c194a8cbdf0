//! What today's rows may carry from format 2 until they are converted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::ResourceId;

/// The names that a group did not use, which format 2 kept with its template.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredRemovals {
    pub(super) names: BTreeSet<SmolStr>,
    /// The record of the group.
    pub(super) group: Option<ResourceId>,
    pub(super) listed: BTreeSet<SmolStr>,
    resets: bool,
}
