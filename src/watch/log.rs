//! The shared log of recent commits.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::segment::{Entry, Segment};
use crate::store::{Position, Space};

/// The most row changes that share a segment, and so leave the log together.
const SEGMENT_SIZE: usize = 512;

/// The newest commits, holding at most `capacity` row changes unless the newest alone has more.
/// Only events hold parts of it, so a stalled watcher keeps nothing alive.
pub(super) struct Log {
    /// Each segment with the number of its row changes.
    segments: VecDeque<(Segment, usize)>,
    capacity: usize,
    held: usize,
    /// The version and position that the log has reached.
    version: u64,
    position: Position,
    /// The version of the latest restore, or zero.
    restored_at: u64,
}

impl Log {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            segments: VecDeque::new(),
            capacity,
            held: 0,
            version: 0,
            position: Position::default(),
            restored_at: 0,
        }
    }

    /// Where the next commit will go, if it changes so many rows.
    pub(super) fn space_for(&self, changes: usize) -> Space {
        let size = (self.capacity / 16).clamp(1, SEGMENT_SIZE);
        let (group, room) = match self.segments.back() {
            Some((last, held)) if held + weight(changes) <= size => (last.first, size - held),
            _ => (self.next_version(), size),
        };
        Space { group, room }
    }

    /// Also returns the segments that it pushed out. Dropping rows runs a host's code, so that
    /// must wait until after the locks.
    pub(super) fn append(&mut self, entry: Entry) -> Vec<Segment> {
        let weight = weight(entry.commit.len());
        let space = self.space_for(weight);
        self.version += 1;
        self.position = entry.commit.position;
        if space.group == self.version {
            let commits = space.room.saturating_sub(weight) + 1;
            let segment = Segment::new(self.version, commits, weight > SEGMENT_SIZE);
            self.segments.push_back((segment, 0));
        }
        if let Some((last, held)) = self.segments.back_mut() {
            last.set(self.version, entry);
            *held += weight;
            self.held += weight;
        }
        let mut evicted = Vec::new();
        while self.held > self.capacity
            && self.segments.len() > 1
            && let Some((segment, held)) = self.segments.pop_front()
        {
            self.held -= held;
            evicted.push(segment);
        }
        evicted
    }

    /// Starts again after a restore, and returns what it was.
    pub(super) fn reset(&mut self, position: Position) -> Self {
        let version = self.next_version();
        let fresh = Self {
            version,
            position,
            restored_at: version,
            ..Self::new(self.capacity)
        };
        mem::replace(self, fresh)
    }

    pub(super) fn next_version(&self) -> u64 {
        self.version + 1
    }

    /// The segment of a version that the log has reached, unless it has left.
    pub(super) fn segment_of(&self, version: u64) -> Option<&Segment> {
        let later = match self.segments.back() {
            // Most readers are close behind the writer.
            Some((newest, _)) if newest.first <= version => return Some(newest),
            _ => (self.segments).partition_point(|(segment, _)| segment.first <= version),
        };
        Some(&self.segments.get(later.checked_sub(1)?)?.0)
    }

    /// The versions that followed `position`, if the log holds them and there are any.
    pub(super) fn versions_after(&self, position: Position) -> Option<Range<u64>> {
        let behind = (self.position.revision().get()).checked_sub(position.revision().get())?;
        let first = self.version.checked_sub(behind)? + 1;
        let parent = self.segment_of(first)?.entry(first)?.commit.parent;
        (parent == position).then_some(first..self.next_version())
    }

    /// The version that the log has reached, if it stands at `position`.
    pub(super) fn version_if_at(&self, position: Position) -> Option<u64> {
        (self.position == position).then_some(self.version)
    }

    pub(super) fn restored_at(&self) -> u64 {
        self.restored_at
    }

    /// How many commits, and how many row changes, it holds.
    pub(super) fn size(&self) -> (usize, usize) {
        ((self.next_version() - self.oldest()) as usize, self.held)
    }

    fn oldest(&self) -> u64 {
        (self.segments.front()).map_or(self.next_version(), |(segment, _)| segment.first)
    }
}

/// An empty commit still takes a slot.
fn weight(changes: usize) -> usize {
    changes.max(1)
}
