//! The errors of operations on secrets.

use super::{Rotation, SecretId, SecretOwner};
use crate::fleet::{FleetError, UnitId};
use crate::text::from_str;

/// Why an operation on a [secret](super::Secret) was refused. The error never quotes a secret's
/// content.
///
/// The `ops` library treats any message with the words "not found" as meaning that there is no such
/// secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SecretError {
    /// There is no such secret, or the unit has no right to read it. A unit is not told which.
    #[error("cannot use {secret}: it is not found, or not granted to the caller")]
    NotFound {
        /// The secret.
        secret: SecretId,
    },
    /// The unit knows no secret by the label.
    #[error("cannot use the secret with the label {label:?}: it is not found")]
    UnknownLabel {
        /// The label.
        label: String,
    },
    /// The revision never existed, or has been removed.
    #[error("cannot use revision {revision} of {secret}: it is not found")]
    UnknownRevision {
        /// The secret.
        secret: SecretId,
        /// The revision.
        revision: u64,
    },
    /// Only its owner may change a secret.
    #[error("cannot manage {secret}: permission denied, since it belongs to {owner}")]
    NotOwner {
        /// The secret.
        secret: SecretId,
        /// The secret's owner.
        owner: SecretOwner,
    },
    /// An outcome adds a secret under an id that is in use.
    #[error("cannot add {secret}: it exists already")]
    Exists {
        /// The secret.
        secret: SecretId,
    },
    /// The owner or the consumer has given the label to another secret.
    #[error("cannot use the label {label:?}: it already exists, as that of {holder}")]
    LabelTaken {
        /// The label.
        label: String,
        /// The secret that has the label.
        holder: SecretId,
    },
    /// The content breaks a rule.
    #[error("cannot store a secret's content: {rule}")]
    UnfitContent {
        /// The rule.
        rule: &'static str,
    },
    /// The content is too large.
    #[error("cannot store a secret's content: it has {length} bytes, and the limit is {limit}")]
    TooLarge {
        /// The total bytes in the content's keys and values.
        length: usize,
        /// The limit in bytes.
        limit: usize,
    },
    /// The owner has as many secrets as it may.
    #[error("cannot add a secret: {owner} has {limit} already")]
    TooMany {
        /// The owner.
        owner: SecretOwner,
        /// The most secrets that one owner may have.
        limit: usize,
    },
    /// One hook has made too many changes to secrets.
    #[error(
        "cannot change a secret: unit {unit} has made {limit} such changes in this hook already"
    )]
    TooManyChanges {
        /// The unit.
        unit: UnitId,
        /// The most that one hook may make.
        limit: usize,
    },
    /// A model's secret cannot expire or rotate, since no charm owns it and could run those hooks.
    #[error("cannot have a model's secret expire or rotate: no charm owns it")]
    NoCharmToTell,
}

from_str!(FleetError: SecretId, Rotation);
