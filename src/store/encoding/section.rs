//! Rows in sections of one table each.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// Some rows of one table. A row is encoded as its key, its two revisions and its record. A removed
/// row is encoded as its key and a nil.
#[derive(Serialize, Deserialize)]
pub(super) struct Section<'a> {
    pub(super) table: &'a str,
    pub(super) rows: u64,
    #[serde(with = "serde_bytes", borrow)]
    pub(super) bytes: Cow<'a, [u8]>,
    /// This field comes last, and each of its values has two bits set. A complete change set
    /// therefore never ends in a zero byte, even after a bit flip, and cannot be mistaken for a
    /// torn one.
    #[serde(default)]
    pub(super) privacy: Privacy,
}

impl Section<'_> {
    /// Roughly the section's encoded size.
    pub(super) fn size(&self) -> usize {
        self.table.len() + self.bytes.len() + 16
    }
}

/// What a reader without the record type may show of a section.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "u8", into = "u8")]
pub(super) enum Privacy {
    Public = 3,
    /// The table is public, but some of these records have a secret in them.
    Redacted = 5,
    /// The default, because format 1 does not store a section's privacy.
    #[default]
    Private = 6,
}

impl From<u8> for Privacy {
    fn from(number: u8) -> Self {
        let known = [Self::Public, Self::Redacted];
        (known.into_iter().find(|privacy| *privacy as u8 == number)).unwrap_or_default()
    }
}

impl From<Privacy> for u8 {
    fn from(privacy: Privacy) -> Self {
        privacy as Self
    }
}
