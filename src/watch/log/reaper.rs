//! Frees the rows that leave the logs, at the pace at which new ones arrive.
//!
//! Each new row then takes over the memory of an old one, straight from the allocator's cache.

use std::sync::Arc;

use parking_lot::Mutex;

use super::segment::Segment;
use super::table::Evicted;

/// A segment, and how many of its slots are freed. Dropping a row runs a host's code, so nobody
/// ever waits for this lock.
#[derive(Default)]
pub(crate) struct Reaper(Mutex<Option<(Segment, usize)>>);

impl Reaper {
    /// Frees as many `changes` as a commit made. Of the segments that it pushed out, one is
    /// taken over, and the rest are freed at once.
    pub(crate) fn reap(&self, mut evicted: Evicted, changes: usize) {
        let Some(mut taken) = self.0.try_lock() else {
            return;
        };
        // One that an event still shows is left for that event to free.
        if let Some(segment) = evicted.pop().and_then(Arc::into_inner) {
            *taken = Some((segment, 0));
        }
        if let Some((segment, freed)) = &mut *taken {
            let end = freed.saturating_add(changes);
            segment.free(std::mem::replace(freed, end)..end);
        }
    }
}
