//! The line of writers who wait for room in the outbox.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;
use std::time::Duration;

use crate::sync::Grace;

/// How long an empty outbox reserves room for invited writers. The period doubles each time that no
/// invited writer comes.
const FIRST_GRACE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Line {
    /// The waiting writers, by number, which is their order of arrival.
    waiting: BTreeMap<u64, Waker>,
    /// The writers that have been woken and have not returned yet. Room is reserved for them.
    invited: BTreeSet<u64>,
    numbers: u64,
    /// Whether the last writer that was admitted skipped the line.
    was_skipped: bool,
    /// Runs while the outbox is empty and no invited writer has returned.
    grace: Option<Grace>,
    /// How many grace periods in a row have run out.
    lapses: u32,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.invited.is_empty()
    }

    /// Whether some writers are waiting behind invited writers.
    pub(super) fn waits_for_invited(&self) -> bool {
        !self.waiting.is_empty() && !self.invited.is_empty()
    }

    /// Lets a writer that cannot wait skip the line, unless the last admitted writer skipped it
    /// too.
    pub(super) fn try_skip(&mut self) -> bool {
        !mem::replace(&mut self.was_skipped, true)
    }

    /// Notes that a writer was admitted in its proper turn.
    pub(super) fn served(&mut self) {
        self.was_skipped = false;
    }

    /// Whether an uninvited writer may take one of `free` places. `number` is `None` for a writer
    /// that has not joined the line.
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

    /// Removes a writer from the line. Returns whether it was invited, and its stored waker if it
    /// had one.
    pub(super) fn leave(&mut self, number: u64) -> (bool, Option<Waker>) {
        let was_invited = self.invited.remove(&number);
        if was_invited {
            (self.grace, self.lapses) = (None, 0);
        }
        (was_invited, self.waiting.remove(&number))
    }

    /// Invites the first waiting writers, until `free` are invited, and returns their wakers.
    pub(super) fn invite(&mut self, free: usize) -> impl Iterator<Item = Waker> {
        std::iter::from_fn(move || {
            let (number, waker) =
                (self.invited.len() < free).then(|| self.waiting.pop_first())??;
            self.invited.insert(number);
            Some(waker)
        })
    }

    /// Call this while the outbox is empty. Once the grace period is over, it withdraws all
    /// invitations and returns the waker of every waiting writer, because the next in line may be
    /// absent too. Writers keep their numbers.
    pub(super) fn expire_invitations(&mut self) -> impl Iterator<Item = Waker> + use<> {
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
