//! A fair lock that knows its holder, and that both threads and async tasks can wait for.
//!
//! Threads acquire the lock in the order in which they asked. The lock is never handed to a task,
//! because the task might not be polled again. Tasks are woken to compete for it instead. A task
//! that keeps losing reserves the next turn, and threads and newly arrived tasks then leave the
//! lock free for a [`Grace`] period.

use std::marker::PhantomData;
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::atomic::{AtomicBool, AtomicUsize, Ordering};
use super::{FairMutex, FairMutexGuard, Grace, Mutex, Occupancy, nap, wake_all};

/// How many turns a task loses before it reserves one. If it misses its reserved turn, it must
/// double its losses before it reserves again.
const PATIENCE: u32 = 4;

/// A reservation lasts this long for each turn that its task has lost. A slow task therefore gets a
/// long enough reservation eventually, while an abandoned task costs the others little.
const GRACE_FOR_EACH_LOSS: Duration = Duration::from_millis(1);

pub(crate) struct TurnLock<T> {
    value: FairMutex<T>,
    /// Waiting threads queue on this lock first, so that the first of them can yield to a task.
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
    /// How many times a release has woken the waiting tasks.
    releases: u64,
    /// How many tasks have been given a number. A lower number means an older task.
    numbers: u64,
    /// The number of the task that has reserved the next turn. An older task can take the
    /// reservation over.
    reservation: Option<(u64, Grace)>,
}

pub(crate) struct TurnGuard<'a, T> {
    occupancy: &'a Occupancy,
    guard: FairMutexGuard<'a, T>,
    _line: Option<FairMutexGuard<'a, ()>>,
    /// Declared after the guards, so that it is dropped, and wakes the tasks, once the lock is
    /// free.
    waking: WakeOnDrop<'a>,
    /// parking_lot's guards become `Send` if any crate in a build turns that feature on.
    not_send: PhantomData<std::sync::MutexGuard<'a, ()>>,
}

struct WakeOnDrop<'a>(&'a Tasks);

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

    pub(crate) fn lock(&self) -> TurnGuard<'_, T> {
        let _waiting = self.occupancy.wait();
        self.threads_in_line.fetch_add(1, Ordering::Relaxed);
        let line = self.line.lock();
        // A thread yields to only one task, so that tasks cannot starve threads.
        let first = self.reserved_for();
        while first.is_some() && self.reserved_for() == first {
            nap();
        }
        let guard = self.value.lock();
        self.threads_in_line.fetch_sub(1, Ordering::Relaxed);
        self.make_guard(guard, Some(line))
    }

    /// Takes the lock if it is free and it is nobody else's turn.
    pub(crate) fn try_lock(&self) -> Option<TurnGuard<'_, T>> {
        let is_wanted = self.threads_in_line.load(Ordering::Relaxed) > 0
            || self.tasks.is_reserved.load(Ordering::Relaxed);
        (!is_wanted).then(|| self.try_lock_out_of_turn())?
    }

    /// Takes the lock if it is free, ignoring the line and reservations. Otherwise registers
    /// `waker` for the next release, and returns the number of releases that have woken tasks so
    /// far.
    pub(crate) fn lock_or_wake(&self, waker: &Waker) -> Result<TurnGuard<'_, T>, u64> {
        if let Some(turn) = self.try_lock_out_of_turn() {
            return Ok(turn);
        }
        let mut waker = Some(waker.clone());
        let mut waiting = self.tasks.waiting.lock();
        let last = waiting.wakers.last();
        let new = waker.take_if(|waker| !last.is_some_and(|last| last.will_wake(waker)));
        waiting.wakers.extend(new);
        let releases = waiting.releases;
        drop(waiting);
        // Either a release sees this flag, or it came early enough for the retry below to find the
        // lock free.
        self.tasks.any_waits.swap(true, Ordering::AcqRel);
        self.try_lock_out_of_turn().ok_or(releases)
    }

    /// Starts a task's wait for the lock.
    pub(crate) fn task_wait(&self) -> TaskWait<'_, T> {
        TaskWait {
            lock: self,
            number: None,
            losses: 0,
            reserves_at: PATIENCE,
            releases: None,
        }
    }

    /// The number of the task that has reserved the next turn. Its grace period runs only while the
    /// lock is free.
    fn reserved_for(&self) -> Option<u64> {
        if !self.tasks.is_reserved.load(Ordering::Relaxed) {
            return None;
        }
        let is_free = !self.occupancy.is_held();
        self.tasks
            .end_reservation(|(_, grace)| is_free && grace.is_over())
    }

    fn try_lock_out_of_turn(&self) -> Option<TurnGuard<'_, T>> {
        self.value
            .try_lock()
            .map(|guard| self.make_guard(guard, None))
    }

    fn make_guard<'a>(
        &'a self,
        guard: FairMutexGuard<'a, T>,
        line: Option<FairMutexGuard<'a, ()>>,
    ) -> TurnGuard<'a, T> {
        self.occupancy.enter();
        TurnGuard {
            occupancy: &self.occupancy,
            guard,
            _line: line,
            waking: WakeOnDrop(&self.tasks),
            not_send: PhantomData,
        }
    }
}

impl Tasks {
    /// Ends the reservation if `ends` returns true. Returns the number of the task whose
    /// reservation remains, if any.
    fn end_reservation(&self, ends: impl FnOnce(&mut (u64, Grace)) -> bool) -> Option<u64> {
        let mut waiting = self.waiting.lock();
        if waiting.reservation.take_if(ends).is_some() {
            self.is_reserved.store(false, Ordering::Relaxed);
        }
        waiting.reservation.as_ref().map(|(task, _)| *task)
    }
}

/// One task's wait for the lock. Dropping it cancels the task's reservation.
pub(crate) struct TaskWait<'a, T> {
    lock: &'a TurnLock<T>,
    /// The task gets its number when it first tries to reserve a turn.
    number: Option<u64>,
    losses: u32,
    reserves_at: u32,
    /// The lock's count of releases when this task last found it held.
    releases: Option<u64>,
}

impl<'a, T> TaskWait<'a, T> {
    /// Takes the lock, or arranges for the task to be woken when it should try again. This never
    /// blocks.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Option<TurnGuard<'a, T>> {
        let lock = self.lock;
        // Only a newly arrived task yields, so every other task overtakes a reservation at most
        // once. If all tasks yielded, each turn would poll all of them.
        let yields = self.losses == 0 && lock.reserved_for().is_some();
        if yields && !lock.occupancy.is_held() {
            // Nothing would wake this task if the reserving task never came, so reschedule it to
            // check again.
            waker.wake_by_ref();
            return None;
        }
        match lock.lock_or_wake(waker) {
            Ok(turn) => {
                self.withdraw();
                Some(turn)
            }
            Err(releases) => {
                // Count a loss only if the lock was released since the last poll.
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
        // A task that finds the outbox full will ask for the lock again. It keeps its losses, so it
        // can reserve at once.
        self.reserves_at = PATIENCE;
    }
}

impl<T> Drop for TaskWait<'_, T> {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl<T> TurnGuard<'_, T> {
    pub(crate) fn wake_on_release(&self, wakers: Vec<Waker>) {
        if !wakers.is_empty() {
            let tasks = self.waking.0;
            tasks.waiting.lock().wakers.extend(wakers);
            tasks.any_waits.store(true, Ordering::Release);
        }
    }
}

impl<T> Deref for TurnGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for TurnGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

impl<T> Drop for TurnGuard<'_, T> {
    fn drop(&mut self) {
        self.occupancy.leave();
    }
}

impl Drop for WakeOnDrop<'_> {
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
