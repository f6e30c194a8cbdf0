//! Stores the state's time in a row.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{End, Moment, Timestamp};
use crate::store::{Record, StoreError, Transaction, View};

/// A commit that has read the time stores it, unless the stored time is closer than this.
const RESOLUTION: Duration = Duration::from_millis(1);

/// How long the time may go unrecorded while anything is pending.
const INTERVAL: Duration = Duration::from_secs(120);

/// A clock jump or a downtime of this length is recorded at once, without waiting for [`INTERVAL`].
const NOTABLE_SHIFT: Duration = Duration::from_secs(1);

/// The last recorded moment. This row exists only while a deadline is pending.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct TimeRecord(Moment);

impl Record for TimeRecord {
    const TABLE: &'static str = "orchstate.time";
    const PRIVATE: bool = true;
    type Key = ();

    fn key(&self) {}
}

/// The questions about deadlines that the store must ask higher layers. The state layer supplies
/// the functions.
pub(crate) struct Schedule {
    /// Whether any lease, backoff, timeout or deadline is running.
    pub(crate) is_pending: fn(&View) -> bool,
    /// Returns the latest past time that any row records, given the wall clock's time.
    pub(crate) latest_past_time: fn(&View, Timestamp) -> Timestamp,
}

impl View {
    pub(super) fn recorded_time(&self) -> Option<Moment> {
        self.peek::<TimeRecord>(&()).map(|record| record.0)
    }

    /// The moment from which a new writer continues the count, if there is one.
    pub(super) fn last_known_time(&self, wall: Timestamp) -> Option<Moment> {
        // Only data in formats 1 and 2 can have a pending deadline but no time record.
        let schedule =
            (self.setting_ref::<Schedule>()).filter(|schedule| (schedule.is_pending)(self));
        let latest = || Some(Moment::aligned((schedule?.latest_past_time)(self, wall)));
        self.recorded_time().or_else(latest)
    }

    /// Whether the time should be recorded even if nothing else is committed.
    pub(crate) fn is_time_to_record(&self, now: Moment) -> bool {
        let is_stale = |recorded: Moment| {
            let unshifted = recorded.moved_to(End::Lived(now.lived));
            now.distance(recorded) >= INTERVAL || now.distance(unshifted) >= NOTABLE_SHIFT
        };
        self.has_pending() && self.recorded_time().is_none_or(is_stale)
    }

    /// Whether the stored time is stale enough for a commit that has other writes to [update
    /// it](Transaction::store_time).
    pub(in crate::store) fn is_stored_time_stale(&self, now: Moment) -> bool {
        match self.recorded_time() {
            Some(recorded) => now.distance(recorded) >= RESOLUTION || !self.has_pending(),
            None => self.has_pending(),
        }
    }

    fn has_pending(&self) -> bool {
        (self.setting_ref::<Schedule>()).is_some_and(|schedule| (schedule.is_pending)(self))
    }
}

impl Transaction<'_> {
    /// Stores the transaction's time, or removes the time record if no deadline is pending.
    pub(crate) fn store_time(&mut self) -> Result<(), StoreError> {
        match self.has_pending() {
            true => self.write_row(TimeRecord(self.time())),
            false => self.erase_row::<TimeRecord>(&()).map(drop),
        }
    }
}
