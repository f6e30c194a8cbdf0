//! The pieces that the log is made of, and that events hold on to.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::topic::{Link, TopicId};
use crate::store::Commit;

/// Consecutive commits. The writer adds to one while readers share it, and neither takes a lock.
#[derive(Clone)]
pub(super) struct Segment {
    /// The version of its first commit.
    pub(super) first: u64,
    /// Whether it is one commit, too large to be kept around for the sake of speed.
    pub(super) oversized: bool,
    slots: Arc<[OnceLock<Entry>]>,
}

pub(super) struct Entry {
    pub(super) commit: Commit,
    /// One for each topic that it touched, in the order of their ids.
    pub(super) links: SmallVec<[Link; 1]>,
}

impl Entry {
    pub(super) fn link(&self, topic: TopicId) -> Option<Link> {
        let at = self.links.binary_search_by_key(&topic, |link| link.topic);
        self.links.get(at.ok()?).copied()
    }
}

impl Segment {
    pub(super) fn new(first: u64, commits: usize, oversized: bool) -> Self {
        Self {
            first,
            oversized,
            slots: (0..commits).map(|_| OnceLock::new()).collect(),
        }
    }

    pub(super) fn set(&self, version: u64, entry: Entry) {
        if let Some(slot) = self.slot(version) {
            slot.get_or_init(|| entry);
        }
    }

    #[inline]
    pub(super) fn entry(&self, version: u64) -> Option<&Entry> {
        self.slot(version)?.get()
    }

    pub(super) fn commits(&self) -> impl Iterator<Item = &Commit> {
        (self.slots.iter().map_while(OnceLock::get)).map(|entry| &entry.commit)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slots, &other.slots)
    }

    #[inline]
    fn slot(&self, version: u64) -> Option<&OnceLock<Entry>> {
        let at = usize::try_from(version.checked_sub(self.first)?);
        self.slots.get(at.ok()?)
    }
}
