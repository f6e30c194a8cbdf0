//! Noticing that the clock has been set back.
//!
//! This is kept in memory, since the transactions that see it may all fail, as a rival's claims of
//! a lease do.

use crate::store::{Revision, Timestamp};

/// A time, and the revision of the state when it was read or stored.
type Reading = (Revision, Timestamp);

#[derive(Default)]
pub(in crate::store) struct Readings {
    last: Timestamp,
    /// The first reading after the clock last went back.
    set_back: Option<Reading>,
    /// The reading that showed that. Once the clock is there again, it has been corrected or has caught up.
    set_back_from: Timestamp,
}

impl Readings {
    pub(super) fn add(&mut self, reading: Reading) {
        let last = std::mem::replace(&mut self.last, reading.1);
        if reading.1 < last {
            (self.set_back, self.set_back_from) = (Some(reading), last);
        } else if reading.1 >= self.set_back_from {
            self.set_back = None;
        }
    }

    pub(in crate::store) fn set_back_to(&self) -> Option<Timestamp> {
        self.set_back.map(|(_, time)| time)
    }

    pub(in crate::store) fn forget_set_back(&mut self) {
        self.set_back = None;
    }

    /// A `stored` reading may be from before a restart, or from another node's clock.
    pub(in crate::store) fn set_back_past(
        &mut self,
        stored: Reading,
        now: Reading,
    ) -> Option<Timestamp> {
        let is_known = (self.set_back).is_some_and(|(revision, _)| stored.0 <= revision);
        if !is_known {
            self.set_back = Some(Some(now).filter(|now| now.1 < stored.1)?);
        }
        self.set_back_from = self.set_back_from.max(stored.1);
        self.set_back_to().filter(|time| *time < stored.1)
    }
}
