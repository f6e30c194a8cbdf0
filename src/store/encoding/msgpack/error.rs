//! Why a value cannot be written or read.

use std::fmt::Display;

use serde::{de, ser};

/// How deeply a key or a record may nest. Reading recurses, so this bounds its use of the stack.
pub(crate) const MAX_DEPTH: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CodecError {
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("it is larger than 4 GB")]
    TooLarge,
    #[error("it is not MessagePack")]
    Malformed,
    #[error("a list or a map has more items than its type takes")]
    Leftover,
    #[error("a number does not fit its type")]
    Unfit,
    /// The message of a failed `Serialize`.
    #[error("{0}")]
    Unwritable(String),
    /// The message of a failed `Deserialize`, with anything that might be a secret removed.
    #[error("{0}")]
    Unreadable(String),
}

impl ser::Error for CodecError {
    fn custom<T: Display>(message: T) -> Self {
        Self::Unwritable(message.to_string())
    }
}

/// Discards the offending value from each message, since it might be a secret. Serde's own messages
/// quote the value, and a host's custom message may quote it anywhere.
impl de::Error for CodecError {
    fn custom<T: Display>(_: T) -> Self {
        Self::Unreadable("a value is not valid for its type".into())
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::Unreadable(format!("a value is not {expected}"))
    }

    fn invalid_value(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn invalid_length(_: usize, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(de::Unexpected::Seq, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::Unreadable(format!("a value is not one of {}", expected.join(", ")))
    }

    fn unknown_field(_: &str, _: &'static [&'static str]) -> Self {
        Self::Unreadable("it has a field that its type does not know".into())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Unreadable(format!("missing field `{field}`"))
    }
}
