//! The wakers that wait for a topic's next touch.
//!
//! A waker keeps its seat from one wait to the next. Starting to wait sets a bit, and a touch
//! clears a whole bench of bits at once, so neither clones a waker or takes a lock for each one.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::{iter, mem};

use slab::Slab;
use smallvec::SmallVec;

use crate::sync::Mutex;
use crate::sync::atomic::{AtomicU64, Ordering};

/// How many seats a bench has. The bit after theirs says that it is among the `listed`.
const SEATS: usize = 63;
const LISTED: u64 = 1 << SEATS;

#[derive(Default)]
pub(super) struct Waiters(Mutex<Benches>);

#[derive(Default)]
struct Benches {
    /// Those on which someone has begun to wait since the last release.
    listed: SmallVec<[Arc<Bench>; 1]>,
    /// Those with a free seat. An empty one is freed.
    roomy: SmallVec<[Weak<Bench>; 1]>,
}

#[derive(Default)]
struct Bench {
    waiting: AtomicU64,
    /// Copied on write, so that they are woken with no lock held. Cloning or dropping a waker runs
    /// a host's code as well, hence the inner `Arc`.
    wakers: Mutex<Arc<Slab<Arc<Waker>>>>,
}

/// One waker's place. It must be given up with [`Waiters::vacate`].
pub(super) struct Seat {
    bench: Arc<Bench>,
    number: usize,
    waker: Waker,
}

impl Waiters {
    pub(super) fn seat(&self, waker: &Waker) -> Seat {
        let (waker, seated) = (waker.clone(), Arc::new(waker.clone()));
        let mut benches = self.0.lock();
        let bench = iter::from_fn(|| benches.roomy.pop()).find_map(|bench| bench.upgrade());
        let bench = bench.unwrap_or_default();
        let (number, taken) = bench.edit(|seats| (seats.insert(seated), seats.len()));
        if taken < SEATS {
            benches.roomy.push(Arc::downgrade(&bench));
        }
        Seat {
            bench,
            number,
            waker,
        }
    }

    /// Its bit may stay set: an empty seat wakes nobody, and its next taker sets the bit anyway.
    pub(super) fn vacate(&self, seat: Seat) {
        let (taken, _waker) =
            (seat.bench).edit(|seats| (seats.len(), seats.try_remove(seat.number)));
        if taken == SEATS {
            self.0.lock().roomy.push(Arc::downgrade(&seat.bench));
        }
    }

    /// Has the seat's waker woken once. A [`release`](Self::release) either finds it, or came so
    /// early that the caller sees all that was done before that release.
    #[inline]
    pub(super) fn wait(&self, seat: &Seat) {
        if (seat.bench.waiting).fetch_or(1 << seat.number, Ordering::AcqRel) & LISTED == 0 {
            self.list(&seat.bench);
        }
    }

    #[cold]
    fn list(&self, bench: &Arc<Bench>) {
        let mut benches = self.0.lock();
        if bench.waiting.fetch_or(LISTED, Ordering::AcqRel) & LISTED == 0 {
            benches.listed.push(Arc::clone(bench));
        }
    }

    /// Ends every wait, and leaves the waking to `woken`.
    pub(super) fn release(&self, woken: &mut Woken) {
        for bench in self.0.lock().listed.drain(..) {
            let waiting = bench.waiting.swap(0, Ordering::AcqRel);
            woken.0.push((bench, waiting & !LISTED));
        }
    }
}

impl Bench {
    fn edit<T>(&self, edit: impl FnOnce(&mut Slab<Arc<Waker>>) -> T) -> T {
        edit(Arc::make_mut(&mut self.wakers.lock()))
    }
}

impl Seat {
    #[inline]
    pub(super) fn waker(&self) -> &Waker {
        &self.waker
    }

    pub(super) fn set_waker(&mut self, waker: &Waker) {
        let seated = Arc::new(waker.clone());
        let replace = |seats: &mut Slab<_>| Some(mem::replace(seats.get_mut(self.number)?, seated));
        let _replaced = self.bench.edit(replace);
        self.waker.clone_from(waker);
    }

    pub(super) fn stop_waiting(&self) {
        (self.bench.waiting).fetch_and(!(1 << self.number), Ordering::AcqRel);
    }
}

/// Released seats, to be woken once no lock is held.
#[derive(Default)]
pub(super) struct Woken(Vec<(Arc<Bench>, u64)>);

impl Woken {
    pub(super) fn wake(self) {
        for (bench, mut waiting) in self.0 {
            let wakers = Arc::clone(&bench.wakers.lock());
            while waiting != 0 {
                if let Some(waker) = wakers.get(waiting.trailing_zeros() as usize) {
                    wake(waker);
                }
                waiting &= waiting - 1;
            }
        }
    }
}

/// One waker's panic must neither leave the rest asleep nor make a commit look failed.
pub(super) fn wake(waker: &Waker) {
    let _reported_by_the_panic_hook = panic::catch_unwind(AssertUnwindSafe(|| waker.wake_by_ref()));
}
