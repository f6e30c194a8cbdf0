//! A lock that is taken in turn, that knows its holder, and that a task can wait for.
//!
//! Threads get it in the order in which they asked. It is never handed to a task, which might not be polled
//! again. Tasks are woken to try for it instead. One that keeps losing reserves the next turn, and threads
//! and newly arrived tasks then leave the lock free for a [`Grace`].

use std::marker::PhantomData;
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::atomic::{AtomicBool, AtomicUsize, Ordering};
use super::{FairMutex, FairMutexGuard, Grace, Mutex, Occupancy, nap, wake_all};

/// How many turns a task loses before it reserves one. If it misses that, it waits for twice as many.
const PATIENCE: u32 = 4;

/// A reservation lasts this long for each turn that its task has lost. So a slow task gets a longer one in the
/// end, and what others lose to one that never comes is small.
const GRACE_FOR_EACH_LOSS: Duration = Duration::from_millis(1);

pub(crate) struct TurnLock<T> {
    value: FairMutex<T>,
    /// Threads that have to wait take this first, so that the first of them can stand back for a task.
    line: FairMutex<()>,
    threads_in_line: AtomicUsize,
    occupancy: Arc<Occupancy>,
    tasks: Tasks,
}

#[derive(Default)]
struct Tasks {
    any_waits: AtomicBool,
    is_reserved: AtomicBool,
    waiting: Mutex<WaitingTasks>,
}

#[derive(Default)]
struct WaitingTasks {
    wakers: Vec<Waker>,
    /// How often they have been woken.
    releases: u64,
    /// How many have been given a number, which tells their age.
    numbers: u64,
    /// The task that has reserved the next turn. An older one can take that over.
    reservation: Option<(u64, Grace)>,
}

pub(crate) struct Turn<'a, T> {
    occupancy: &'a Occupancy,
    guard: FairMutexGuard<'a, T>,
    _line: Option<FairMutexGuard<'a, ()>>,
    /// After the guards, so that tasks are woken once the lock is free.
    waking: Waking<'a>,
    /// parking_lot's guards become `Send` if any crate in a build turns that feature on.
    not_send: PhantomData<std::sync::MutexGuard<'a, ()>>,
}

struct Waking<'a>(&'a Tasks);

impl<T> TurnLock<T> {
    pub(crate) fn new(value: T, occupancy: Arc<Occupancy>) -> Self {
        Self {
            value: FairMutex::new(value),
            line: FairMutex::new(()),
            threads_in_line: AtomicUsize::new(0),
            occupancy,
            tasks: Tasks::default(),
        }
    }

    pub(crate) fn lock(&self) -> Turn<'_, T> {
        let _waiting = self.occupancy.wait();
        self.threads_in_line.fetch_add(1, Ordering::Relaxed);
        let line = self.line.lock();
        // A thread stands back for one task only, so that tasks starve no thread.
        let first = self.reserved_for();
        while first.is_some() && self.reserved_for() == first {
            nap();
        }
        let guard = self.value.lock();
        self.threads_in_line.fetch_sub(1, Ordering::Relaxed);
        self.taken(guard, Some(line))
    }

    /// Takes the lock if it is free and it is nobody else's turn.
    pub(crate) fn try_lock(&self) -> Option<Turn<'_, T>> {
        let is_wanted = self.threads_in_line.load(Ordering::Relaxed) > 0
            || self.tasks.is_reserved.load(Ordering::Relaxed);
        (!is_wanted).then(|| self.seize())?
    }

    /// Takes the lock if it is free, out of turn. Otherwise the waker is woken when it is next released, and the
    /// error tells how often tasks have been woken so far.
    pub(crate) fn lock_or_wake(&self, waker: &Waker) -> Result<Turn<'_, T>, u64> {
        if let Some(turn) = self.seize() {
            return Ok(turn);
        }
        let mut waker = Some(waker.clone());
        let mut waiting = self.tasks.waiting.lock();
        let last = waiting.wakers.last();
        let new = waker.take_if(|waker| !last.is_some_and(|last| last.will_wake(waker)));
        waiting.wakers.extend(new);
        let releases = waiting.releases;
        drop(waiting);
        // A release either finds this flag, or came so early that the lock is seen to be free.
        self.tasks.any_waits.swap(true, Ordering::AcqRel);
        self.seize().ok_or(releases)
    }

    /// One task's wait for the lock.
    pub(crate) fn bid(&self) -> Bid<'_, T> {
        Bid {
            lock: self,
            number: None,
            losses: 0,
            reserves_at: PATIENCE,
            releases: None,
        }
    }

    /// The task whose turn is next. Its grace runs only while the lock is free.
    fn reserved_for(&self) -> Option<u64> {
        if !self.tasks.is_reserved.load(Ordering::Relaxed) {
            return None;
        }
        let is_free = !self.occupancy.is_held();
        self.tasks
            .end_reservation(|(_, grace)| is_free && grace.is_over())
    }

    fn seize(&self) -> Option<Turn<'_, T>> {
        self.value.try_lock().map(|guard| self.taken(guard, None))
    }

    fn taken<'a>(
        &'a self,
        guard: FairMutexGuard<'a, T>,
        line: Option<FairMutexGuard<'a, ()>>,
    ) -> Turn<'a, T> {
        self.occupancy.enter();
        Turn {
            occupancy: &self.occupancy,
            guard,
            _line: line,
            waking: Waking(&self.tasks),
            not_send: PhantomData,
        }
    }
}

