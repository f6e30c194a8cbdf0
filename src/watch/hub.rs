//! What a state's watchers share, and how commits reach them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use smallvec::SmallVec;

use super::log::Log;
use super::reaper::Reaper;
use super::routes::Routes;
use super::segment::Entry;
use super::waiters::Woken;
use super::{Subscription, Watcher, spare};
use crate::store::{Draft, FollowUp, Key, Listener, Position, Published, try_out_order};
use crate::sync::Mutex;

/// It outlives the state for as long as a watcher does, so that what was committed is delivered.
pub(crate) struct Hub {
    pub(super) published: Arc<Published>,
    /// A publication holds this from before it appends to the log until it has touched its
    /// topics. So a topic either is touched by a commit or joined after the log had it.
    pub(super) routes: Mutex<Routes>,
    pub(super) log: Mutex<Log>,
    reaper: Reaper,
    pub(super) watchers: AtomicUsize,
    pub(super) lagged_watchers: AtomicUsize,
    pub(super) lags: AtomicU64,
}

impl Hub {
    pub(crate) fn new(published: Arc<Published>, log_capacity: usize) -> Self {
        Self {
            published,
            routes: Mutex::default(),
            log: Mutex::new(Log::new(log_capacity)),
            reaper: Reaper::default(),
            watchers: AtomicUsize::new(0),
            lagged_watchers: AtomicUsize::new(0),
            lags: AtomicU64::new(0),
        }
    }

    pub(crate) fn subscribe<T: Key>(self: &Arc<Self>, subscription: Subscription<T>) -> Watcher {
        try_out_order(&subscription.value);
        let topic = self.routes.lock().join(subscription);
        Watcher::new(Arc::clone(self), topic)
    }

    /// Tells every watcher that there will be no more commits.
    pub(crate) fn close(&self) {
        let mut woken = Woken::default();
        self.routes
            .lock()
            .for_each(&mut |topic| topic.close(&mut woken));
        woken.wake();
        spare::forget();
    }

    /// How many commits, and how many row changes, the log holds.
    pub(crate) fn log_size(&self) -> (usize, usize) {
        self.log.lock().size()
    }

    /// How many watchers there are, how many of them have lagged, and how often any ever has.
    pub(crate) fn watcher_counts(&self) -> (usize, usize, u64) {
        (
            self.watchers.load(Ordering::Relaxed),
            self.lagged_watchers.load(Ordering::Relaxed),
            self.lags.load(Ordering::Relaxed),
        )
    }
}

impl Listener for Hub {
    fn committed(&self, draft: &mut Draft, parent: Position, position: Position) -> FollowUp<'_> {
        let routes = self.routes.lock();
        let mut touched = SmallVec::<[_; 8]>::new();
        routes.route(draft, &mut |topic| touched.push(topic));
        touched.sort_unstable_by_key(|topic| topic.id);
        touched.dedup_by_key(|topic| topic.id);
        // Readers take the log's lock, so the edits are moved without it.
        let changes = draft.len();
        let (version, space) = {
            let log = self.log.lock();
            (log.next_version(), log.space_for(changes))
        };
        let entry = Entry {
            commit: draft.take(parent, position, space),
            links: touched.iter().map(|topic| topic.link(version)).collect(),
        };
        let evicted = self.log.lock().append(entry);
        let mut woken = Woken::default();
        for topic in &touched {
            topic.touch(version, &mut woken);
        }
        Box::new(move || {
            woken.wake();
            if !evicted.is_empty() {
                spare::forget();
            }
            self.reaper.reap(evicted, changes);
        })
    }

    fn restored(&self, position: Position) -> FollowUp<'_> {
        let routes = self.routes.lock();
        let old_log = self.log.lock().reset(position);
        let mut woken = Woken::default();
        routes.for_each(&mut |topic| topic.touch(old_log.next_version(), &mut woken));
        Box::new(move || {
            woken.wake();
            spare::forget();
            drop(old_log);
        })
    }
}
