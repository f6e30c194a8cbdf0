//! Fields that current row types carry from format 2 until the rows are converted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::stack::ResourceId;

/// A group's removed names, which format 2 stored with the template.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredRemovals {
    pub(super) names: BTreeSet<SmolStr>,
    /// The record of the group.
    pub(super) group: Option<ResourceId>,
    pub(super) listed: BTreeSet<SmolStr>,
    resets: bool,
}
