//! Threads and tasks that wait for the writer's lock, for room and for their confirmations.

use std::sync::Arc;
use std::task::{Context, Waker};

use orchstate::{Queue, State, Transaction, WatchError};
use shuttle::future;
use shuttle::sync::atomic::{AtomicBool, Ordering};
use shuttle::thread::{self, JoinHandle};

use crate::tables::{self, Item, builder, item, started};
use crate::{explore, follow};

fn increment(tx: &mut Transaction<'_>) -> Result<u32, orchstate::Error> {
    let value = tx.get::<Item>(&0).map_or(0, |item| item.value) + 1;
    tx.put(item(0, value)).map(|()| value)
}

fn published(state: &State) -> u32 {
    state
        .snapshot()
        .get::<Item>(&0)
        .map_or(0, |item| item.value)
}

/// A thread, a task and a reader. None may return what is not published.
fn callers(state: &State) -> [JoinHandle<Option<u32>>; 3] {
    [0, 1, 2].map(|kind| {
        let state = state.clone();
        thread::spawn(move || {
            let result = match kind {
                0 => state.transact(increment),
                1 => future::block_on(state.transact_async(increment)),
                _ => state.transact(|tx| Ok(tx.get::<Item>(&0).map_or(0, |item| item.value))),
            };
            assert!(
                !result
                    .as_ref()
                    .is_ok_and(|value| *value > published(&state))
            );
            result.ok().filter(|_| kind < 2)
        })
    })
}

fn written(callers: [JoinHandle<Option<u32>>; 3]) -> Vec<u32> {
    let mut values = Vec::from_iter(callers.into_iter().filter_map(|it| it.join().unwrap()));
    values.sort();
    values
}

#[test]
fn batches_that_are_confirmed_in_any_order_commit_each_transaction_once() {
    explore(|| {
        let capacity = 1 + shuttle::rand::Rng::gen_range(&mut shuttle::rand::thread_rng(), 0..2);
        let (state, mut outbox) = builder()
            .outbox_capacity(capacity)
            .build_with_outbox()
            .unwrap();
        let (mut watcher, callers) = (started(state.watch_all()), callers(&state));
        drop(state);
        let drain = thread::spawn(move || {
            while let Ok(batch) = outbox.recv() {
                thread::spawn(move || batch.confirm());
            }
        });
        follow(&mut watcher, 0, 2);
        assert_eq!(written(callers), [1, 2]);
        assert_eq!(watcher.recv().unwrap_err(), WatchError::Closed);
        drain.join().unwrap();
    });
}

#[test]
fn a_dropped_batch_or_outbox_leaves_no_caller_or_watcher_waiting() {
    explore(|| {
        let (state, mut outbox) = builder().outbox_capacity(2).build_with_outbox().unwrap();
        let (first, batch) = (state.stage(increment).unwrap(), outbox.recv().unwrap());
        let (watcher, callers) = (started(state.watch_all()), callers(&state));
        thread::spawn(move || batch.confirm());
        drop(outbox.recv());
        thread::spawn(move || drop(outbox));
        let heard = watcher
            .into_iter()
            .map(|event| event.iter().count())
            .sum::<usize>();
        assert!(written(callers).is_empty());
        assert_eq!(
            [heard as u32, published(&state)],
            [first.wait().unwrap_or(0); 2]
        );
    });
}

#[test]
fn a_rival_that_is_applied_among_proposals_leaves_one_history() {
    explore(|| {
        let (state, mut outbox) = builder().replica().build_with_outbox().unwrap();
        let rival = tables::state().prepare(increment).unwrap().1.unwrap();
        let (callers, [proposer, other]) = (callers(&state), [state.clone(), state.clone()]);
        let rival = thread::spawn(move || other.apply(&rival).is_ok());
        let (done, stop) = shuttle::sync::mpsc::channel();
        let apply = thread::spawn(move || {
            while let Ok(batch) = outbox.recv() {
                if stop.try_recv().is_ok() {
                    return;
                }
                batch
                    .iter()
                    .for_each(|changes| drop(proposer.apply(changes)));
                batch.confirm();
            }
        });
        let (values, has_won) = (written(callers), u32::from(rival.join().unwrap()));
        assert!(values.into_iter().eq(has_won + 1..=published(&state)));
        done.send(()).unwrap();
        drop(state.stage(increment));
        apply.join().unwrap();
    });
}

