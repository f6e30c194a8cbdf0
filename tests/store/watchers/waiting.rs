//! Blocking, selecting, awaiting, and being woken.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use orchstate::crossbeam_channel::{bounded, select};
use orchstate::{Event, Revision, State, WatchError, Watcher};

use super::wakers::{wait, waker};
use crate::tables::{Item, item, put, started, state};

type Read = fn(&mut Watcher) -> Result<Event, WatchError>;

const WAITING_READS: [Read; 4] = [
    Watcher::recv,
    |watcher| watcher.recv_timeout(Duration::MAX).map(Option::unwrap),
    |watcher| block_on(watcher.recv_async()),
    |watcher| loop {
        watcher.channel().recv().unwrap();
        if let Some(event) = watcher.try_recv()? {
            return Ok(event);
        }
    },
];

/// What each way of waiting gives when `act` races with it.
fn outcomes(act: fn(State, orchstate::Stopper) -> Option<State>) -> [Result<u64, WatchError>; 4] {
    WAITING_READS.map(|read| {
        let state = state();
        let mut watcher = started(state.watch_all());
        let stopper = watcher.stopper();
        let reader = thread::spawn(move || read(&mut watcher));
        thread::yield_now();
        let _kept = act(state, stopper);
        reader.join().unwrap().map(|event| event.revision().get())
    })
}

#[test]
fn a_commit_ends_every_kind_of_wait() {
    let commit = |state, _| Some(state).inspect(|state| put(state, item(1, 0)));
    assert_eq!(outcomes(commit), [Ok(1); 4]);
}

#[test]
fn a_stop_from_another_thread_ends_every_kind_of_wait() {
    let stop = |state, stopper: orchstate::Stopper| Some(state).inspect(|_| stopper.stop());
    assert_eq!(outcomes(stop), [Err(WatchError::Stopped); 4]);
}

#[test]
fn the_end_of_the_state_ends_every_kind_of_wait() {
    assert_eq!(outcomes(|_, _| None), [Err(WatchError::Closed); 4]);
}

#[test]
fn a_timed_read_gives_up_and_the_watcher_goes_on() {
    let state = state();
    let mut watcher = started(state.watch_all());
    assert!(
        watcher
            .recv_timeout(Duration::from_nanos(1))
            .unwrap()
            .is_none()
    );
    put(&state, item(1, 0));
    assert!(watcher.recv_timeout(Duration::ZERO).unwrap().is_some());
}

#[test]
fn one_channel_serves_a_whole_select_loop() {
    let state = state();
    let mut watcher = state.watch_all();
    let (ready, (finish, finished)) = (watcher.channel(), bounded::<()>(0));
    let mut seen = 0;
    thread::scope(|scope| {
        scope.spawn(|| (0..500).for_each(|id| put(&state, item(id, 0))));
        let mut finish = Some(finish);
        loop {
            select! {
                recv(ready) -> _ => seen += watcher.try_recv().unwrap().map_or(0, |event| event.iter().count()),
                recv(finished) -> _ => break,
            }
            finish.take_if(|_| seen == 500);
        }
    });
    assert_eq!(seen, 500);
}

