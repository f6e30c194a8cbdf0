//! Which migrations a state's rows have been through.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Record;

/// The number of the last [migration](crate::migration) that some data has been through, or that a
/// program has. It is 0 before the first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct SchemaVersion(u32);

impl SchemaVersion {
    /// The version that the migration with this number leads to.
    #[must_use]
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// The version as a number.
    #[must_use]
    pub const fn get(self) -> u32 {
        self.0
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for SchemaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The version of a state's rows. Data at version 0 has no such row. It is encoded before the
/// host's tables, since it decides which record type reads each of those.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct VersionRecord(pub(in crate::store) SchemaVersion);

impl Record for VersionRecord {
    const TABLE: &'static str = "orchstate.schema";
    const PRIVATE: bool = true;
    type Key = ();

    fn key(&self) {}
}
