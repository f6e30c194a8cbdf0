//! Frees the rows that leave the logs, at the pace at which new ones arrive.
//!
//! Each new row then takes over the memory of an old one, straight from the allocator's cache.

use std::sync::Arc;

use parking_lot::Mutex;

use super::segment::Segment;
use super::table::Evicted;

/// The segment being freed, and how many of its slots are already freed. Dropping a row runs host
/// code, so this lock is only ever tried, never waited for.
#[derive(Default)]
pub(crate) struct Reaper(Mutex<Option<(Segment, usize)>>);

impl Reaper {
    /// Frees as many old changes as a commit added. One of the `evicted` segments is kept to be
    /// freed gradually, and the rest are freed at once.
    pub(crate) fn reap(&self, mut evicted: Evicted, changes: usize) {
        let Some(mut taken) = self.0.try_lock() else {
            return;
        };
        // If an event still holds the segment, that event frees it.
        if let Some(segment) = evicted.pop().and_then(Arc::into_inner) {
            *taken = Some((segment, 0));
        }
        if let Some((segment, freed)) = &mut *taken {
            let end = freed.saturating_add(changes);
            segment.free(std::mem::replace(freed, end)..end);
        }
    }
}
