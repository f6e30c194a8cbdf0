//! The wakers that wait for a topic's next touch.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

use slab::Slab;

use crate::sync::Mutex;

/// Each thread uses one shard, so that a runtime's workers do not fight over one lock when a
/// commit has woken all their tasks.
pub(super) struct Waiters(Box<[Shard]>);

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Round>);

/// Those who have come since the last release.
#[derive(Default)]
struct Round {
    number: u64,
    wakers: Slab<Waker>,
}

/// A waker's place among the waiting. It is void once its round is released.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    round: u64,
    slot: usize,
    shard: u8,
}

impl Waiters {
    pub(super) fn new(shards: u8) -> Self {
        Self((0..shards).map(|_| Shard::default()).collect())
    }

    /// Adds `waker` in place of the one that `ticket` stands for, if there is still cause to wait.
    /// Whoever ends that cause and then calls [`release`](Self::release) is sure to find it.
    pub(super) fn join(
        &self,
        waker: &Waker,
        ticket: &mut Option<Ticket>,
        must_wait: impl FnOnce() -> bool,
    ) {
        let shard = thread_number() % self.0.len().max(1);
        if ticket.is_some_and(|ticket| usize::from(ticket.shard) != shard) {
            self.leave(ticket);
        }
        let Some(Shard(round)) = self.0.get(shard) else {
            return;
        };
        // Cloning and dropping a waker run a host's code, so both happen outside the lock.
        let waker = waker.clone();
        let mut round = round.lock();
        let replaced = ticket.take().and_then(|ticket| round.withdraw(ticket));
        if must_wait() {
            *ticket = Some(Ticket {
                round: round.number,
                slot: round.wakers.insert(waker),
                shard: shard as u8,
            });
        }
        drop(round);
        drop(replaced);
    }

    pub(super) fn leave(&self, ticket: &mut Option<Ticket>) -> Option<Waker> {
        let ticket = ticket.take()?;
        let Shard(round) = self.0.get(usize::from(ticket.shard))?;
        round.lock().withdraw(ticket)
    }

    /// Moves every waker to `woken`: wake-ups are one-shot.
    pub(super) fn release(&self, woken: &mut Woken) {
        for Shard(round) in &self.0 {
            let mut round = round.lock();
            if !round.wakers.is_empty() {
                round.number += 1;
                let fresh = Slab::with_capacity(round.wakers.len());
                woken.0.push(mem::replace(&mut round.wakers, fresh));
            }
        }
    }
}

impl Round {
    fn withdraw(&mut self, ticket: Ticket) -> Option<Waker> {
        (ticket.round == self.number).then(|| self.wakers.try_remove(ticket.slot))?
    }
}

fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static NUMBER: usize = NEXT.fetch_add(1, Ordering::Relaxed);
    }
    NUMBER.with(|number| *number)
}

/// Released wakers, to be woken once no lock is held.
#[derive(Default)]
pub(super) struct Woken(Vec<Slab<Waker>>);

impl Woken {
    pub(super) fn wake(self) {
        self.0
            .into_iter()
            .flatten()
            .for_each(|(_, waker)| wake(waker));
    }
}

/// One waker's panic must neither leave the rest asleep nor make a commit look failed.
pub(super) fn wake(waker: Waker) {
    let _reported_by_the_panic_hook = panic::catch_unwind(AssertUnwindSafe(|| waker.wake()));
}