#[test]
fn a_future_dropped_after_its_wake_up_loses_nothing() {
    let state = state();
    let mut watcher = started(state.watch_all());
    {
        let mut read = pin!(watcher.recv_async());
        assert!(
            read.as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        put(&state, item(1, 0));
    }
    assert_eq!(block_on(watcher.recv_async()).unwrap().revision().get(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tokio_tasks_hear_every_commit_and_then_the_end() {
    let state = state();
    let count = |mut watcher: Watcher| async move {
        let mut seen = 0;
        while let Ok(event) = watcher.recv_async().await {
            seen += event.rows::<Item>().count();
        }
        seen
    };
    let tasks: Vec<_> = (0..50)
        .map(|_| tokio::spawn(count(state.watch_all())))
        .collect();
    (0..300).for_each(|id| put(&state, item(id, 0)));
    drop(state);
    for task in tasks {
        assert_eq!(task.await.unwrap(), 300);
    }
}

#[cfg(feature = "stream")]
#[test]
fn a_stream_yields_what_was_committed_and_then_ends() {
    use futures::StreamExt;

    let state = state();
    let watcher = started(state.watch_all());
    put(&state, item(1, 0));
    drop(state);
    assert_eq!(
        block_on(
            watcher
                .map(|event| event.revision().get())
                .collect::<Vec<_>>()
        ),
        [1]
    );
}

#[test]
fn waiting_for_a_revision_gives_a_snapshot_at_least_that_new() {
    let (state, third) = (state(), Revision::new(3));
    assert_eq!(
        state.wait_for(Revision::new(0)).unwrap().revision().get(),
        0
    );
    assert!(
        state
            .wait_for_timeout(third, Duration::ZERO)
            .unwrap()
            .is_none()
    );
    thread::scope(|scope| {
        let waiters = [
            scope.spawn(|| state.wait_for(third).unwrap()),
            scope.spawn(|| {
                state
                    .wait_for_timeout(third, Duration::from_secs(3600))
                    .unwrap()
                    .unwrap()
            }),
            scope.spawn(|| block_on(state.wait_for_async(third)).unwrap()),
        ];
        // Commits to a private table count too.
        (0..3).for_each(|id| {
            put(
                &state,
                crate::tables::Password {
                    id,
                    text: "x".into(),
                },
            )
        });
        assert_eq!(
            waiters.map(|waiter| waiter.join().unwrap().revision()),
            [third; 3]
        );
    });
    assert_eq!(state.stats().watchers, 0);
}

#[test]
fn a_stopper_made_while_a_poll_is_pending_ends_that_wait() {
    for channel_first in [false, true] {
        let state = state();
        let mut watcher = started(state.watch_all());
        let (bell, rung) = bounded(2);
        let waker = waker(move || bell.send(()).unwrap());
        let context = &mut Context::from_waker(&waker);
        assert!(watcher.poll_recv(context).is_pending());

        let _ready = channel_first.then(|| watcher.channel());
        watcher.stopper().stop();
        assert!(!rung.is_empty());
        let read = watcher.poll_recv(context).map(Result::err);
        assert_eq!(read, Poll::Ready(Some(WatchError::Stopped)));
    }
}

#[test]
fn a_task_that_moves_between_threads_leaves_only_its_last_waker_and_displaces_no_other() {
    let state = state();
    let woken = Arc::new(Mutex::new(Vec::new()));
    let named = |name: usize| {
        let woken = Arc::clone(&woken);
        waker(move || woken.lock().unwrap().push(name))
    };
    let mut moving = started(state.watch_all());
    let mut staying: Vec<_> = (0..20).map(|_| started(state.watch_all())).collect();
    for (name, watcher) in staying.iter_mut().enumerate() {
        thread::scope(|scope| {
            scope.spawn(|| {
                wait(watcher, &named(name));
                wait(&mut moving, &named(100 + name));
            });
        });
    }
    put(&state, item(1, 0));
    let mut woken = woken.lock().unwrap();
    woken.sort();
    assert_eq!(*woken, Vec::from_iter((0..20).chain([119])));
}

#[test]
fn a_halt_ends_every_watcher_with_its_cause_once_what_was_committed_is_delivered() {
    let full = |changes: &orchstate::ChangeSet| match changes.revision().get() {
        1 => Ok(()),
        _ => Err("the disk is full"),
    };
    let state = crate::tables::builder().journal(full).build().unwrap();
    let (mut behind, mut waiting) = (
        started(state.watch_all()),
        started(state.watch_key::<crate::tables::Note>(&0).unwrap()),
    );
    let waiter = std::thread::spawn(move || waiting.recv().unwrap_err());
    put(&state, item(0, 0));
    state.transact(|tx| tx.put(item(0, 1))).unwrap_err();

    let cause = "the journal failed at revision 2: the disk is full";
    assert_eq!(state.stats().halted.as_deref(), Some(cause));
    assert_eq!(behind.recv().unwrap().revision().get(), 1);
    let late = started(state.watch_all()).recv().unwrap_err();
    let unreached = state.wait_for(Revision::new(2)).unwrap_err();
    drop(state);
    for error in [
        unreached,
        behind.recv().unwrap_err(),
        waiter.join().unwrap(),
        late,
    ] {
        assert_eq!(
            error.to_string(),
            format!("cannot read the watcher: its state has halted: {cause}")
        );
    }
}

#[test]
fn a_blocking_read_inside_a_transaction_is_an_error_that_does_not_end_the_watcher() {
    let (state, other) = (state(), state());
    let (mut watcher, mut set) = (
        started(state.watch_all()),
        orchstate::watch::WatchSet::new(),
    );
    set.insert(7, started(state.watch_all()));
    let mut of_other = started(other.watch_all());
    let mut tx = state.begin().unwrap();
    tx.put(item(1, 0)).unwrap();
    assert_eq!(watcher.recv().unwrap_err(), WatchError::InTransaction);
    assert!(matches!(
        set.recv(),
        Some((7, Err(WatchError::InTransaction)))
    ));
    let later = state.wait_for(Revision::new(1));
    assert_eq!(later.unwrap_err(), WatchError::InTransaction);
    assert!(matches!(watcher.recv_timeout(Duration::ZERO), Ok(None)));
    assert!(matches!(
        of_other.recv_timeout(Duration::from_millis(1)),
        Ok(None)
    ));
    tx.commit().unwrap();

    // What is there to be read is given even so.
    let _open = state.begin().unwrap();
    assert_eq!(watcher.recv().unwrap().revision().get(), 1);
    assert!(matches!(set.recv(), Some((7, Ok(_)))));
}
