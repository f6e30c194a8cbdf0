//! The shared log of recent commits.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::{mem, slice};

use smallvec::SmallVec;

use crate::store::{Commit, Position};

/// The newest commits, holding at most `capacity` row changes unless the newest alone has more.
pub(super) struct Log {
    window: Arc<Window>,
    capacity: usize,
    /// Row changes in each segment, and in all.
    weights: VecDeque<usize>,
    held: usize,
    /// An evicted segment, and the next of its commits to free.
    retiring: Option<(Slots, usize)>,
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
    slots: Slots,
}

type Slots = Arc<[OnceLock<Commit>]>;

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

/// What an append pushed out. Dropping rows runs a host's code, so it waits until after the locks.
#[derive(Default)]
pub(super) struct Garbage {
    commits: SmallVec<[Commit; 1]>,
    window: Option<Arc<Window>>,
    slots: Option<Slots>,
}

impl Garbage {
    pub(super) fn is_empty(&self) -> bool {
        self.commits.is_empty() && self.window.is_none() && self.slots.is_none()
    }
}

impl Log {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            window: Arc::default(),
            capacity,
            weights: VecDeque::new(),
            held: 0,
            retiring: None,
            version: 0,
            position: Position::default(),
            restored_at: 0,
        }
    }

    pub(super) fn append(&mut self, commit: Commit) -> (Landing, Garbage) {
        // An empty commit still takes a slot.
        let weight = commit.len().max(1);
        let mut garbage = Garbage::default();
        self.retire(weight, &mut garbage);
        self.version += 1;
        self.position = commit.position;
        self.make_room(weight, &mut garbage);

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

    /// Leaves a slot for the newest version, and evicts old segments until its commit fits.
    fn make_room(&mut self, weight: usize, garbage: &mut Garbage) {
        let limit = (self.capacity / 16).clamp(1, 4096);
        self.held += weight;
        let open = self.weights.back_mut().filter(|held| **held + weight <= limit);
        let fits = open.map(|held| *held += weight).is_some();
        if fits && self.held <= self.capacity {
            return;
        }
        let mut segments = self.window.segments.clone();
        if !fits {
            let slots = limit.saturating_sub(weight) + 1;
            self.weights.push_back(weight);
            segments.push(Segment {
                first_version: self.version,
                slots: (0..slots).map(|_| OnceLock::new()).collect(),
            });
        }
        let unretired = self.retiring.is_none();
        while self.held > self.capacity && segments.len() > 1 {
            let (evicted, weight) = (segments.remove(0), self.weights.pop_front().unwrap_or(0));
            self.held -= weight;
            if unretired && weight <= limit {
                self.retiring = Some((evicted.slots, 0));
            }
        }
        garbage.window = Some(mem::replace(&mut self.window, Arc::new(Window { segments })));
    }

    /// Frees an evicted segment at the pace at which commits arrive. Their allocations then reuse
    /// memory that was just freed, and no one commit pays for hundreds.
    fn retire(&mut self, count: usize, garbage: &mut Garbage) {
        let Some((slots, next)) = &mut self.retiring else {
            return;
        };
        // An event may still be reading it, and then frees it.
        let rest = Arc::get_mut(slots).and_then(|slots| slots.get_mut(*next..));
        let rest = rest.unwrap_or_default();
        (garbage.commits).extend(rest.iter_mut().take(count).map_while(OnceLock::take));
        *next += count;
        if rest.get(count).is_none_or(|slot| slot.get().is_none()) {
            garbage.slots = self.retiring.take().map(|(slots, _)| slots);
        }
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
        let old = mem::replace(self, fresh);
        let garbage = Garbage {
            commits: SmallVec::new(),
            window: Some(old.window),
            slots: old.retiring.map(|(slots, _)| slots),
        };
        (landing, garbage)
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
    /// Whether it holds every commit from `first` to `last`.
    #[inline]
    pub(super) fn covers(&self, first: u64, last: u64) -> bool {
        self.oldest().is_some_and(|oldest| oldest <= first) && self.get(last).is_some()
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
