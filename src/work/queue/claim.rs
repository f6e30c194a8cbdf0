//! What a worker takes from a queue, and what it answers.

use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::entry::Entry;
use crate::store::Timestamp;
use crate::work::{ClaimId, WorkError};

/// One worker's hold on one key, from [`claim`](crate::Transaction::claim) until
/// [`finish`](crate::Transaction::finish) or the end of its lease.
///
/// A claim can be serialized in a self-describing format, so a worker can be another process.
/// Dropping a claim does not release it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use = "its key goes to no other worker until it is finished, or its lease ends"]
pub struct Claim<K> {
    pub(super) queue: SmolStr,
    key: K,
    id: ClaimId,
    attempt: u32,
    last_reason: Option<SmolStr>,
    expires: Timestamp,
}

impl<K> Claim<K> {
    pub(super) fn new(
        queue: &'static str,
        entry: &Entry,
        id: ClaimId,
        expires: Timestamp,
    ) -> Result<Self, WorkError>
    where
        K: DeserializeOwned,
    {
        Ok(Self {
            queue: SmolStr::new_static(queue),
            key: entry.key.read()?,
            id,
            attempt: entry.failures.saturating_add(1),
            last_reason: (entry.failures > 0).then(|| entry.reason.clone()),
            expires,
        })
    }

    /// The claimed key.
    #[must_use]
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The claim's id. Each attempt has a new id.
    #[must_use]
    pub fn id(&self) -> &ClaimId {
        &self.id
    }

    /// The number of this attempt. It counts from 1, and starts again after a success.
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Why the attempt before this one failed.
    #[must_use]
    pub fn last_reason(&self) -> Option<&str> {
        self.last_reason.as_deref()
    }

    /// When the lease ends. Extending the lease does not update this value.
    #[must_use]
    pub fn expires(&self) -> Timestamp {
        self.expires
    }
}

/// What should happen to a claimed key, for [`finish`](crate::Transaction::finish). The first 4,096
/// bytes of a reason are kept. Like a claim, this type can be serialized.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Next(pub(super) Verdict);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Step", rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum Verdict {
    Done,
    After(Duration),
    Retry {
        reason: String,
        after: Option<Duration>,
    },
    Park(String),
}

impl Next {
    /// The work succeeded. The key leaves the queue, unless it was enqueued again meanwhile.
    pub fn done() -> Self {
        Self(Verdict::Done)
    }

    /// The work succeeded. The key is offered again after `delay`, or as soon as it is enqueued.
    pub fn after(delay: Duration) -> Self {
        Self(Verdict::After(delay))
    }

    /// The work failed. The key backs off, or is parked if that was its last attempt.
    pub fn retry(reason: impl fmt::Display) -> Self {
        let (reason, after) = (reason.to_string(), None);
        Self(Verdict::Retry { reason, after })
    }

    /// Like [`retry`](Self::retry), but waits for `delay` instead of the usual backoff, as a server
    /// may request.
    pub fn retry_after(delay: Duration, reason: impl fmt::Display) -> Self {
        let (reason, after) = (reason.to_string(), Some(delay));
        Self(Verdict::Retry { reason, after })
    }

    /// The work failed, and retrying would not help. The key is parked at once. If it was enqueued
    /// again during the claim, it is retried instead, because the worker did not see that change.
    pub fn park(reason: impl fmt::Display) -> Self {
        Self(Verdict::Park(reason.to_string()))
    }
}
