//! Who owns a secret.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::hook::Audience;
use crate::fleet::{ApplicationName, UnitId};

/// Who may change a [`Secret`](super::Secret). A secret is removed with its owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SecretOwner {
    /// The operator.
    Model,
    /// An application's leader. All its units may read the secret.
    Application(ApplicationName),
    /// One unit.
    Unit(UnitId),
}

impl SecretOwner {
    /// The owners whose secrets a unit reads without a grant.
    pub(in crate::fleet) fn readable_by(unit: &UnitId) -> [Self; 2] {
        [
            Self::Unit(unit.clone()),
            Self::Application(unit.application().clone()),
        ]
    }

    /// The audience for notices to the owner. The model has none.
    pub(super) fn audience(&self) -> Option<Audience> {
        match self {
            Self::Model => None,
            Self::Application(name) => Some(Audience::Leader(name.clone())),
            Self::Unit(unit) => Some(Audience::Unit(unit.clone())),
        }
    }
}

impl fmt::Display for SecretOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model => f.write_str("the model"),
            Self::Application(name) => write!(f, "application {name}"),
            Self::Unit(unit) => write!(f, "unit {unit}"),
        }
    }
}
