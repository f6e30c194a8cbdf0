//! What queues, deadlines and a host's own functions refuse.

use std::fmt;

use super::ClaimId;
use crate::text::{TextError, bounded, from_str};

/// Why an operation on a queue, a claim or a deadline was refused, or why `on_change` aborted a
/// transaction. Keys are given as their `Debug` text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum WorkError {
    /// The builder was not given the queue, or was given one of that name with another type of key.
    #[error(
        "cannot use queue {queue:?}: it was not registered with `StateBuilder::queue`, with keys of type {key_type}"
    )]
    UnknownQueue {
        queue: String,
        key_type: &'static str,
    },
    /// The builder was given no handler for the deadline, or one for another type of key.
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
    /// Every claim would be over as soon as it was made.
    #[error("cannot hand out {work}: the lease would last no time")]
    ZeroLease { work: String },
    /// A key would not come back the same from a journal.
    #[error("cannot store key {key} of {name:?}: {reason}")]
    UnencodableKey {
        name: String,
        key: String,
        reason: String,
    },
    /// Its lease has ended, or it was finished or released. Another worker may have the key now.
    #[error("cannot {request} claim {claim} of key {key} in queue {queue:?}: it is no longer held")]
    StaleClaim {
        request: &'static str,
        queue: String,
        key: String,
        claim: ClaimId,
    },
    /// The functions of `on_change` kept causing each other.
    #[error(
        "cannot commit: `on_change` keeps writing to the tables {tables:?}, past the limit of {limit} {of}"
    )]
    EndlessChain {
        tables: Vec<&'static str>,
        limit: usize,
        of: &'static str,
    },
    /// `expire` calls a host's functions, so they cannot call it.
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
    /// An error of your own, for where the crate's [`Error`](crate::Error) is needed: in `on_change`,
    /// or the handler of a deadline. The first 4,096 bytes of `reason` are kept.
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
