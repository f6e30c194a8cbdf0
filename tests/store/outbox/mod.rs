//! Group commit: staging, confirming and giving up.

mod against_model;
mod batches;
mod giving_up;
mod lone_writers;
mod replicas;
mod waiting;

use orchstate::{Batch, Error, Outbox, State, StoreError, Ticket};

use crate::tables::{Item, builder, item};

fn plain() -> (State, Outbox) {
    builder().build_with_outbox().unwrap()
}

fn replica() -> (State, Outbox) {
    builder().replica().build_with_outbox().unwrap()
}

/// The value of item 0, which counts the commits that `increment` has made.
fn count(view: &orchstate::View) -> u32 {
    view.get::<Item>(&0).map_or(0, |item| item.value)
}

fn increment(tx: &mut orchstate::Transaction<'_>) -> Result<u32, Error> {
    let count = count(tx) + 1;
    tx.put(item(0, count)).map(|()| count)
}

/// Stages an increment, and takes the batch that ends with it.
fn staged(state: &State, outbox: &mut Outbox) -> (Ticket<u32>, Batch) {
    (
        state.stage(increment).unwrap(),
        outbox.try_recv().unwrap().unwrap(),
    )
}

#[track_caller]
fn refusal<T>(ticket: Ticket<T>) -> StoreError {
    assert!(ticket.is_ready());
    match ticket.wait().err() {
        Some(Error::Store(error)) => error,
        other => panic!("{other:?}"),
    }
}
