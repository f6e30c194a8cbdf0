//! The wakers that wait for a topic's next touch.
//!
//! A waker keeps its seat from one wait to the next. Starting to wait sets a bit, and a touch
//! clears a whole bench of bits at once, so neither clones a waker or takes a lock for each one.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::{iter, mem, ptr};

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
    all: SmallVec<[Weak<Bench>; 1]>,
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
    pub(super) place: Place,
    /// Not a clone of it: a watcher often lives in the task that its waker keeps alive.
    waker: WakerId,
}

#[derive(Clone)]
pub(super) struct Place {
    bench: Arc<Bench>,
    number: usize,
}

/// What [`Waker::will_wake`] compares. It is good for as long as that waker is seated.
#[derive(PartialEq, Eq)]
struct WakerId(usize, usize);

impl WakerId {
    #[inline]
    fn of(waker: &Waker) -> Self {
        Self(waker.data().addr(), ptr::from_ref(waker.vtable()).addr())
    }
}

impl Waiters {
    pub(super) fn seat(&self, waker: &Waker) -> Seat {
        let seated = Arc::new(waker.clone());
        let waker = WakerId::of(&seated);
        let mut benches = self.0.lock();
        let bench = iter::from_fn(|| benches.roomy.pop()).find_map(|bench| bench.upgrade());
        let bench = bench.unwrap_or_else(|| benches.add());
        let (number, taken) = bench.edit(|seats| (seats.insert(seated), seats.len()));
        if taken < SEATS {
            benches.roomy.push(Arc::downgrade(&bench));
        }
        let place = Place { bench, number };
        Seat { place, waker }
    }

    /// Its bit may stay set: an empty seat wakes nobody, and its next taker sets the bit anyway.
    pub(super) fn vacate(&self, seat: Seat) {
        let Place { bench, number } = seat.place;
        let (taken, _waker) = bench.edit(|seats| (seats.len(), seats.try_remove(number)));
        if taken == SEATS {
            self.0.lock().roomy.push(Arc::downgrade(&bench));
        }
    }

    /// Has the seat's waker woken once. A [`release`](Self::release) either finds it, or came so
    /// early that the caller sees all that was done before that release.
    #[inline]
    pub(super) fn wait(&self, Seat { place, .. }: &Seat) {
        if (place.bench.waiting).fetch_or(1 << place.number, Ordering::AcqRel) & LISTED == 0 {
            self.list(&place.bench);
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
            woken.waiting.push((bench, waiting & !LISTED));
        }
    }

    /// Releases for the last time, and has `woken` drop every waker afterwards.
    pub(super) fn close(&self, woken: &mut Woken) {
        self.release(woken);
        (woken.closed).extend(self.0.lock().all.iter().filter_map(Weak::upgrade));
    }
}

impl Benches {
    fn add(&mut self) -> Arc<Bench> {
        if self.all.len() == self.all.capacity() {
            self.all.retain(|bench| bench.strong_count() > 0);
            self.all.reserve(self.all.len());
        }
        let bench = Arc::default();
        self.all.push(Arc::downgrade(&bench));
        bench
    }
}

impl Bench {
    fn edit<T>(&self, edit: impl FnOnce(&mut Slab<Arc<Waker>>) -> T) -> T {
        edit(Arc::make_mut(&mut self.wakers.lock()))
    }

    fn wake(&self, mut seats: u64) {
        let wakers = Arc::clone(&self.wakers.lock());
        while seats != 0 {
            if let Some(waker) = wakers.get(seats.trailing_zeros() as usize) {
                contain_panic(|| waker.wake_by_ref());
            }
            seats &= seats - 1;
        }
        // If one of them has left meanwhile, this copy is its last owner.
        contain_panic(|| drop(wakers));
    }
}

impl Seat {
    #[inline]
    pub(super) fn holds(&self, waker: &Waker) -> bool {
        self.waker == WakerId::of(waker)
    }

    pub(super) fn set_waker(&mut self, waker: &Waker) {
        let mut outside = Arc::new(waker.clone());
        self.waker = WakerId::of(&outside);
        self.place.bench.edit(|seats| {
            if let Some(seated) = seats.get_mut(self.place.number) {
                mem::swap(seated, &mut outside);
            }
        });
    }

    pub(super) fn stop_waiting(&self) {
        (self.place.bench.waiting).fetch_and(!(1 << self.place.number), Ordering::AcqRel);
    }
}

impl Place {
    /// Wakes its waker, whether or not that is waiting.
    pub(super) fn wake(&self) {
        self.bench.wake(1 << self.number);
    }
}

/// Released seats, to be woken once no lock is held.
#[derive(Default)]
pub(super) struct Woken {
    waiting: Vec<(Arc<Bench>, u64)>,
    closed: Vec<Arc<Bench>>,
}

impl Woken {
    pub(super) fn wake(self) {
        for (bench, seats) in self.waiting {
            bench.wake(seats);
        }
        for bench in self.closed {
            let wakers = mem::take(&mut *bench.wakers.lock());
            contain_panic(|| drop(wakers));
        }
    }
}

/// One waker's panic must neither leave the rest asleep nor make a commit look failed.
fn contain_panic(host_code: impl FnOnce()) {
    let _reported_by_the_panic_hook = panic::catch_unwind(AssertUnwindSafe(host_code));
}
