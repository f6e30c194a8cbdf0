//! Grace periods: waiting briefly for a woken task that may never be polled.

use std::time::Duration;

use super::{Timeout, thread};

/// The upper bound on any grace period.
pub(crate) const LONGEST_GRACE: Duration = Duration::from_secs(1);

/// A short grace period also lasts for this many checks, so that a pause of the whole process does
/// not end it.
const MIN_CHECKS: u32 = 16;

/// The time that a woken task has to take its turn. A slow future cannot be told from an abandoned
/// one, so other writers wait for it only this long. The period starts at the first check.
pub(crate) struct Grace {
    length: Duration,
    ends: Option<[Timeout; 2]>,
    checks: u32,
}

impl Grace {
    pub(crate) fn new(length: Duration) -> Self {
        Self {
            length,
            ends: None,
            checks: 0,
        }
    }

    pub(crate) fn is_over(&mut self) -> bool {
        self.checks = self.checks.saturating_add(1);
        // Shuttle's schedules must be repeatable, so count checks instead of reading a clock.
        if cfg!(orchstate_shuttle) {
            return self.checks > MIN_CHECKS;
        }
        let lengths = [self.length, LONGEST_GRACE];
        let [short, long] = *(self.ends).get_or_insert_with(|| lengths.map(Timeout::after));
        (self.checks > MIN_CHECKS && short.has_passed()) || long.has_passed()
    }
}

/// Lets other threads run between two checks.
pub(crate) fn nap() {
    match cfg!(orchstate_shuttle) {
        true => thread::yield_now(),
        false => thread::park_timeout(Duration::from_micros(20)),
    }
}
