//! The description of a new secret, or of a change to one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Rotation, SecretError};
use crate::fleet::FleetError;
use crate::store::Timestamp;
use crate::text::Syntax;

const MAX_BYTES: usize = 1 << 20;

/// One revision's content: text by key. It serializes as a map, and `Debug` shows nothing of it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SecretContent(Arc<BTreeMap<SmolStr, SmolStr>>);

impl SecretContent {
    /// The value of a key.
    #[must_use]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(SmolStr::as_str)
    }

    /// The keys and their values, in key order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        (self.0.iter()).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(super) fn check(&self) -> Result<(), SecretError> {
        let is_key = |key: &str| {
            let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
            key.starts_with(|c: char| c.is_ascii_lowercase())
                && key
                    .split('-')
                    .all(|word| !word.is_empty() && word.chars().all(is_allowed))
                && key.chars().filter(|c| *c != '-').count() >= 3
        };
        let (length, limit) = (self.iter().map(|(k, v)| k.len() + v.len()).sum(), MAX_BYTES);
        let rule = match () {
            () if length > limit => return Err(SecretError::TooLarge { length, limit }),
            () if self.0.is_empty() => "it needs at least one key",
            () if self.0.keys().all(|key| is_key(key)) => return Ok(()),
            () => {
                r#"each key needs three or more lower-case letters or digits, a letter first, and only single "-" between"#
            }
        };
        Err(SecretError::UnfitContent { rule })
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for SecretContent {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(values: I) -> Self {
        let values = values
            .into_iter()
            .map(|(key, value)| (SmolStr::new(key), SmolStr::new(value)));
        Self(Arc::new(values.collect()))
    }
}

impl fmt::Debug for SecretContent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretContent(..)")
    }
}

/// Describes a new secret or a change to one. A new secret needs content. A change leaves the
/// fields that are not set as they are.
///
/// A spec serializes with its content, but `Debug` does not show the content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct SecretSpec {
    pub(in crate::fleet) content: Option<SecretContent>,
    pub(in crate::fleet) label: Option<String>,
    pub(in crate::fleet) description: Option<String>,
    pub(in crate::fleet) expires: Option<Timestamp>,
    pub(in crate::fleet) rotation: Option<Rotation>,
}

impl SecretSpec {
    /// A spec with no field set, which would leave a secret as it is.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the whole content of the next revision.
    pub fn content(
        mut self,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.content = Some(values.into_iter().collect());
        self
    }

    /// Sets the name by which the owner finds the secret. Empty text removes the label.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        self
    }

    /// Sets the description.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Sets the wall-clock time at which the latest revision expires. The owner then runs
    /// `secret-expired`, but the revision can still be read.
    pub fn expires(mut self, time: Timestamp) -> Self {
        self.expires = Some(time);
        self
    }

    /// Sets how often the secret is rotated.
    pub fn rotation(mut self, rotation: Rotation) -> Self {
        self.rotation = Some(rotation);
        self
    }
}

/// Validates a label. Empty text means no label.
pub(super) fn checked_label(label: &str) -> Result<Option<SmolStr>, FleetError> {
    const LABEL: Syntax = Syntax {
        what: "secret's label",
        expected: "text without control characters",
    };
    let checked = || LABEL.name(label, |text| !text.contains(char::is_control));
    Ok((!label.is_empty()).then(checked).transpose()?)
}
