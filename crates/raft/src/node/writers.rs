//! Counting the transactions that are under way, so that a leader knows how many commits can share
//! a sync.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct Writers {
    current: AtomicUsize,
    peak: AtomicUsize,
}

/// A guard that counts one transaction as under way until it is dropped.
pub(crate) struct Counted<'a>(&'a Writers);

impl Writers {
    pub(crate) fn enter(&self) -> Counted<'_> {
        (self.peak).fetch_max(self.current.fetch_add(1, Relaxed) + 1, Relaxed);
        Counted(self)
    }

    /// Returns the greatest number of transactions that were under way at once since the last call.
    pub(crate) fn take_peak(&self) -> usize {
        self.peak.swap(0, Relaxed)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.current.fetch_sub(1, Relaxed);
    }
}
