//! Who is woken, when many wait and come and go, and what a waker may do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use orchstate::{State, Watcher};

use crate::tables::{item, next, put, quiet_panic, started, state};

struct Call<F>(F);

impl<F: Fn() + Send + Sync + 'static> Wake for Call<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    Arc::new(Call(on_wake)).into()
}

#[track_caller]
pub fn wait(watcher: &mut Watcher, waker: &Waker) {
    let context = &mut Context::from_waker(waker);
    assert!(watcher.poll_recv(context).is_pending());
}

/// A watcher, with a waker that counts.
struct Task {
    watcher: Watcher,
    waker: Waker,
    wakes: Arc<AtomicUsize>,
}

impl Task {
    fn new(state: &State) -> Self {
        let wakes = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&wakes);
        Self {
            watcher: started(state.watch_all()),
            waker: waker(move || _ = count.fetch_add(1, Ordering::Relaxed)),
            wakes,
        }
    }

    fn wait(&mut self) {
        wait(&mut self.watcher, &self.waker);
    }

    fn take_wakes(&self) -> usize {
        self.wakes.swap(0, Ordering::Relaxed)
    }
}

#[test]
fn a_commit_wakes_just_those_who_wait_as_hundreds_come_and_go() {
    let (state, mut random) = (state(), fastrand::Rng::with_seed(1));
    let mut tasks = Vec::new();
    for round in 0..60 {
        tasks.extend((0..random.usize(..200)).map(|_| (Task::new(&state), false)));
        for (task, waits) in &mut tasks {
            *waits = random.u8(..4) <= round % 4;
            task.watcher.try_recv().unwrap();
            // Polling twice asks for no second wake-up.
            (0..2 * usize::from(*waits)).for_each(|_| task.wait());
        }
        let left: Vec<_> = (tasks.extract_if(.., |_| random.u8(..3) == 0))
            .map(|(task, _)| task.wakes)
            .collect();

        put(&state, item(0, round.into()));
        put(&state, item(1, round.into()));
        for (task, waits) in &tasks {
            assert_eq!(task.take_wakes(), usize::from(*waits));
        }
        for wakes in left {
            assert_eq!(Arc::into_inner(wakes).map(AtomicUsize::into_inner), Some(0));
        }
    }
}

#[test]
fn a_waker_that_panics_neither_fails_the_commit_nor_leaves_others_asleep() {
    let state = state();
    let mut tasks = [(); 3].map(|()| Task::new(&state));
    tasks[1].waker = waker(|| quiet_panic());
    tasks.iter_mut().for_each(Task::wait);
    put(&state, item(0, 0));
    assert_eq!(tasks.each_ref().map(Task::take_wakes), [1, 0, 1]);
}

#[test]
fn a_waker_may_read_wait_again_drop_its_watcher_and_commit() {
    let state = state();
    let [mut before, mut after] = [(); 2].map(|()| Task::new(&state));
    let held = Arc::new(Mutex::new(Some(started(state.watch_all()))));
    let (inner, writer) = (Arc::clone(&held), state.clone());
    let meddler = waker(move || {
        let mut watcher = inner.lock().unwrap().take().unwrap();
        assert_eq!(next(&mut watcher).revision().get(), 1);
        wait(&mut watcher, Waker::noop());
        drop(watcher);
        put(&writer, item(1, 0));
    });
    before.wait();
    wait(held.lock().unwrap().as_mut().unwrap(), &meddler);
    after.wait();

    put(&state, item(0, 0));
    for task in [&mut before, &mut after] {
        assert_eq!(task.take_wakes(), 1);
        assert_eq!(next(&mut task.watcher).revision().get(), 2);
    }
}

#[test]
fn a_waker_whose_destructor_panics_does_not_fail_the_commit() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            quiet_panic()
        }
    }

    let state = state();
    let held = Arc::new(Mutex::new(Some(started(state.watch_all()))));
    let (inner, bomb) = (Arc::clone(&held), Bomb);
    let leaver = waker(move || drop((&bomb, inner.lock().unwrap().take())));
    wait(held.lock().unwrap().as_mut().unwrap(), &leaver);
    drop(leaver);
    let mut others = Vec::from_iter((0..200).map(|_| Task::new(&state)));
    others.iter_mut().for_each(Task::wait);

    put(&state, item(0, 0));
    assert!(others.iter().all(|task| task.take_wakes() == 1));
}

#[test]
fn a_task_that_only_its_own_watcher_would_wake_is_freed_when_the_state_ends() {
    let state = state();
    let tasks = [(); 200].map(|()| {
        let mut watcher = started(state.watch_all());
        let _unused = watcher.stopper();
        let task = Arc::new(Mutex::new(watcher));
        let owned = Arc::clone(&task);
        wait(
            &mut task.lock().unwrap(),
            &waker(move || drop(owned.lock())),
        );
        Arc::downgrade(&task)
    });
    put(&state, item(0, 0));
    drop(state);
    assert!(tasks.iter().all(|task| task.strong_count() == 0));
}

#[test]
fn a_stopper_that_outlives_its_watcher_wakes_no_other() {
    let state = state();
    let mut tasks = [(); 2].map(|()| Task::new(&state));
    let mut gone = Task::new(&state);
    let stopper = gone.watcher.stopper();
    tasks[0].wait();
    gone.wait();
    drop(gone);
    tasks[1].wait();
    stopper.stop();
    assert_eq!(tasks.each_ref().map(Task::take_wakes), [0, 0]);
}
