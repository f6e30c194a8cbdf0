//! The ids of secrets.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::text::{Parse, Syntax, TextError, as_text, pad};

const DIGITS: &[u8; 32] = b"0123456789abcdefghijklmnopqrstuv";

/// A secret's URI, such as `secret:9m4e2mr0ui3e8a215n4g`. Knowing the id gives no right to read the
/// secret.
///
/// An id also parses without `secret:`, and as `secret://MODEL/ID`, since charms write it in those
/// ways.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SecretId([u8; 20]);

impl SecretId {
    /// Derives an id from `origin`. The caller must never use the same origin twice.
    pub(in crate::fleet) fn derived_from(origin: impl fmt::Display) -> Self {
        let hash = Sha256::digest(origin.to_string());
        Self(std::array::from_fn(|at| DIGITS[usize::from(hash[at] % 32)]))
    }
}

impl Parse for SecretId {
    fn parse(text: &str) -> Result<Self, TextError> {
        const SYNTAX: Syntax = Syntax {
            what: "secret id",
            expected: r#""secret:" and 20 lower-case letters or digits"#,
        };
        let digits = match text.strip_prefix("secret://") {
            Some(path) => path.split_once('/').map_or("", |(_, id)| id),
            None => text.strip_prefix("secret:").unwrap_or(text),
        };
        let is_digit = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let id = <[u8; 20]>::try_from(digits.as_bytes()).ok();
        // Do not quote the text: it may be a secret's content that was passed in the wrong place.
        (id.filter(|id| id.iter().all(is_digit)).map(Self)).ok_or_else(|| SYNTAX.refuse("…"))
    }
}

impl fmt::Display for SecretId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        pad(
            f,
            format_args!("secret:{}", str::from_utf8(&self.0).unwrap_or_default()),
        )
    }
}

as_text!(SecretId);
