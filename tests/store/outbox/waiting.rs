//! Waiting: for batches, for room and for the writer's lock, in threads and in tasks.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use orchstate::{Error, Outbox, State, StoreError};

use super::{count, increment, plain, staged};
use crate::tables::{self, builder, note};

/// An async increment that is polled only when it has been woken.
struct Task<'a> {
    future: Pin<Box<dyn Future<Output = Result<u32, Error>> + Send + 'a>>,
    is_woken: Arc<Flag>,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl<'a> Task<'a> {
    fn started(state: &'a State) -> Self {
        let mut task = Self {
            future: Box::pin(state.transact_async(increment)),
            is_woken: Arc::new(Flag(true.into())),
        };
        assert!(task.run().is_pending());
        task
    }

    fn run(&mut self) -> Poll<Result<u32, Error>> {
        if !self.is_woken.0.swap(false, Ordering::SeqCst) {
            return Poll::Pending;
        }
        let waker = Waker::from(Arc::clone(&self.is_woken));
        self.future.as_mut().poll(&mut Context::from_waker(&waker))
    }
}

#[test]
#[ignore = "slow"]
fn many_threads_commit_through_one_that_drains() {
    let (state, mut outbox) = builder().outbox_capacity(3).build_with_outbox().unwrap();
    let drain = thread::spawn(move || {
        let copy = tables::state();
        while let Ok(batch) = outbox.recv() {
            batch
                .iter()
                .for_each(|changes| _ = copy.apply(changes).unwrap());
            batch.confirm();
        }
        count(&copy.snapshot())
    });
    let commit = |_| assert!(state.transact(increment).unwrap() <= count(&state.snapshot()));
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| (0..200).for_each(commit))));
    assert!(state.stats().largest_batch <= 3);
    drop(state);
    assert_eq!(drain.join().unwrap(), 1600);
}

#[tokio::test]
async fn tasks_and_the_outbox_share_one_thread() {
    let (state, mut outbox) = plain();
    let spawn = |state: State| tokio::spawn(async move { state.transact_async(increment).await });
    let tasks = Vec::from_iter(std::iter::repeat_n(state, 10_000).map(spawn));
    while let Ok(batch) = outbox.recv_async().await {
        batch.confirm();
    }
    let counts = futures::future::join_all(tasks).await;
    assert!(
        counts
            .into_iter()
            .map(|it| it.unwrap().unwrap())
            .eq(1..=10_000)
    );
}

#[test]
fn writers_wait_for_room_in_turn_and_one_that_gives_up_passes_it_on() {
    let (state, mut outbox) = builder().outbox_capacity(1).build_with_outbox().unwrap();
    let (_, batch) = staged(&state, &mut outbox);
    let [gives_up, mut second, mut third] = [(); 3].map(|()| Task::started(&state));
    assert_eq!(
        state.stage(increment).unwrap_err(),
        StoreError::OutboxFull.into()
    );
    batch.confirm();
    let mut newcomer = Task::started(&state);
    assert!(outbox.try_recv().unwrap().is_none());

    drop(gives_up);
    for (task, expected) in [(&mut second, 2), (&mut third, 3), (&mut newcomer, 4)] {
        assert!(task.run().is_pending());
        outbox.try_recv().unwrap().unwrap().confirm();
        assert_eq!(task.run(), Poll::Ready(Ok(expected)));
    }
}

#[test]
fn the_bytes_that_are_staged_are_bounded_and_a_halt_reaches_those_who_wait() {
    let (state, outbox) = builder().outbox_bytes(1000).build_with_outbox().unwrap();
    drop(
        state
            .stage(|tx| tx.put(note(0, &"x".repeat(5000))))
            .unwrap(),
    );
    let mut waiting = Task::started(&state);
    assert_eq!(state.stats().staged_commits, 1);
    outbox.halt("no disk");
    let cause = "no disk".into();
    assert_eq!(
        waiting.run(),
        Poll::Ready(Err(StoreError::Halted { cause }.into()))
    );
}

#[test]
fn a_caller_that_gives_up_does_not_undo_its_transaction() {
    let (state, mut outbox) = plain();
    drop(state.transact_async(increment));
    drop(Task::started(&state));
    let mut ticket = state.stage(increment).unwrap();
    assert!(!ticket.is_ready_within(Duration::ZERO));
    outbox.recv().unwrap().confirm();
    assert!(ticket.is_ready_within(Duration::MAX) && ticket.wait() == Ok(2));
}

