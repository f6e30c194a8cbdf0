//! The errors of queues, deadlines and a host's callbacks.

use std::fmt;

use super::ClaimId;
use crate::text::{TextError, bounded, from_str};

/// Why an operation on a queue, a claim or a deadline was refused, or why `on_change` aborted a
/// transaction. Keys are given as their `Debug` text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum WorkError {
    /// The queue was not registered, or was registered with another key type.
    #[error(
        "cannot use queue {queue:?}: it was not registered with `StateBuilder::queue`, with keys of type {key_type}"
    )]
    UnknownQueue {
        queue: String,
        key_type: &'static str,
    },
    /// The deadline has no handler, or its handler takes another key type.
    #[error(
        "cannot use deadline {deadline:?}: `StateBuilder::on_deadline` gave it no handler for keys of type {key_type}"
    )]
    UnknownDeadline {
        deadline: &'static str,
        key_type: &'static str,
    },
    /// Two different queues, or two handlers of deadlines, have one name.
    #[error("cannot build the state: the {what} {name:?} is declared twice")]
    Duplicate {
        what: &'static str,
        name: &'static str,
    },
    /// The lease is zero, so every claim would end as soon as it was made.
    #[error("cannot hand out {work}: the lease would last no time")]
    ZeroLease { work: String },
    /// A key cannot be encoded, or would decode as a different value.
    #[error("cannot store key {key} of {name:?}: {reason}")]
    UnencodableKey {
        name: String,
        key: String,
        reason: String,
    },
    /// The claim's lease has ended, or the claim was finished or released. Another worker may have
    /// the key now.
    #[error("cannot {request} claim {claim} of key {key} in queue {queue:?}: it is no longer held")]
    StaleClaim {
        request: &'static str,
        queue: String,
        key: String,
        claim: ClaimId,
    },
    /// The `on_change` functions kept triggering each other.
    #[error(
        "cannot commit: `on_change` keeps writing to the tables {tables:?}, past the limit of {limit} {of}"
    )]
    EndlessChain {
        tables: Vec<&'static str>,
        limit: usize,
        of: &'static str,
    },
    /// `expire` was called from a host's callback. This is not allowed, because `expire` itself
    /// runs callbacks.
    #[error("cannot expire: it was called from `on_change` or the handler of a deadline")]
    NestedExpire,
    /// A host's own reason, from [`refused`](Self::refused).
    #[error("{reason}")]
    Refused { reason: String },
    /// Text is not a [`ClaimId`].
    #[error("{reason}")]
    Malformed { reason: String },
}

impl WorkError {
    /// An error of your own, for where the crate's [`Error`](crate::Error) is needed: in
    /// `on_change`, or the handler of a deadline. The first 4,096 bytes of `reason` are kept.
    pub fn refused(reason: impl fmt::Display) -> Self {
        let reason = bounded(&reason.to_string()).into();
        Self::Refused { reason }
    }
}

impl From<TextError> for WorkError {
    fn from(error: TextError) -> Self {
        let reason = error.to_string();
        Self::Malformed { reason }
    }
}

from_str!(WorkError: ClaimId);
