//! The segments that the log is made of, and the runs of them that events hold.

use std::slice;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::store::Commit;

/// Consecutive commits. The writer adds to one while readers share it, and neither takes a lock.
#[derive(Clone)]
pub(super) struct Segment {
    /// The version of its first commit.
    pub(super) first: u64,
    /// Whether it is one commit, too large to be kept around for the sake of speed.
    pub(super) oversized: bool,
    slots: Arc<[OnceLock<Commit>]>,
}

impl Segment {
    pub(super) fn new(first: u64, commits: usize, oversized: bool) -> Self {
        Self {
            first,
            oversized,
            slots: (0..commits).map(|_| OnceLock::new()).collect(),
        }
    }

    pub(super) fn set(&self, version: u64, commit: Commit) {
        if let Some(slot) = self.slots_from(version).first() {
            slot.get_or_init(|| commit);
        }
    }

    pub(super) fn commits(&self) -> impl Iterator<Item = &Commit> {
        self.slots.iter().map_while(OnceLock::get)
    }

    #[inline]
    fn slots_from(&self, version: u64) -> &[OnceLock<Commit>] {
        let at = version.saturating_sub(self.first) as usize;
        self.slots.get(at..).unwrap_or_default()
    }
}

/// The commits with the versions `first` to `last`, and the segments that they lie in.
#[derive(Clone, Default)]
pub(super) struct Window {
    segments: SmallVec<[Segment; 1]>,
    pub(super) first: u64,
    pub(super) last: u64,
}

impl Window {
    pub(super) fn new<'a>(
        segments: impl Iterator<Item = &'a Segment>,
        first: u64,
        last: u64,
    ) -> Self {
        let segments = segments.cloned().collect();
        Self {
            segments,
            first,
            last,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> u64 {
        (self.last + 1).saturating_sub(self.first)
    }

    pub(super) fn is_small(&self) -> bool {
        self.segments.len() <= 2 && !self.segments.iter().any(|segment| segment.oversized)
    }

    #[inline]
    pub(super) fn commits(&self) -> Commits<'_> {
        self.newest(self.len())
    }

    /// The last `count` of its commits.
    #[inline]
    pub(super) fn newest(&self, count: u64) -> Commits<'_> {
        let first = (self.last + 1).saturating_sub(count);
        let later = self
            .segments
            .partition_point(|segment| segment.first <= first);
        let mut segments = (self.segments.get(later.saturating_sub(1)..))
            .unwrap_or_default()
            .iter();
        let slots = segments.next().map(|segment| segment.slots_from(first));
        Commits {
            remaining: count,
            slots: slots.unwrap_or_default().iter(),
            segments,
        }
    }
}

pub(super) struct Commits<'a> {
    remaining: u64,
    slots: slice::Iter<'a, OnceLock<Commit>>,
    segments: slice::Iter<'a, Segment>,
}

impl<'a> Iterator for Commits<'a> {
    type Item = &'a Commit;

    #[inline]
    fn next(&mut self) -> Option<&'a Commit> {
        self.remaining = self.remaining.checked_sub(1)?;
        loop {
            // A segment can be closed before its slots are all used.
            match self.slots.next().and_then(OnceLock::get) {
                Some(commit) => return Some(commit),
                None => self.slots = self.segments.next()?.slots.iter(),
            }
        }
    }
}
