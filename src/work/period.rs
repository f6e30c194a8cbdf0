//! A lease, a backoff or a timeout, which a clock that is set back does not stretch.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::{Revision, Timestamp, Transaction};

/// Why an attempt failed whose worker said nothing.
pub(crate) const LEASE_ENDED: &str = "its lease ended";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Period {
    pub(crate) from: Timestamp,
    /// The first moment at which it is over.
    pub(crate) until: Timestamp,
}

impl Period {
    pub(crate) fn new(from: Timestamp, length: Duration) -> Self {
        let until = from + length;
        Self { from, until }
    }

    /// One that ends at a time of day, whatever the clock does.
    pub(crate) fn until(until: Timestamp) -> Self {
        let from = Timestamp::UNIX_EPOCH;
        Self { from, until }
    }

    /// It starts again if the clock was set back past its start. Nobody knows how much of it had
    /// gone by, and to end a lease early would let two hold it.
    pub(crate) fn after_set_back(self, to: Timestamp) -> Self {
        Self::new(self.from.min(to), self.until - self.from)
    }

    /// What has become of it since the revision that stored it.
    pub(crate) fn as_of(self, tx: &Transaction<'_>, stored: Revision) -> Self {
        (tx.set_back_past(self.from, stored)).map_or(self, |to| self.after_set_back(to))
    }
}
