//! The shared log of recent commits.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::{mem, slice};

use crate::store::{Commit, Position, Space};

/// The most row changes that share a segment, and so leave the log together.
pub(super) const SEGMENT_SIZE: usize = 512;

/// The newest commits, holding at most `capacity` row changes unless the newest alone has more.
pub(super) struct Log {
    window: Arc<Window>,
    capacity: usize,
    /// Row changes in each segment, and in all.
    weights: VecDeque<usize>,
    held: usize,
    /// The version and position that the log has reached.
    version: u64,
    position: Position,
    /// The version of the latest restore, or zero.
    restored_at: u64,
}

/// The segments that made up the log at some time. Commits are appended to the last one in
/// place; a new window is made only when a segment comes or goes.
///
/// An event holds a window, and a watcher only a weak reference to one. So a stalled watcher
/// keeps nothing alive, and reading takes no lock.
#[derive(Default)]
pub(super) struct Window {
    segments: Vec<Segment>,
}

#[derive(Clone)]
struct Segment {
    first_version: u64,
    slots: Arc<[OnceLock<Commit>]>,
}

impl Segment {
    #[inline]
    fn slots_from(&self, version: u64) -> Option<&[OnceLock<Commit>]> {
        let at = usize::try_from(version.checked_sub(self.first_version)?).ok()?;
        self.slots.get(at..)
    }
}

/// Where a publication landed.
#[derive(Clone, Copy)]
pub(super) struct Landing {
    pub(super) version: u64,
    /// The first version of its segment, which all leaves the log together.
    pub(super) segment: u64,
    /// The first version that the log still holds.
    pub(super) oldest: u64,
}

/// What a publication pushed out. Dropping rows runs a host's code, so it waits until after the
/// locks.
pub(super) type Garbage = Option<Arc<Window>>;

impl Log {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            window: Arc::default(),
            capacity,
            weights: VecDeque::new(),
            held: 0,
            version: 0,
            position: Position::default(),
            restored_at: 0,
        }
    }

    pub(super) fn append(&mut self, commit: Commit) -> (Landing, Garbage) {
        self.version += 1;
        self.position = commit.position;
        // An empty commit still takes a slot.
        let garbage = self.make_room(commit.len().max(1));

        let last = self.window.segments.last();
        if let Some(slot) = last.and_then(|last| last.slots_from(self.version)?.first()) {
            slot.get_or_init(|| commit);
        }
        let landing = Landing {
            version: self.version,
            segment: last.map_or(self.version, |last| last.first_version),
            oldest: self.window.oldest().unwrap_or(self.version),
        };
        (landing, garbage)
    }

    /// Where the next commit will go, if it changes so many rows.
    pub(super) fn space_for(&self, changes: usize) -> Space {
        let open = self.window.segments.last().zip(self.room_for(changes));
        let (group, room) = open.map_or((self.version + 1, self.segment_size()), |(last, room)| {
            (last.first_version, room)
        });
        Space { group, room }
    }

    /// The room left in the last segment, if that is enough.
    fn room_for(&self, changes: usize) -> Option<usize> {
        let room = self.segment_size().checked_sub(*self.weights.back()?)?;
        (changes <= room).then_some(room)
    }

    fn segment_size(&self) -> usize {
        (self.capacity / 16).clamp(1, SEGMENT_SIZE)
    }

    /// Leaves a slot for the newest version, and evicts old segments until its commit fits.
    fn make_room(&mut self, weight: usize) -> Garbage {
        self.held += weight;
        let open = self.room_for(weight).and(self.weights.back_mut());
        let fits = open.map(|held| *held += weight).is_some();
        if fits && self.held <= self.capacity {
            return None;
        }
        let mut segments = self.window.segments.clone();
        if !fits {
            let slots = self.segment_size().saturating_sub(weight) + 1;
            self.weights.push_back(weight);
            segments.push(Segment {
                first_version: self.version,
                slots: (0..slots).map(|_| OnceLock::new()).collect(),
            });
        }
        while self.held > self.capacity && segments.len() > 1 {
            segments.remove(0);
            self.held -= self.weights.pop_front().unwrap_or(0);
        }
        Some(mem::replace(&mut self.window, Arc::new(Window { segments })))
    }

    /// Starts again after a restore.
    pub(super) fn reset(&mut self, position: Position) -> (Landing, Garbage) {
        let version = self.version + 1;
        let fresh = Self {
            version,
            position,
            restored_at: version,
            ..Self::new(self.capacity)
        };
        let landing = Landing {
            version,
            segment: version,
            oldest: version + 1,
        };
        (landing, Some(mem::replace(self, fresh).window))
    }

    pub(super) fn window(&self) -> Arc<Window> {
        Arc::clone(&self.window)
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn restored_at(&self) -> u64 {
        self.restored_at
    }

    /// The version at which the state stood at `position`, if the log holds all that followed.
    pub(super) fn version_at(&self, position: Position) -> Option<u64> {
        let behind = (self.position.revision().get()).checked_sub(position.revision().get())?;
        let version = self.version.checked_sub(behind)?;
        let found = match behind {
            0 => self.position,
            _ => self.window.get(version + 1)?.parent,
        };
        (found == position).then_some(version)
    }

    /// How many commits, and how many row changes, it holds.
    pub(super) fn size(&self) -> (usize, usize) {
        let commits = self
            .window
            .oldest()
            .map_or(0, |oldest| self.version - oldest + 1);
        (commits as usize, self.held)
    }
}

impl Window {
    pub(super) fn reaches_back_to(&self, version: u64) -> bool {
        self.oldest().is_some_and(|oldest| oldest <= version)
    }

    #[inline]
    pub(super) fn get(&self, version: u64) -> Option<&Commit> {
        self.commits(version, version).next()
    }

    #[inline]
    pub(super) fn commits(&self, first: u64, last: u64) -> Commits<'_> {
        let segments = match self.segments.last() {
            // Most readers are close behind the writer.
            Some(newest) if newest.first_version <= first => slice::from_ref(newest),
            _ => {
                let later = self.segments.partition_point(|s| s.first_version <= first);
                (self.segments.get(later.saturating_sub(1)..)).unwrap_or_default()
            }
        };
        let mut segments = segments.iter();
        let slots = segments
            .next()
            .and_then(|segment| segment.slots_from(first));
        Commits {
            remaining: slots.map_or(0, |_| (last + 1).saturating_sub(first)),
            slots: slots.unwrap_or_default().iter(),
            segments,
        }
    }

    #[inline]
    fn oldest(&self) -> Option<u64> {
        self.segments.first().map(|segment| segment.first_version)
    }
}

#[derive(Default)]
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
