//! Waiting for a revision. A commit wakes only the callers whose revision it reaches.

use std::collections::BTreeMap;
use std::mem;
use std::task::{Poll, Waker};

use super::publish::Publisher;
use crate::store::{Revision, Snapshot};
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Mutex, wake_all};

#[derive(Default)]
pub(super) struct Awaited {
    any_waits: AtomicBool,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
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

    pub(super) fn end(&self) {
        let mut waiting = self.waiting.lock();
        waiting.has_ended = true;
        let all = mem::take(&mut waiting.wakers);
        drop(waiting);
        wake_all(all.into_values());
    }
}

/// One caller's wait for a revision.
pub(crate) struct RevisionWait<'a> {
    publisher: &'a Publisher,
    revision: Revision,
    number: Option<u64>,
}

impl<'a> RevisionWait<'a> {
    pub(super) fn new(publisher: &'a Publisher, revision: Revision) -> Self {
        Self {
            publisher,
            revision,
            number: None,
        }
    }

    /// Resolves to a snapshot at or after the awaited revision, or to the reason that the state
    /// halted.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<Snapshot, &'a str>> {
        if let Some(snapshot) = self.reached() {
            return Poll::Ready(Ok(snapshot));
        }
        // Cloning and dropping a waker run a host's code, so both are done outside the lock.
        let (awaited, waker) = (&self.publisher.awaited, waker.clone());
        let mut waiting = awaited.waiting.lock();
        waiting.numbers += 1;
        let number = *self.number.get_or_insert(waiting.numbers);
        let earlier = waiting.wakers.insert((self.revision, number), waker);
        awaited.any_waits.store(true, Ordering::Relaxed);
        let has_ended = waiting.has_ended;
        drop((waiting, earlier));
        match self.reached() {
            Some(snapshot) => Poll::Ready(Ok(snapshot)),
            None if has_ended => Poll::Ready(Err(self.publisher.halted().unwrap_or_default())),
            None => Poll::Pending,
        }
    }

    fn reached(&self) -> Option<Snapshot> {
        Some(self.publisher.published.snapshot()).filter(|it| it.revision() >= self.revision)
    }
}

impl Drop for RevisionWait<'_> {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            let waiting = &self.publisher.awaited.waiting;
            let _waker = waiting.lock().wakers.remove(&(self.revision, number));
        }
    }
}
