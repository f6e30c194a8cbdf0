//! The line of writers who wait for room in the outbox.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;
use std::time::Duration;

use crate::sync::Grace;

/// How long an empty outbox keeps room for writers who have been woken. It doubles each time that none comes.
const FIRST_GRACE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Line {
    /// By number, which is the order of arrival.
    waiting: BTreeMap<u64, Waker>,
    /// Those who have been woken, and have not come back yet. Room is kept for them.
    invited: BTreeSet<u64>,
    numbers: u64,
    /// Whether the last to be let in went ahead of the line.
    was_passed: bool,
    /// It runs while the outbox is empty and none of those who are invited comes.
    grace: Option<Grace>,
    /// How many graces in a row have run out.
    lapses: u32,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.invited.is_empty()
    }

    /// Whether some writers wait only for others who have been woken.
    pub(super) fn waits_for_invited(&self) -> bool {
        !self.waiting.is_empty() && !self.invited.is_empty()
    }

    /// Lets one who cannot wait go first, unless the last to be let in did so too.
    pub(super) fn let_pass(&mut self) -> bool {
        !mem::replace(&mut self.was_passed, true)
    }

    /// Notes that a writer was let in whose turn it was.
    pub(super) fn served(&mut self) {
        self.was_passed = false;
    }

    /// Whether a writer who was not invited may have one of `free` places. A newcomer has no number.
    pub(super) fn leaves_room(&self, number: Option<u64>, free: usize) -> bool {
        let first = self.waiting.first_key_value();
        let is_first = first.is_none_or(|(first, _)| number.is_some_and(|own| own < *first));
        is_first && self.invited.len() < free
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub(super) fn join(&mut self, number: u64, waker: Waker) {
        self.waiting.insert(number, waker);
    }

    /// It tells whether the writer was invited, and gives any waker that it had left.
    pub(super) fn leave(&mut self, number: u64) -> (bool, Option<Waker>) {
        let was_invited = self.invited.remove(&number);
        if was_invited {
            (self.grace, self.lapses) = (None, 0);
        }
        (was_invited, self.waiting.remove(&number))
    }

    /// Takes out of the line as many as fit into `free` places.
    pub(super) fn invite(&mut self, free: usize) -> impl Iterator<Item = Waker> {
        std::iter::from_fn(move || {
            let (number, waker) =
                (self.invited.len() < free).then(|| self.waiting.pop_first())??;
            self.invited.insert(number);
            Some(waker)
        })
    }

    /// Notes that the outbox is empty. Once those who are invited have had their grace, no room is kept for
    /// them. It then gives everybody to be woken, since the next in line may be as absent. All keep their numbers.
    pub(super) fn give_up_on_absent(&mut self) -> impl Iterator<Item = Waker> + use<> {
        let grace = || Grace::new(FIRST_GRACE * (1 << self.lapses.min(8)));
        let is_over = !self.invited.is_empty() && self.grace.get_or_insert_with(grace).is_over();
        if is_over {
            self.invited.clear();
            (self.grace, self.lapses) = (None, self.lapses.saturating_add(1));
        }
        let woken = is_over.then(|| mem::take(&mut self.waiting));
        woken.unwrap_or_default().into_values()
    }
}
