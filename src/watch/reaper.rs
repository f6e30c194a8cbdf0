//! Frees the rows that leave the log, at the pace at which new ones arrive.
//!
//! No one commit then pays for hundreds, and each new row takes over the memory of an old one,
//! which keeps a row and its strings close together. That is a quarter of a commit's time.

use std::sync::Arc;

use parking_lot::Mutex;

use super::segment::Segment;
use crate::store::AnyPage;

/// Dropping a row runs a host's code, so nobody ever waits for this lock.
#[derive(Default)]
pub(super) struct Reaper(Mutex<Vec<Arc<dyn AnyPage>>>);

impl Reaper {
    /// Frees as many `changes` as a commit made. Of the segments that it pushed out, one is taken
    /// over, and the rest are freed at once.
    pub(super) fn reap(&self, mut evicted: Vec<Segment>, mut changes: usize) {
        let Some(mut pages) = self.0.try_lock() else {
            return;
        };
        if let Some(segment) = evicted.pop().filter(|segment| !segment.oversized) {
            let batches = segment.commits().flat_map(|commit| &commit.batches);
            let openers = batches.filter(|batch| batch.slots.start == 0);
            *pages = openers.map(|batch| Arc::clone(&batch.page)).collect();
        }
        while let Some(page) = pages.last_mut() {
            // A page that an event still shows is left for that event to free.
            if Arc::get_mut(page).is_some_and(|page| page.shed(&mut changes) > 0) {
                return;
            }
            pages.pop();
        }
    }
}
