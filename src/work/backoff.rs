//! How long to wait after a failure, and when to give up.

use std::time::Duration;

/// How long work waits after each failure in a row, and how often it is tried.
///
/// The wait doubles from `first` up to `cap`. Jitter takes up to a quarter off, and comes from the
/// key and the attempt alone, so keys that fail together spread out and a test still repeats.
///
/// ```
/// use std::time::Duration;
/// use orchstate::{Queue, work::Backoff};
///
/// const PATIENT: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(3600));
/// const MAIL: Queue<u64> = Queue::new("mail").backoff(PATIENT.max_attempts(20));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Backoff {
    first: Duration,
    cap: Duration,
    max_attempts: Option<u32>,
}

impl Backoff {
    /// From one second to five minutes, with no limit on attempts.
    pub const DEFAULT: Self = Self::new(Duration::from_secs(1), Duration::from_secs(300));

    /// Creates a backoff with no limit on attempts. No wait is longer than `cap`, not even the
    /// first.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self {
            first,
            cap,
            max_attempts: None,
        }
    }

    /// Gives up once this many attempts in a row have failed. At least one attempt is always made.
    pub const fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = Some(attempts);
        self
    }

    pub(super) fn is_spent(self, failures: u32) -> bool {
        self.max_attempts.is_some_and(|most| failures >= most)
    }

    /// The wait after `failures` in a row, unless that was the last attempt.
    pub(super) fn delay(self, key: &[u8], failures: u32) -> Option<Duration> {
        if self.is_spent(failures) {
            return None;
        }
        // After 96 doublings, even a nanosecond exceeds any cap.
        let doublings = failures.saturating_sub(1).min(96);
        let full = (0..doublings).fold(self.first, |wait, _| wait.saturating_mul(2));
        let full = full.min(self.cap);
        // A CRC is linear, so without mixing, every key's jitter would shift alike from one attempt
        // to the next.
        let seed = u64::from(crc32fast::hash(key)) << 32 | u64::from(failures);
        let mix = |bits: u64| (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let steps = (mix(mix(seed)) >> 52) as u32;
        Some(full - full / (4 << 12) * steps)
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::DEFAULT
    }
}
