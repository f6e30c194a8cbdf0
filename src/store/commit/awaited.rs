//! The wakers that wait for a revision. A commit wakes only those whose revision it reaches.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

use crate::store::Revision;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Mutex, wake_all};

#[derive(Default)]
pub(super) struct Awaited {
    any_waits: AtomicBool,
    waiting: Mutex<RevisionWakers>,
}

#[derive(Default)]
struct RevisionWakers {
    /// Keyed by the awaited revision, and then by a number unique to each waiter.
    wakers: BTreeMap<(Revision, u64), Waker>,
    numbers: u64,
    /// Whether the state will publish no more commits.
    has_ended: bool,
}

impl Awaited {
    /// Wakes the waiters for `revision` and earlier. Call it after publishing, with no lock held.
    #[inline]
    pub(super) fn reach(&self, revision: Revision) {
        // A waiter sets the flag before it reads the tables, so the tables' lock orders that store
        // before this load.
        if self.any_waits.load(Ordering::Relaxed) {
            let mut waiting = self.waiting.lock();
            let later = waiting.wakers.split_off(&(revision, u64::MAX));
            self.any_waits.store(!later.is_empty(), Ordering::Relaxed);
            let reached = mem::replace(&mut waiting.wakers, later);
            drop(waiting);
            wake_all(reached.into_values());
        }
    }

    /// Stores a waiter's waker, and gives the waiter a `number` on its first call. Returns whether
    /// the state has ended.
    pub(super) fn register(
        &self,
        revision: Revision,
        number: &mut Option<u64>,
        waker: &Waker,
    ) -> bool {
        // Cloning and dropping a waker run host code, so both are done outside the lock.
        let waker = waker.clone();
        let mut waiting = self.waiting.lock();
        waiting.numbers += 1;
        let number = *number.get_or_insert(waiting.numbers);
        let earlier = waiting.wakers.insert((revision, number), waker);
        self.any_waits.store(true, Ordering::Relaxed);
        let has_ended = waiting.has_ended;
        drop((waiting, earlier));
        has_ended
    }

    pub(super) fn remove(&self, revision: Revision, number: u64) {
        let _waker = self.waiting.lock().wakers.remove(&(revision, number));
    }

    pub(super) fn end(&self) {
        let mut waiting = self.waiting.lock();
        waiting.has_ended = true;
        let all = mem::take(&mut waiting.wakers);
        drop(waiting);
        wake_all(all.into_values());
    }
}
