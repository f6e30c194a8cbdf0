//! Workers and timers are woken, and nobody polls.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use orchstate::work::Backoff;
use orchstate::{Error, Next, Queue, WatchError, Watcher};

use super::host::{Host, SYNC, seconds};
use crate::tables::{Item, builder, item, started};

fn woke(watcher: &mut Watcher) -> bool {
    std::iter::from_fn(|| watcher.try_recv().unwrap()).count() > 0
}

#[test]
fn a_worker_is_woken_whenever_its_own_queue_has_a_key_to_claim() {
    const OTHER: Queue<u16> = Queue::new("other");
    let host = Host::new(builder().queue(SYNC).queue(OTHER));
    let mut work = started(host.state.watch_queue(SYNC).unwrap());
    host.ok(|tx| tx.enqueue(OTHER, 1));
    assert!(!woke(&mut work));
    host.enqueue([1, 2]);
    assert!(woke(&mut work));
    let first = host.claim_one();
    assert!(woke(&mut work), "one is left");
    drop((host.claim_one(), woke(&mut work)));

    host.finish(&first, Next::retry("down"));
    assert!(!woke(&mut work));
    host.advance(host.next_deadline().unwrap());
    assert!(host.expire() == 1 && woke(&mut work));
}

#[test]
fn workers_on_threads_never_share_a_key_and_miss_no_change() {
    let state = builder()
        .queue(SYNC)
        .on_change::<Item>(|tx, change| tx.enqueue(SYNC, *change.key));
    let (state, busy) = (
        state.build().unwrap(),
        [(); 8].map(|()| AtomicBool::new(false)),
    );
    let mut watchers = [(); 3].map(|()| state.watch_queue(SYNC).unwrap());
    let stoppers = watchers.each_mut().map(Watcher::stopper);
    let (last_seen, start) = (std::sync::mpsc::channel(), Barrier::new(4));
    thread::scope(|scope| {
        for work in watchers {
            scope.spawn(|| {
                start.wait();
                for claim in work
                    .into_iter()
                    .flat_map(|_| state.transact(|tx| tx.claim(SYNC, 2)).unwrap())
                {
                    let key = *claim.key();
                    assert!(!busy[usize::from(key)].swap(true, Ordering::SeqCst));
                    let value = state.snapshot().get::<Item>(&key).unwrap().value;
                    thread::yield_now();
                    busy[usize::from(key)].store(false, Ordering::SeqCst);
                    state
                        .transact(|tx| tx.finish(&claim, Next::done()))
                        .unwrap();
                    last_seen.0.send((key, value)).unwrap();
                }
            });
        }
        start.wait();
        for (value, id) in (0..=200).flat_map(|value| (0..8).map(move |id| (value, id))) {
            crate::tables::put(&state, item(id, value));
        }
        let mut current = std::collections::BTreeSet::new();
        while current.len() < 8 {
            current.extend(Some(last_seen.1.recv().unwrap()).filter(|(_, value)| *value == 200));
        }
        stoppers.iter().for_each(|stopper| stopper.stop());
    });
}

#[test]
fn a_timer_on_a_thread_brings_back_a_key_whose_worker_died() {
    let instant = Backoff::new(Duration::ZERO, Duration::ZERO);
    let host = Host::with(SYNC.backoff(instant));
    host.enqueue([1]);
    drop(host.claim_one());
    host.advance(seconds(300));
    let (mut work, mut timer) = (
        started(host.state.watch_queue(SYNC).unwrap()),
        host.state.timer(),
    );
    let stopper = timer.stopper();
    let thread = thread::spawn(move || timer.run());
    work.recv().unwrap();
    assert_eq!(host.claim_one().attempt(), 2);
    stopper.stop();
    assert_eq!(thread.join().unwrap(), Ok(()));
}

#[test]
fn a_timer_sleeps_just_until_each_deadline_even_if_the_clock_goes_back() {
    let host = Host::with(
        SYNC.lease(seconds(60))
            .backoff(Backoff::DEFAULT.max_attempts(1)),
    );
    host.enqueue([1]);
    drop(host.claim_one());
    host.set_back(seconds(3600));
    let (mut timer, slept) = (host.state.timer(), parking_lot::Mutex::new(Duration::ZERO));
    let stopper = timer.stopper();
    let sleep = async |time| match host.state.snapshot().queue_stats(SYNC).unwrap().parked {
        0 => {
            host.advance(time);
            *slept.lock() += time;
        }
        _ => stopper.stop(),
    };
    assert_eq!(futures::executor::block_on(timer.run_async(sleep)), Ok(()));
    assert_eq!(*slept.lock(), seconds(60));
}

#[test]
fn a_timer_tells_of_a_halt() {
    let (state, outbox) = builder().build_with_outbox().unwrap();
    outbox.halt("no disk");
    assert!(matches!(
        state.timer().run(),
        Err(Error::Watch(WatchError::Halted(_)))
    ));
}
