//! A lock that is taken in turn, that knows its holder, and that a task can wait for.

use std::marker::PhantomData;
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;

use super::atomic::{AtomicBool, Ordering};
use super::{FairMutex, FairMutexGuard, Mutex, Occupancy, wake_all};

/// Threads get it in the order in which they asked. It is never handed to a task, which might not
/// be polled until some thread that waits behind it returns; tasks are woken to try again.
pub(crate) struct TurnLock<T> {
    value: FairMutex<T>,
    occupancy: Arc<Occupancy>,
    tasks: Tasks,
}

#[derive(Default)]
struct Tasks {
    any_waits: AtomicBool,
    /// With the number of times that they have been woken.
    wakers: Mutex<(Vec<Waker>, u64)>,
}

pub(crate) struct Turn<'a, T> {
    occupancy: &'a Occupancy,
    guard: FairMutexGuard<'a, T>,
    /// After the guard, so that tasks are woken once the lock is free.
    waking: Waking<'a>,
    /// parking_lot's guards become `Send` if any crate in a build turns that feature on.
    not_send: PhantomData<std::sync::MutexGuard<'a, ()>>,
}

struct Waking<'a>(&'a Tasks);

impl<T> TurnLock<T> {
    pub(crate) fn new(value: T, occupancy: Arc<Occupancy>) -> Self {
        Self {
            value: FairMutex::new(value),
            occupancy,
            tasks: Tasks::default(),
        }
    }

    pub(crate) fn lock(&self) -> Turn<'_, T> {
        let _waiting = self.occupancy.wait();
        self.taken(self.value.lock())
    }

    pub(crate) fn try_lock(&self) -> Option<Turn<'_, T>> {
        self.value.try_lock().map(|guard| self.taken(guard))
    }

    /// Takes the lock, or else has a task woken when it is next released. The error tells how often
    /// tasks have been woken so far.
    pub(crate) fn lock_or_wake(&self, waker: &Waker) -> Result<Turn<'_, T>, u64> {
        let mut waker = Some(waker.clone());
        let mut waiting = self.tasks.wakers.lock();
        let (wakers, releases) = &mut *waiting;
        let is_new = |waker: &mut Waker| !wakers.last().is_some_and(|last| last.will_wake(waker));
        let new = waker.take_if(is_new);
        wakers.extend(new);
        let releases = *releases;
        drop(waiting);
        // A release either finds this flag, or came so early that the lock is seen to be free.
        self.tasks.any_waits.swap(true, Ordering::AcqRel);
        self.try_lock().ok_or(releases)
    }

    fn taken<'a>(&'a self, guard: FairMutexGuard<'a, T>) -> Turn<'a, T> {
        self.occupancy.enter();
        Turn {
            occupancy: &self.occupancy,
            guard,
            waking: Waking(&self.tasks),
            not_send: PhantomData,
        }
    }
}

impl<T> Turn<'_, T> {
    pub(crate) fn wake_on_release(&self, wakers: Vec<Waker>) {
        if !wakers.is_empty() {
            let tasks = self.waking.0;
            tasks.wakers.lock().0.extend(wakers);
            tasks.any_waits.store(true, Ordering::Release);
        }
    }
}

impl<T> Deref for Turn<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Turn<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

impl<T> Drop for Turn<'_, T> {
    fn drop(&mut self) {
        self.occupancy.leave();
    }
}

impl Drop for Waking<'_> {
    fn drop(&mut self) {
        if self.0.any_waits.swap(false, Ordering::AcqRel) {
            let mut waiting = self.0.wakers.lock();
            waiting.1 += 1;
            let wakers = mem::take(&mut waiting.0);
            drop(waiting);
            wake_all(wakers);
        }
    }
}
