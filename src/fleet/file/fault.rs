//! Why a file is not YAML of the right shape.

/// What is wrong with one file of a charm or a bundle. It quotes no value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FileFault {
    /// It is not YAML.
    #[error("line {line}, column {column}: {reason}")]
    Unreadable {
        /// The line, from 1.
        line: usize,
        /// The column, from 1.
        column: usize,
        /// What is wrong there.
        reason: String,
    },
    /// It is too large, counting all that its aliases stand for.
    #[error("it takes more than {limit} bytes, with its aliases expanded")]
    TooLarge {
        /// The most that it may take.
        limit: usize,
    },
    /// Its lists and maps nest too deeply.
    #[error("it nests more than {limit} deep")]
    TooDeep {
        /// The deepest nesting allowed.
        limit: usize,
    },
    /// A charm's file has more than one YAML document.
    #[error("it has more than one document")]
    SeveralDocuments,
    /// It is empty, or is something other than keys and values.
    #[error("it is not a map of keys and values")]
    NotAMap,
    /// A key that must be there is not.
    #[error("it has no {key:?}")]
    Missing {
        /// The key, after those that lead to it.
        key: String,
    },
    /// A key has the wrong kind of value.
    #[error("{key:?} must be {expected}")]
    Malformed {
        /// The key, after those that lead to it.
        key: String,
        /// What it takes.
        expected: &'static str,
    },
}
