//! The wakers that wait for a topic's next touch.
//!
//! A waker keeps its slot from one wait to the next. Starting to wait sets a bit, and a touch
//! clears a whole group of bits at once, so neither clones a waker or takes a lock for each one.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::{iter, mem, ptr};

use slab::Slab;
use smallvec::SmallVec;

use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::{Mutex, contain_panic};

/// The number of slots in a group. The remaining bit of the word says that the group is in
/// `listed`.
const SLOTS: usize = 63;
const LISTED: u64 = 1 << SLOTS;

#[derive(Default)]
pub(crate) struct Waiters(Mutex<Groups>);

#[derive(Default)]
struct Groups {
    /// The groups in which a wait has begun since the last release.
    listed: SmallVec<[Arc<Group>; 1]>,
    /// The groups with a free slot. The references are weak, so an empty group is freed.
    with_room: SmallVec<[Weak<Group>; 1]>,
    all: SmallVec<[Weak<Group>; 1]>,
}

#[derive(Default)]
struct Group {
    waiting: AtomicU64,
    /// Copied on write, so that the wakers can be woken with no lock held. The inner `Arc` avoids
    /// cloning or dropping a waker under the lock, which would run host code.
    wakers: Mutex<Arc<Slab<Arc<Waker>>>>,
}

/// One waker's slot in a group. It must be given up with [`Waiters::remove`].
pub(crate) struct WakerSlot {
    pub(crate) place: SlotRef,
    /// The waker's identity, and not a clone. A watcher often lives in the task that its waker
    /// keeps alive, so a clone would form a cycle.
    waker: WakerId,
}

#[derive(Clone)]
pub(crate) struct SlotRef {
    group: Arc<Group>,
    number: usize,
}

/// The pointers that [`Waker::will_wake`] compares. They are valid for as long as the waker is
/// stored.
#[derive(PartialEq, Eq)]
struct WakerId(usize, usize);

impl WakerId {
    #[inline]
    fn of(waker: &Waker) -> Self {
        Self(waker.data().addr(), ptr::from_ref(waker.vtable()).addr())
    }
}

impl Waiters {
    pub(crate) fn add(&self, waker: &Waker) -> WakerSlot {
        let stored = Arc::new(waker.clone());
        let waker = WakerId::of(&stored);
        let mut groups = self.0.lock();
        let group = iter::from_fn(|| groups.with_room.pop()).find_map(|group| group.upgrade());
        let group = group.unwrap_or_else(|| groups.add_group());
        let (number, taken) = group.edit(|slots| (slots.insert(stored), slots.len()));
        if taken < SLOTS {
            groups.with_room.push(Arc::downgrade(&group));
        }
        let place = SlotRef { group, number };
        WakerSlot { place, waker }
    }

    /// Frees a slot. Its waiting bit may stay set, which is harmless because waking skips empty
    /// slots.
    pub(crate) fn remove(&self, slot: WakerSlot) {
        let SlotRef { group, number } = slot.place;
        let (taken, _waker) = group.edit(|slots| (slots.len(), slots.try_remove(number)));
        if taken == SLOTS {
            self.0.lock().with_room.push(Arc::downgrade(&group));
        }
    }

    /// Marks the slot to be woken once. Either a concurrent [`release`](Self::release) sees the
    /// mark, or the caller sees everything that happened before that release.
    #[inline]
    pub(crate) fn wait(&self, WakerSlot { place, .. }: &WakerSlot) {
        if (place.group.waiting).fetch_or(1 << place.number, Ordering::AcqRel) & LISTED == 0 {
            self.list(&place.group);
        }
    }

    fn list(&self, group: &Arc<Group>) {
        let mut groups = self.0.lock();
        if group.waiting.fetch_or(LISTED, Ordering::AcqRel) & LISTED == 0 {
            groups.listed.push(Arc::clone(group));
        }
    }

    /// Ends every wait, and adds the slots to `woken` to be woken later.
    pub(crate) fn release(&self, woken: &mut Woken) {
        for group in self.0.lock().listed.drain(..) {
            let waiting = group.waiting.swap(0, Ordering::AcqRel);
            woken.waiting.push((group, waiting & !LISTED));
        }
    }

    /// Adds every group to `woken`, which wakes each waker one last time and then drops it.
    pub(crate) fn close(&self, woken: &mut Woken) {
        let mut groups = self.0.lock();
        for group in groups.listed.drain(..) {
            group.waiting.swap(0, Ordering::AcqRel);
        }
        (woken.closed).extend(groups.all.iter().filter_map(Weak::upgrade));
    }
}

impl Groups {
    fn add_group(&mut self) -> Arc<Group> {
        if self.all.len() == self.all.capacity() {
            self.all.retain(|group| group.strong_count() > 0);
            self.all.reserve(self.all.len());
        }
        let group = Arc::default();
        self.all.push(Arc::downgrade(&group));
        group
    }
}

impl Group {
    fn edit<T>(&self, edit: impl FnOnce(&mut Slab<Arc<Waker>>) -> T) -> T {
        edit(Arc::make_mut(&mut self.wakers.lock()))
    }

    fn wake(&self, mut slots: u64) {
        let wakers = Arc::clone(&self.wakers.lock());
        while slots != 0 {
            if let Some(waker) = wakers.get(slots.trailing_zeros() as usize) {
                contain_panic(|| waker.wake_by_ref());
            }
            slots &= slots - 1;
        }
        // If a waker was removed meanwhile, this copy is its last owner, and dropping it runs host
        // code.
        contain_panic(|| drop(wakers));
    }
}

impl WakerSlot {
    #[inline]
    pub(crate) fn holds(&self, waker: &Waker) -> bool {
        self.waker == WakerId::of(waker)
    }

    pub(crate) fn set_waker(&mut self, waker: &Waker) {
        let mut outside = Arc::new(waker.clone());
        self.waker = WakerId::of(&outside);
        self.place.group.edit(|slots| {
            if let Some(stored) = slots.get_mut(self.place.number) {
                mem::swap(stored, &mut outside);
            }
        });
    }

    pub(crate) fn stop_waiting(&self) {
        (self.place.group.waiting).fetch_and(!(1 << self.place.number), Ordering::AcqRel);
    }
}

impl SlotRef {
    /// Wakes the slot's waker, whether or not it is waiting.
    pub(crate) fn wake(&self) {
        self.group.wake(1 << self.number);
    }
}

/// Released slots, to be woken once no lock is held.
#[derive(Default)]
pub(crate) struct Woken {
    waiting: SmallVec<[(Arc<Group>, u64); 4]>,
    closed: Vec<Arc<Group>>,
}

impl Woken {
    pub(crate) fn wake(self) {
        for (group, slots) in self.waiting {
            group.wake(slots);
        }
        for group in self.closed {
            let wakers = mem::take(&mut *group.wakers.lock());
            // Wake every waker. Another thread may have released some of them, and will find their
            // slots empty.
            (wakers.iter()).for_each(|(_, waker)| contain_panic(|| waker.wake_by_ref()));
            contain_panic(|| drop(wakers));
        }
    }
}