#[test]
fn a_task_that_gives_up_its_wait_for_room_strands_no_other() {
    explore(|| {
        let (state, mut outbox) = builder().outbox_capacity(1).build_with_outbox().unwrap();
        drop(state.stage(increment));
        let [cancelled, patient] = [state.clone(), state];
        thread::spawn(move || {
            let context = &mut Context::from_waker(Waker::noop());
            let mut task = Box::pin(cancelled.transact_async(increment));
            drop(task.as_mut().poll(context));
        });
        let patient = thread::spawn(move || patient.transact(increment).unwrap());
        while let Ok(batch) = outbox.recv() {
            batch.confirm();
        }
        assert!(patient.join().unwrap() >= 2);
    });
}

#[test]
fn a_task_that_waits_for_room_and_is_never_polled_again_strands_no_other() {
    explore(|| {
        let (state, mut outbox) = builder().outbox_capacity(1).build_with_outbox().unwrap();
        drop(state.stage(increment));
        let mut absent = Box::pin(state.transact_async(increment));
        assert!(
            (absent
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop())))
            .is_pending()
        );
        let callers = callers(&state);
        while published(&state) < 3 {
            outbox.recv().unwrap().confirm();
        }
        assert_eq!(written(callers), [2, 3]);
    });
}

#[test]
fn a_task_that_gives_up_while_another_writes_has_its_claim_released() {
    const SYNC: Queue<u8> = Queue::new("sync");
    explore(|| {
        let builder = builder()
            .queue(SYNC)
            .clock(|| orchstate::Timestamp::UNIX_EPOCH);
        let (state, mut outbox) = builder.build_with_outbox().unwrap();
        let claim = state.stage(|tx| tx.enqueue(SYNC, 1).and_then(|()| tx.claim(SYNC, 1)));
        let other = state.clone();
        let writer = thread::spawn(move || drop(other.stage(increment).unwrap()));
        drop(claim.unwrap());
        writer.join().unwrap();
        outbox.recv().unwrap().confirm();
        assert_eq!(state.snapshot().queue_stats(SYNC).unwrap().waiting, 1);
    });
}

/// The threads let others run only while they hold the lock, and go on until the task has committed.
#[test]
fn a_task_among_busy_threads_does_not_starve() {
    explore(|| {
        let (state, is_done) = (tables::state(), Arc::new(AtomicBool::new(false)));
        let busy = [(); 2].map(|()| {
            let (state, is_done) = (state.clone(), Arc::clone(&is_done));
            thread::spawn(move || {
                let mut turns = 0;
                while !is_done.load(Ordering::SeqCst) {
                    let _open = state.begin().unwrap();
                    thread::yield_now();
                    turns += 1;
                }
                turns
            })
        });
        assert_eq!(future::block_on(state.transact_async(increment)), Ok(1));
        is_done.store(true, Ordering::SeqCst);
        let turns: u32 = busy.into_iter().map(|it| it.join().unwrap()).sum();
        assert!(turns < 40, "the threads had {turns} turns");
    });
}

/// Each transaction ends only after a poll has returned, so a poll that blocks is a deadlock.
#[test]
fn a_task_among_busy_threads_does_not_block() {
    const TURNS: usize = 12;
    explore(|| {
        let (state, (opened, is_open)) = (tables::state(), shuttle::sync::mpsc::channel());
        let (busy, (polled, was_polled)) = (state.clone(), shuttle::sync::mpsc::channel());
        thread::spawn(move || {
            for _ in 0..TURNS {
                let _open = busy.begin().unwrap();
                opened.send(()).unwrap();
                was_polled.recv().unwrap()
            }
        });
        let mut task = Box::pin(state.transact_async(increment));
        for () in is_open.iter().take(TURNS) {
            assert!((task.as_mut().poll(&mut Context::from_waker(Waker::noop()))).is_pending());
            polled.send(()).unwrap();
        }
        assert_eq!(future::block_on(task), Ok(1));
    });
}
