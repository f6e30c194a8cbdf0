//! A writer that is alone stores its own commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use futures::FutureExt;
use orchstate::{Outbox, State};
use parking_lot::Mutex;

use super::{count, increment, plain};
use crate::tables::quiet_panic;

/// A state whose lone writers confirm their own batches, and how many they have confirmed.
fn self_served() -> (State, Arc<Mutex<Outbox>>, Arc<AtomicUsize>) {
    let (state, outbox) = plain();
    let (outbox, served) = (Arc::new(Mutex::new(outbox)), Arc::new(AtomicUsize::new(0)));
    let (shared, counted) = (Arc::downgrade(&outbox), Arc::clone(&served));
    outbox.lock().on_lone_commit(move || {
        let batch = shared.upgrade().unwrap().lock().try_recv();
        batch.unwrap().unwrap().confirm();
        counted.fetch_add(1, Ordering::Relaxed);
    });
    (state, outbox, served)
}

#[test]
fn a_lone_writer_needs_no_reader_and_wakes_none() {
    let (state, outbox, served) = self_served();
    let woken = outbox.lock().channel();
    assert_eq!(state.transact(increment), Ok(1));
    let mut tx = state.begin().unwrap();
    increment(&mut tx).unwrap();
    tx.commit().unwrap();
    assert_eq!(
        (count(&state.snapshot()), served.load(Ordering::Relaxed)),
        (2, 2)
    );
    assert!(woken.is_empty());
}

#[test]
fn a_caller_that_must_not_block_leaves_its_commit_to_the_reader() {
    let (state, outbox, served) = self_served();
    let woken = outbox.lock().channel();
    let _ticket = state.stage(increment).unwrap();
    woken.try_recv().unwrap();
    outbox.lock().recv().unwrap().confirm();
    assert!(state.transact_async(increment).now_or_never().is_none());
    woken.try_recv().unwrap();
    assert_eq!(served.load(Ordering::Relaxed), 0);
}

#[test]
fn the_reader_gets_a_commit_that_a_lone_writer_has_left() {
    for drain in [|| {}, || quiet_panic()] {
        let (state, mut outbox) = plain();
        outbox.on_lone_commit(drain);
        let woken = outbox.channel();
        let writer = thread::spawn(move || state.transact(increment));
        woken.recv().unwrap();
        outbox.recv().unwrap().confirm();
        assert_eq!(writer.join().unwrap(), Ok(1));
    }
}
