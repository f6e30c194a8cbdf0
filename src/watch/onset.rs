//! The starting point for the net changes of a watcher that falls off the log.
//!
//! A watcher that is up to date needs no copy of its tables, because the state has the same rows.
//! The copy is therefore made by the first commit that the watcher has not read, once for all
//! watchers of its topic.

use std::sync::{Arc, OnceLock, Weak};

use rustc_hash::FxHashMap;

use super::log::{Parts, TopicId};
use super::route::{KeptRows, Selection};
use crate::store::Snapshot;

/// The first commit that a watcher has not read.
pub(super) struct Onset {
    /// What that commit changed in the selection.
    changes: Parts,
    /// The selection's tables just after that commit.
    tables: Vec<KeptRows>,
}

/// An empty cell for a watcher that is up to date. The next commit that touches the watcher's topic
/// fills it.
pub(super) type NextOnset = Arc<OnceLock<Onset>>;

impl Onset {
    pub(super) fn new(selection: &Selection, changes: Parts, after: &Snapshot) -> Self {
        let tables = selection
            .iter()
            .map(|selector| selector.keep(after))
            .collect();
        Self { changes, tables }
    }

    /// Returns the net changes from just before this commit to `snapshot`, as if one commit had
    /// made them.
    pub(super) fn net_until(&self, selection: &Selection, snapshot: &Snapshot) -> Parts {
        let mut parts = Parts::new();
        for (selector, kept) in selection.iter().zip(&self.tables) {
            selector.net((&self.changes, kept), snapshot, &mut parts);
        }
        parts
    }
}

/// The topics whose next touch some watcher wants recorded.
#[derive(Default)]
pub(super) struct Onsets(FxHashMap<TopicId, Weak<OnceLock<Onset>>>);

impl Onsets {
    pub(super) fn expect(&mut self, topic: TopicId) -> NextOnset {
        let shared = self.0.entry(topic).or_default();
        let next = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&next);
        next
    }

    #[inline]
    pub(super) fn take(&mut self, topic: TopicId) -> Option<NextOnset> {
        (!self.0.is_empty()).then(|| self.0.remove(&topic)?.upgrade())?
    }
}