#[test]
fn a_task_does_not_block_while_a_thread_has_a_transaction_open() {
    let state = tables::state();
    let tx = state.begin().unwrap();
    let poll_often = || {
        let mut task = Task::started(&state);
        for _ in 0..100 {
            task.is_woken.0.store(true, Ordering::SeqCst);
            assert!(task.run().is_pending());
        }
        task
    };
    let mut task = thread::scope(|scope| scope.spawn(poll_often).join().unwrap());
    drop(tx);
    assert_eq!(task.run(), Poll::Ready(Ok(1)));
}

#[test]
fn a_thread_that_commits_in_a_loop_does_not_starve_a_task() {
    let (state, is_done) = (tables::state(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::SeqCst) {
                let _open = state.begin().unwrap();
                (0..100).for_each(|_| thread::yield_now());
            }
        });
        for expected in 1..=20 {
            assert_eq!(
                futures::executor::block_on(state.transact_async(increment)),
                Ok(expected)
            );
        }
        is_done.store(true, Ordering::SeqCst);
    });
}

#[test]
fn the_channel_is_ready_while_there_is_a_batch_or_an_end() {
    let (state, mut outbox) = plain();
    drop(state.stage(increment));
    let ready = outbox.channel();
    for _ in 0..2 {
        assert!(!ready.is_empty());
        outbox.try_recv().unwrap().unwrap().confirm();
        assert!(ready.is_empty() && outbox.recv_timeout(Duration::ZERO).unwrap().is_none());
        drop(state.stage(increment));
    }
    drop(state);
    ready.recv().unwrap();
    outbox.try_recv().unwrap().unwrap().confirm();
    assert!(ready.try_recv().is_ok() && outbox.try_recv().is_err() && ready.try_recv().is_ok());
}

/// How many commits each of four looping tasks gets into 200 batches.
fn shares(state: &State, outbox: &mut Outbox, mut between: impl FnMut()) -> [u32; 4] {
    let (mut tasks, mut shares) = ([(); 4].map(|()| Task::started(state)), [0; 4]);
    for _ in 0..200 {
        outbox.try_recv().unwrap().unwrap().confirm();
        between();
        for (task, share) in tasks.iter_mut().zip(&mut shares) {
            if task.run().is_ready() {
                (*task, *share) = (Task::started(state), *share + 1);
            }
        }
    }
    shares
}

#[test]
fn writers_take_turns_whichever_limit_is_reached() {
    for builder in [builder().outbox_capacity(1), builder().outbox_bytes(1)] {
        let (state, mut outbox) = builder.build_with_outbox().unwrap();
        assert_eq!(shares(&state, &mut outbox, || ()), [50; 4]);
    }
}

#[test]
fn one_who_stages_and_those_who_wait_do_not_starve_each_other() {
    let (state, mut outbox) = builder().outbox_capacity(1).build_with_outbox().unwrap();
    let mut staged = 0;
    let refill = || staged += std::iter::from_fn(|| state.stage(increment).ok()).count();
    assert_eq!(shares(&state, &mut outbox, refill), [25; 4]);
    assert_eq!(staged, 100);
}

#[test]
fn a_writer_that_waits_for_room_is_woken_with_no_lock_held() {
    struct Probe(State, AtomicBool);

    impl Wake for Probe {
        fn wake(self: Arc<Self>) {
            (self.1).store(self.0.prepare(|_| Ok(())).is_ok(), Ordering::SeqCst);
        }
    }

    let (state, mut outbox) = builder().outbox_capacity(1).build_with_outbox().unwrap();
    let (_, batch) = staged(&state, &mut outbox);
    let (mut first, mut second) = (Task::started(&state), Task::started(&state));
    let probe = Arc::new(Probe(state.clone(), false.into()));
    let waker = Waker::from(Arc::clone(&probe));
    assert!(
        (second
            .future
            .as_mut()
            .poll(&mut Context::from_waker(&waker)))
        .is_pending()
    );
    batch.confirm();
    assert!(first.run().is_pending());
    assert!(probe.1.load(Ordering::SeqCst));
}

#[cfg(feature = "stream")]
#[test]
fn a_stream_yields_each_batch_and_ends_with_its_state() {
    use futures::{FutureExt, StreamExt};

    let (state, mut outbox) = plain();
    assert!(outbox.next().now_or_never().is_none());
    let ticket = state.stage(increment).unwrap();
    let batch = outbox.next().now_or_never().unwrap().unwrap();
    batch.confirm();
    assert_eq!(ticket.wait().unwrap(), 1);
    drop(state);
    assert!(outbox.next().now_or_never().unwrap().is_none());
}
