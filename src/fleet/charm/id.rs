//! The ids of the charms that a state stores.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::text::counted_id;

counted_id! {
    /// Identifies one application's stored copy of a charm.
    pub(in crate::fleet) CharmNumber, "charm number", "charms"
}

/// Which charm an application runs. It prints as its name and revision: `postgresql-7`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CharmId {
    pub(super) name: SmolStr,
    pub(super) revision: u64,
    pub(in crate::fleet) number: CharmNumber,
}

impl CharmId {
    /// The charm's name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The charm's revision.
    #[must_use]
    pub fn revision(&self) -> u64 {
        self.revision
    }
}

impl fmt::Display for CharmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{}", self.name, self.revision))
    }
}
