//! Rows in sections of one table each.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// Some rows of one table. Each is its key; its two revisions, or nil if it was removed; and,
/// unless it was removed, its record.
#[derive(Serialize, Deserialize)]
pub(super) struct Section<'a> {
    pub(super) table: &'a str,
    pub(super) rows: u64,
    #[serde(with = "serde_bytes", borrow)]
    pub(super) bytes: Cow<'a, [u8]>,
    /// It comes last and has two bits set, so that no change set ends in a zero as a torn one may,
    /// even if a bit has flipped.
    #[serde(default)]
    pub(super) privacy: Privacy,
}

impl Section<'_> {
    /// Roughly its encoded size.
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
    /// Format 1 does not say, so its sections count as this.
    #[default]
    Private = 6,
}

impl From<u8> for Privacy {
    fn from(number: u8) -> Self {
        let known = [Self::Public, Self::Redacted];
        (known.into_iter().find(|it| *it as u8 == number)).unwrap_or_default()
    }
}

impl From<Privacy> for u8 {
    fn from(privacy: Privacy) -> Self {
        privacy as Self
    }
}
