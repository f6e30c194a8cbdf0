//! A replica's batches, which `apply` settles.

use orchstate::{Batch, ChangeSet, State, StoreError};

use super::{count, increment, refusal, replica, staged};
use crate::tables::{self, builder, image, item};

fn proposed(batch: Batch) -> ChangeSet {
    let changes = batch.iter().next().unwrap().clone();
    batch.confirm();
    changes
}

fn rival(state: &State) -> ChangeSet {
    state.prepare(|tx| tx.put(item(0, 100))).unwrap().1.unwrap()
}

#[test]
fn only_applying_a_change_set_publishes_it_and_only_in_order() {
    let (state, mut outbox) = replica();
    let [(first, one), (second, two)] = [(); 2].map(|()| staged(&state, &mut outbox));
    let (one, two) = (proposed(one), proposed(two));
    assert!(state.apply(&two).is_err() && !first.is_ready());
    state
        .apply(&ChangeSet::from_bytes(one.as_bytes()).unwrap())
        .unwrap();
    assert!(state.apply(&one).is_err() && !second.is_ready());
    state.apply(&two).unwrap();
    assert_eq!((first.wait(), second.wait()), (Ok(1), Ok(2)));
}

#[test]
fn a_rival_makes_all_that_is_staged_lose_and_the_replica_carries_on() {
    let (state, mut outbox) = replica();
    let (sent, stale) = staged(&state, &mut outbox);
    let unsent = state.stage(increment).unwrap();
    let read = state.stage(|tx| Ok(count(tx))).unwrap();
    state.apply(&rival(&state)).unwrap();
    for ticket in [sent, unsent, read] {
        assert!(matches!(refusal(ticket), StoreError::Lost { .. }));
    }
    let (ticket, batch) = staged(&state, &mut outbox);
    drop(stale);
    state.apply(&proposed(batch)).unwrap();
    assert_eq!(ticket.wait(), Ok(101));
}

#[test]
fn a_dropped_batch_takes_only_later_ones_with_it_and_may_still_be_applied() {
    let (state, mut outbox) = replica();
    let [(first, one), (second, two)] = [(); 2].map(|()| staged(&state, &mut outbox));
    let late = two.iter().next().unwrap().clone();
    drop(two);
    assert!(matches!(refusal(second), StoreError::Unconfirmed { .. }));
    let (again, _batch) = staged(&state, &mut outbox);
    state.apply(&proposed(one)).unwrap();
    state.apply(&late).unwrap();
    assert!(first.wait() == Ok(1) && matches!(refusal(again), StoreError::Lost { .. }));
    assert_eq!((count(&state.snapshot()), state.stats().halted), (2, None));
}

#[test]
fn a_restore_a_lost_leadership_or_the_end_of_the_state_leaves_proposals_in_doubt() {
    let (state, mut outbox) = replica();
    let propose = |outbox: &mut _| {
        let (ticket, batch) = staged(&state, outbox);
        batch.confirm();
        ticket
    };
    let restored = propose(&mut outbox);
    state.restore(&*image(&tables::state())).unwrap();
    let deposed = propose(&mut outbox);
    outbox.fail_staged("it no longer leads");
    let orphaned = propose(&mut outbox);
    drop(state);
    for (ticket, reason) in [
        (restored, "restored"),
        (deposed, "leads"),
        (orphaned, "dropped"),
    ] {
        let error = refusal(ticket).to_string();
        assert!(error.starts_with("cannot tell whether revision 1") && error.ends_with(reason));
    }
}

#[test]
fn a_rival_with_the_same_seed_is_not_taken_for_its_own_commit() {
    let (state, mut outbox) = builder().seed(1).replica().build_with_outbox().unwrap();
    let (ticket, _batch) = staged(&state, &mut outbox);
    state
        .apply(&rival(&builder().seed(1).build().unwrap()))
        .unwrap();
    assert!(matches!(refusal(ticket), StoreError::Lost { .. }));
    assert_eq!(count(&state.snapshot()), 100);
}
