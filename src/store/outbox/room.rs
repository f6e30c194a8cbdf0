//! The line of writers who wait for room in the outbox.

use std::collections::BTreeMap;
use std::task::Waker;

#[derive(Default)]
pub(super) struct Line {
    /// By number, which is the order of arrival.
    waiting: BTreeMap<u64, Waker>,
    /// How many have been woken, and have not come back yet. Room is kept for them.
    invited: usize,
    numbers: u64,
    /// Whether the last to be let in went ahead of the line.
    was_passed: bool,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.invited == 0
    }

    /// Lets one who cannot wait go first, unless the last to be let in did so too.
    pub(super) fn let_pass(&mut self) -> bool {
        !std::mem::replace(&mut self.was_passed, true)
    }

    /// Notes that a writer was let in whose turn it was.
    pub(super) fn served(&mut self) {
        self.was_passed = false;
    }

    /// Whether a newcomer may have one of `free` places.
    pub(super) fn leaves_room(&self, free: usize) -> bool {
        self.waiting.is_empty() && self.invited < free
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub(super) fn join(&mut self, number: u64, waker: Waker) {
        self.waiting.insert(number, waker);
    }

    /// It gives the writer's waker, unless the writer was invited.
    pub(super) fn leave(&mut self, number: u64) -> Option<Waker> {
        let waker = self.waiting.remove(&number);
        self.invited -= usize::from(waker.is_none());
        waker
    }

    /// Takes out of the line as many as fit into `free` places.
    pub(super) fn invite(&mut self, free: usize) -> impl Iterator<Item = Waker> {
        std::iter::from_fn(move || {
            let (_, waker) = (self.invited < free).then(|| self.waiting.pop_first())??;
            self.invited += 1;
            Some(waker)
        })
    }
}