impl Tasks {
    /// Ends the reservation if `ends` says so, and otherwise gives its task.
    fn end_reservation(&self, ends: impl FnOnce(&mut (u64, Grace)) -> bool) -> Option<u64> {
        let mut waiting = self.waiting.lock();
        if waiting.reservation.take_if(ends).is_some() {
            self.is_reserved.store(false, Ordering::Relaxed);
        }
        waiting.reservation.as_ref().map(|(task, _)| *task)
    }
}

/// Dropping it gives up any reservation.
pub(crate) struct Bid<'a, T> {
    lock: &'a TurnLock<T>,
    /// The task gets its number when it first tries to reserve a turn.
    number: Option<u64>,
    losses: u32,
    reserves_at: u32,
    /// How often the lock had been released to tasks, when it last found it held.
    releases: Option<u64>,
}

impl<'a, T> Bid<'a, T> {
    /// Takes the lock, or else has the task woken when it is worth trying again. It never blocks.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Option<Turn<'a, T>> {
        let lock = self.lock;
        // Only a newcomer stands back, so each other task overtakes a reservation at most once. If all stood
        // back, a crowd of tasks would all be polled for each turn.
        let stands_back = self.losses == 0 && lock.reserved_for().is_some();
        if stands_back && !lock.occupancy.is_held() {
            // Nothing would wake it if the other never came, so it looks again after the rest of its runtime.
            waker.wake_by_ref();
            return None;
        }
        match lock.lock_or_wake(waker) {
            Ok(turn) => {
                self.withdraw();
                Some(turn)
            }
            Err(releases) => {
                // A poll for another reason loses no turn.
                let has_lost = self.releases.replace(releases) != Some(releases);
                self.losses = self.losses.saturating_add(has_lost.into());
                if self.losses >= self.reserves_at {
                    self.reserve();
                }
                None
            }
        }
    }

    fn reserve(&mut self) {
        let mut waiting = self.lock.tasks.waiting.lock();
        waiting.numbers += u64::from(self.number.is_none());
        let number = *self.number.get_or_insert(waiting.numbers);
        if (waiting.reservation.as_ref()).is_none_or(|(task, _)| number <= *task) {
            waiting.reservation = Some((number, Grace::new(GRACE_FOR_EACH_LOSS * self.losses)));
            self.lock.tasks.is_reserved.store(true, Ordering::Relaxed);
            self.reserves_at = self.losses.saturating_mul(2);
        }
    }

    fn withdraw(&mut self) {
        if let Some(number) = self.number {
            self.lock.tasks.end_reservation(|(task, _)| *task == number);
        }
        // A task that finds no room in the outbox comes back, and has waited long enough already.
        self.reserves_at = PATIENCE;
    }
}

impl<T> Drop for Bid<'_, T> {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl<T> Turn<'_, T> {
    pub(crate) fn wake_on_release(&self, wakers: Vec<Waker>) {
        if !wakers.is_empty() {
            let tasks = self.waking.0;
            tasks.waiting.lock().wakers.extend(wakers);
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
            let mut waiting = self.0.waiting.lock();
            waiting.releases += 1;
            let wakers = mem::take(&mut waiting.wakers);
            drop(waiting);
            wake_all(wakers);
        }
    }
}
