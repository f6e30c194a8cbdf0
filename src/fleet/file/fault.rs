//! Why a file is not YAML of the right shape.

/// What is wrong with one file of a charm or a bundle. The error never quotes a value, since a
/// value may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FileFault {
    /// The file is not YAML.
    #[error("line {line}, column {column}: {reason}")]
    Unreadable {
        /// The line, from 1.
        line: usize,
        /// The column, from 1.
        column: usize,
        /// What is wrong there.
        reason: String,
    },
    /// The file is too large once its aliases are expanded.
    #[error("it takes more than {limit} bytes, with its aliases expanded")]
    TooLarge {
        /// The limit in bytes.
        limit: usize,
    },
    /// The file's lists and maps nest too deeply.
    #[error("it nests more than {limit} deep")]
    TooDeep {
        /// The deepest nesting allowed.
        limit: usize,
    },
    /// A charm's file has more than one YAML document.
    #[error("it has more than one document")]
    SeveralDocuments,
    /// The file is empty, or its top level is not a map.
    #[error("it is not a map of keys and values")]
    NotAMap,
    /// A required key is missing.
    #[error("it has no {key:?}")]
    Missing {
        /// The key's dotted path.
        key: String,
    },
    /// A key has the wrong kind of value.
    #[error("{key:?} must be {expected}")]
    Malformed {
        /// The key's dotted path.
        key: String,
        /// The kind of value that the key requires.
        expected: &'static str,
    },
}
