//! What can be wrong with encoded data.

use std::io;

use crate::store::SchemaVersion;

/// Why a change set or an image could not be encoded or decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodingError {
    /// The data is valid as far as it goes, but ends early, as after an interrupted write.
    #[error("cannot decode {what}: the data is truncated")]
    Truncated {
        /// "a change set" or "an image".
        what: &'static str,
    },
    /// The data is damaged.
    #[error("cannot decode {what}: the data is corrupt: {reason}")]
    Corrupt {
        /// "a change set" or "an image".
        what: &'static str,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// The data is not of the expected kind.
    #[error("cannot decode {what}: the data is {found}")]
    Foreign {
        /// "a change set" or "an image".
        what: &'static str,
        /// What the data is instead.
        found: &'static str,
    },
    /// A later release of this crate wrote the data.
    #[error("cannot decode format {version}: this release reads formats up to {supported}")]
    NewerFormat {
        /// The data's format.
        version: u16,
        /// The newest format that this release reads.
        supported: u16,
    },
    /// The data has been through a [migration](crate::migration) that this program does not have.
    #[error("cannot load data of schema version {data}: this program has only version {program}")]
    NewerSchema {
        /// The data's version.
        data: SchemaVersion,
        /// The program's version.
        program: SchemaVersion,
    },
    /// The data needs a [migration](crate::migration) that this program no longer has.
    #[error(
        "cannot load data of schema version {data}: this program migrates only from version {oldest}"
    )]
    OlderSchema {
        /// The data's version.
        data: SchemaVersion,
        /// The version that the program's first migration starts from.
        oldest: SchemaVersion,
    },
    /// The data holds rows of a table that this state lacks.
    #[error(
        "cannot decode rows of table {table:?}: it was not registered on this state, or its feature is off"
    )]
    UnknownTable {
        /// The table.
        table: String,
    },
    /// A row does not fit the table's record type.
    #[error("cannot decode row {key} of table {table:?}: {reason}")]
    UndecodableRow {
        /// The table.
        table: &'static str,
        /// The row's key, as `Debug` text, or `?` if the key itself could not be decoded.
        key: String,
        /// Serde's message, unless it might quote a secret.
        reason: String,
    },
    /// A row's `Serialize` failed, or its output would not decode to the same value.
    #[error("cannot encode row {key} of table {table:?}: {reason}")]
    UnencodableRow {
        /// The table.
        table: &'static str,
        /// The row's key, as `Debug` text.
        key: String,
        /// What went wrong.
        reason: String,
    },
    /// The host's reader or writer failed.
    #[error("cannot read or write encoded data: {message}")]
    Io {
        /// The kind of the I/O error.
        kind: io::ErrorKind,
        /// The text of the I/O error.
        message: String,
    },
}

impl EncodingError {
    pub(super) fn io(error: io::Error) -> Self {
        Self::Io {
            kind: error.kind(),
            message: error.to_string(),
        }
    }
}
