//! Waiting a little for one who has been woken, and who may never come.

use std::time::Duration;

use super::{Timeout, thread};

/// A grace never lasts longer than this.
pub(crate) const LONGEST_GRACE: Duration = Duration::from_secs(1);

/// A short grace also lasts for this many looks, so that a pause of the whole process does not end it.
const LOOKS: u32 = 16;

/// The time that a woken task has to take its turn. Nothing tells a future that is slow from one that nobody
/// polls any more, so others wait for it only this long. It runs from the first look.
pub(crate) struct Grace {
    length: Duration,
    ends: Option<[Timeout; 2]>,
    looks: u32,
}

impl Grace {
    pub(crate) fn new(length: Duration) -> Self {
        Self {
            length,
            ends: None,
            looks: 0,
        }
    }

    pub(crate) fn is_over(&mut self) -> bool {
        self.looks = self.looks.saturating_add(1);
        // An explored schedule has to repeat, so no clock decides it.
        if cfg!(orchstate_shuttle) {
            return self.looks > LOOKS;
        }
        let lengths = [self.length, LONGEST_GRACE];
        let [short, long] = *(self.ends).get_or_insert_with(|| lengths.map(Timeout::after));
        (self.looks > LOOKS && short.has_passed()) || long.has_passed()
    }
}

/// Lets other threads run between two looks.
pub(crate) fn nap() {
    match cfg!(orchstate_shuttle) {
        true => thread::yield_now(),
        false => thread::park_timeout(Duration::from_micros(20)),
    }
}
