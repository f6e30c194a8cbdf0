//! A lock that is taken in turn, that knows its holder, and that a task can wait for.

use std::marker::PhantomData;
use std::mem;
use std::ops::{Deref, DerefMut};
use std::task::Waker;

use super::atomic::{AtomicU64, Ordering};
use super::{FairMutex, FairMutexGuard, Mutex, thread_local, wake_all};

/// Beside the holder's token, which is even.
const TASKS_WAIT: u64 = 1;

/// Threads get it in the order in which they asked. It is never handed to a task, which might not
/// be polled until some thread that waits behind it returns; tasks are woken to try again.
pub(crate) struct TurnLock<T> {
    value: FairMutex<T>,
    waiters: Tasks,
}

#[derive(Default)]
struct Tasks {
    /// The token of the thread that holds the lock, or zero.
    holder: AtomicU64,
    /// With the number of times that they have been woken.
    wakers: Mutex<(Vec<Waker>, u64)>,
}

pub(crate) struct Turn<'a, T> {
    guard: FairMutexGuard<'a, T>,
    /// After the guard, so that tasks are woken once the lock is free.
    waking: Waking<'a>,
    /// parking_lot's guards become `Send` if any crate in a build turns that feature on.
    not_send: PhantomData<std::sync::MutexGuard<'a, ()>>,
}

struct Waking<'a> {
    tasks: &'a Tasks,
    is_due: bool,
}

impl<T> TurnLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            value: FairMutex::new(value),
            waiters: Tasks::default(),
        }
    }

    pub(crate) fn is_held_by_this_thread(&self) -> bool {
        // Only this thread ever stores its own token, so no ordering is needed.
        self.waiters.holder.load(Ordering::Relaxed) & !TASKS_WAIT == thread_token()
    }

    pub(crate) fn lock(&self) -> Turn<'_, T> {
        self.taken(self.value.lock())
    }

    pub(crate) fn try_lock(&self) -> Option<Turn<'_, T>> {
        self.value.try_lock().map(|guard| self.taken(guard))
    }

    /// Has a task woken when the lock is next released, and tells how often tasks have been so far.
    /// It gives `None` instead if the lock is free, or is changing hands.
    pub(crate) fn wake_on_release(&self, waker: &Waker) -> Option<u64> {
        let (Tasks { holder, wakers }, waker) = (&self.waiters, waker.clone());
        let (wakers, releases) = &mut *wakers.lock();
        let mark = |holder| (holder != 0).then_some(holder | TASKS_WAIT);
        (holder.fetch_update(Ordering::Relaxed, Ordering::Relaxed, mark)).ok()?;
        if !wakers.last().is_some_and(|last| last.will_wake(&waker)) {
            wakers.push(waker);
        }
        Some(*releases)
    }

    fn taken<'a>(&'a self, guard: FairMutexGuard<'a, T>) -> Turn<'a, T> {
        let (tasks, is_due) = (&self.waiters, false);
        tasks.holder.store(thread_token(), Ordering::Relaxed);
        Turn {
            guard,
            waking: Waking { tasks, is_due },
            not_send: PhantomData,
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
        let holder = self.waking.tasks.holder.swap(0, Ordering::Relaxed);
        self.waking.is_due = holder & TASKS_WAIT != 0;
    }
}

impl Drop for Waking<'_> {
    fn drop(&mut self) {
        if self.is_due {
            let mut waiting = self.tasks.wakers.lock();
            waiting.1 += 1;
            let wakers = mem::take(&mut waiting.0);
            drop(waiting);
            wake_all(wakers);
        }
    }
}

fn thread_token() -> u64 {
    static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(2);
    thread_local! {
        static TOKEN: u64 = NEXT.fetch_add(2, Ordering::Relaxed);
    }
    TOKEN.with(|token| *token)
}
