//! Many watchers in one set.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use orchstate::watch::WatchSet;
use orchstate::{State, WatchError};

use crate::tables::{Item, item, next, put, started, state};

fn of_keys(state: &State, keys: u16) -> WatchSet<u16> {
    (0..keys)
        .map(|id| (id, started(state.watch_key::<Item>(&id).unwrap())))
        .collect()
}

fn ready(set: &mut WatchSet<u16>) -> Vec<u16> {
    std::iter::from_fn(|| set.try_recv())
        .map(|(key, event)| event.map(|_| key).unwrap())
        .collect()
}

#[test]
fn only_the_members_that_a_commit_touches_are_heard() {
    let state = state();
    let mut set = of_keys(&state, 1000);
    assert!(set.recv_timeout(Duration::ZERO).is_none());
    [700, 3, 700]
        .into_iter()
        .for_each(|id| put(&state, item(id, state.snapshot().revision().get() as u32)));
    assert_eq!(ready(&mut set), [700, 3]);
    assert!(
        set.iter()
            .all(|(_, watcher)| watcher.position() == state.snapshot().position())
    );
}

#[test]
fn a_busy_member_starves_no_other() {
    let state = state();
    let mut set = of_keys(&state, 3);
    (0..3).for_each(|id| put(&state, item(id, 0)));
    let heard = (1..=4).map(|value| {
        let (key, _) = set.try_recv().unwrap();
        put(&state, item(0, value));
        key
    });
    assert!(heard.eq([0, 1, 2, 0]));
}

#[test]
fn a_member_that_ends_is_heard_once_and_leaves() {
    let state = state();
    let mut stoppable = started(state.watch_all());
    let stopper = stoppable.stopper();
    let mut set = of_keys(&state, 1);
    set.insert(1, stoppable);
    let reader = std::thread::spawn(move || Vec::from_iter(std::iter::from_fn(|| set.recv())));
    stopper.stop();
    put(&state, item(0, 0));
    drop(state);
    let mut heard = Vec::from_iter(
        reader
            .join()
            .unwrap()
            .into_iter()
            .map(|(key, read)| (key, read.err())),
    );
    heard.sort_by_key(|(key, _)| *key);
    assert_eq!(
        heard,
        [
            (0, None),
            (0, Some(WatchError::Closed)),
            (1, Some(WatchError::Stopped))
        ]
    );
}

#[test]
fn a_watcher_that_is_taken_out_keeps_what_it_was_owed_and_its_successor_is_heard_once() {
    let state = state();
    let mut set = of_keys(&state, 2);
    assert_eq!(ready(&mut set), [0_u16; 0]);
    put(&state, item(1, 0));
    let mut taken = set.insert(1, state.watch_key::<Item>(&5).unwrap()).unwrap();
    assert_eq!(next(&mut taken).iter().count(), 1);
    assert_eq!(ready(&mut set), [1]);
    put(&state, item(1, 1));
    assert_eq!((ready(&mut set), set.len()), (vec![], 2));
}

#[test]
fn a_pending_poll_is_woken_by_a_commit_and_by_a_new_member() {
    #[derive(Default)]
    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    let (state, count) = (state(), Arc::<Count>::default());
    let (mut set, waker) = (of_keys(&state, 2), Waker::from(Arc::clone(&count)));
    let context = &mut Context::from_waker(&waker);
    assert!(set.poll_recv(context).is_pending());
    (0..2).for_each(|id| put(&state, item(id, 0)));
    assert_eq!(
        (count.0.load(Ordering::Relaxed), ready(&mut set)),
        (1, vec![0, 1])
    );
    assert!(set.poll_recv(context).is_pending());
    set.insert(9, state.watch_all());
    assert_eq!(
        (count.0.load(Ordering::Relaxed), ready(&mut set)),
        (2, vec![9])
    );
}
