//! Callers that give up, futures that nobody polls, and threads that would wait for themselves.

use std::sync::Arc;
use std::task::{Context, Waker};
use std::thread;

use futures::FutureExt;
use orchstate::watch::WatchSet;
use orchstate::work::Standing;
use orchstate::{Error, Outbox, Queue, Revision, State, StoreError, Timestamp, WatchError};
use parking_lot::Mutex;

use super::{count, increment, plain, replica, staged};
use crate::tables::{self, builder, note, started};

const SYNC: Queue<u16> = Queue::new("sync");

fn confirm_all(outbox: &mut Outbox) {
    while let Some(batch) = outbox.try_recv().unwrap() {
        batch.confirm();
    }
}

/// A state with two keys in its queue, whose outbox is full with one commit.
fn with_keys() -> (State, Outbox) {
    let builder = builder().queue(SYNC).outbox_capacity(1);
    let (state, mut outbox) = builder.build_with_outbox().unwrap();
    drop(state.stage(|tx| (1..=2).try_for_each(|key| tx.enqueue(SYNC, key))));
    confirm_all(&mut outbox);
    (state, outbox)
}

fn waiting(state: &State) -> Vec<(u16, u32)> {
    let view = state.snapshot();
    let keys = view.queue_keys(SYNC, Standing::Waiting).unwrap();
    keys.map(|it| (it.key, it.failures)).collect()
}

#[test]
fn keys_that_their_caller_never_received_wait_again_in_their_order() {
    for is_confirmed_first in [false, true] {
        for is_in_transaction in [false, true] {
            let (state, mut outbox) = with_keys();
            let mut future = Box::pin(state.transact_async(|tx| tx.claim(SYNC, 2)));
            assert!(future.as_mut().now_or_never().is_none());
            if is_confirmed_first {
                confirm_all(&mut outbox);
            }
            match is_in_transaction {
                true => {
                    let prepared = state.prepare(|_| {
                        drop(future);
                        Ok(())
                    });
                    drop(prepared.unwrap());
                }
                false => drop(future),
            }
            confirm_all(&mut outbox);
            assert_eq!(waiting(&state), [(1, 0), (2, 0)]);
        }
    }
}

#[test]
fn a_ticket_that_is_waited_for_keeps_its_claims_and_one_that_is_dropped_releases_only_its_own() {
    let (state, mut outbox) = with_keys();
    let undone = state.stage(|tx| {
        let refused = tx.atomically(|tx| {
            tx.claim(SYNC, 1)
                .and(Err::<(), Error>(StoreError::Closed.into()))
        });
        increment(tx).map(|_| refused.is_err())
    });
    confirm_all(&mut outbox);
    // This claim has the id of the one that was taken back.
    let kept = state.stage(|tx| tx.claim(SYNC, 1)).unwrap();
    confirm_all(&mut outbox);
    assert_eq!(kept.wait().unwrap().len(), 1);
    drop((state.stage(|tx| tx.claim(SYNC, 1)).unwrap(), undone));
    confirm_all(&mut outbox);
    assert_eq!(waiting(&state), [(2, 0)]);
}

#[cfg(all(feature = "fleet", feature = "stack"))]
#[test]
fn a_hook_and_an_action_that_their_caller_never_received_are_offered_again() {
    use orchstate::{
        ApplicationSpec, MachineSpec, Nonce, ResourceSpec, StackSpec, Template, Transaction,
    };

    let (state, mut outbox) = plain();
    drop(state.stage(|tx| {
        let db = tx.add_application(ApplicationSpec::new("db"))?;
        let (unit, machine) = (
            tx.add_unit(&db)?,
            tx.add_machine(MachineSpec::new("ubuntu"))?,
        );
        tx.assign_unit(&unit, &machine)?;
        tx.set_provisioned(&machine, format!("i-{machine}"), &Nonce::random())?;
        let template = Template::new().resource("web", ResourceSpec::new("Server"));
        tx.create_stack("shop", StackSpec::new(template))
    }));
    let claim =
        |tx: &mut Transaction<'_>| Ok([tx.claim_hooks(9)?.len(), tx.claim_actions(9)?.len()]);
    assert!(state.transact_async(claim).now_or_never().is_none());
    let again = state.stage(claim).unwrap();
    confirm_all(&mut outbox);
    assert_eq!(again.wait(), Ok([1, 1]));
}

#[test]
#[ignore = "slow"]
fn any_number_of_callers_can_give_up_while_the_claims_of_others_are_being_released() {
    const CALLERS: u16 = 3000;
    // Each release reads the clock in its transaction, and at that moment the next caller gives up.
    let tickets = Arc::new(Mutex::new(Vec::new()));
    let remaining = Arc::clone(&tickets);
    let give_up = move || {
        let ticket = remaining.lock().pop();
        drop(ticket);
        Timestamp::UNIX_EPOCH
    };
    let builder = builder().queue(SYNC).clock(give_up.clone());
    let (state, mut outbox) = builder.build_with_outbox().unwrap();
    let claim = |key| state.stage(|tx| tx.enqueue(SYNC, key).and_then(|()| tx.claim(SYNC, 1)));
    let staged = Vec::from_iter((0..CALLERS).map(|key| claim(key).unwrap()));
    *tickets.lock() = staged;
    give_up();
    confirm_all(&mut outbox);
    assert_eq!(waiting(&state).len(), usize::from(CALLERS));
}

#[cfg(feature = "stack")]
#[test]
fn a_ticket_from_a_lost_history_releases_nothing_in_the_new_one() {
    use orchstate::{ResourceSpec, StackSpec, Template};

    let (state, mut outbox) = replica();
    let mut apply_all = || {
        while let Some(batch) = outbox.try_recv().unwrap() {
            assert!(batch.iter().all(|changes| state.apply(changes).is_ok()));
            batch.confirm();
        }
    };
    let template = Template::new().resource("web", ResourceSpec::new("Server"));
    drop(state.stage(|tx| tx.create_stack("shop", StackSpec::new(template))));
    apply_all();
    let backup = tables::image(&state);
    let lost = state.stage(|tx| tx.claim_actions(1)).unwrap();
    apply_all();
    state.restore_backup(&*backup).unwrap();

    // The action has the same id and attempt in both histories.
    let held = state.stage(|tx| tx.claim_actions(1)).unwrap();
    drop(lost);
    apply_all();
    assert_eq!(held.wait().unwrap().len(), 1);
    assert_eq!(state.snapshot().actions_in_flight().count(), 1);
}

#[test]
fn a_wait_for_a_ticket_or_a_batch_inside_a_transaction_is_an_error() {
    let refusal = StoreError::InTransaction;
    for (state, mut outbox) in [plain(), replica()] {
        let ready = state.stage(|tx| Ok(count(tx))).unwrap();
        let unconfirmed = state.stage(increment).unwrap();
        let _open = state.begin().unwrap();
        assert_eq!(ready.wait(), Ok(0));
        assert_eq!(unconfirmed.wait(), Err(refusal.clone().into()));
        outbox.recv().unwrap().confirm();
        assert_eq!(outbox.recv().unwrap_err(), refusal);
    }
}

#[test]
fn futures_that_wait_for_room_and_are_not_polled_again_hold_up_no_writer() {
    let (state, mut outbox) = builder().outbox_bytes(1000).build_with_outbox().unwrap();
    drop(state.stage(|tx| tx.put(note(0, &"x".repeat(5000)))));
    let mut absent = [(); 40].map(|()| Box::pin(state.transact_async(increment)));
    let mut behind = Box::pin(state.transact_async(increment));
    for future in absent.iter_mut().chain([&mut behind]) {
        assert!(future.as_mut().now_or_never().is_none());
    }
    thread::scope(|scope| {
        scope.spawn(|| futures::executor::block_on(behind).unwrap());
        scope.spawn(|| state.transact(increment).unwrap());
        while count(&state.snapshot()) < 2 {
            outbox.recv().unwrap().confirm();
        }
    });
    // They still have their places.
    for future in &mut absent {
        assert!(future.as_mut().now_or_never().is_none());
        confirm_all(&mut outbox);
    }
    assert_eq!(count(&state.snapshot()), 42);
}

#[test]
fn a_task_that_keeps_losing_the_writers_lock_never_blocks_and_holds_up_no_thread() {
    let state = tables::state();
    let mut task = Box::pin(state.transact_async(increment));
    for _ in 0..20 {
        let open = state.begin().unwrap();
        let poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(thread::scope(|scope| scope.spawn(poll).join().unwrap()).is_pending());
        drop(open);
    }
    assert_eq!(
        futures::executor::block_on(state.transact_async(increment)),
        Ok(1)
    );
    assert_eq!(futures::executor::block_on(task), Ok(2));
}

#[test]
fn a_thread_that_would_wait_for_its_own_batch_gets_an_error_and_can_go_on() {
    let held = Error::from(StoreError::HoldsBatch);
    let waits: [&(dyn Fn(&State) + Sync); 6] = [
        &|state| assert_eq!(state.transact(increment), Err(held.clone())),
        &|state| assert_eq!(state.begin().unwrap().commit(), Err(held.clone())),
        &|state| assert_eq!(state.stage(|_| Ok(())).unwrap().wait(), Err(held.clone())),
        &|state| {
            assert_eq!(
                state.wait_for(Revision::new(1)).unwrap_err(),
                WatchError::HoldsBatch
            )
        },
        &|state| {
            assert_eq!(
                started(state.watch_all()).recv().unwrap_err(),
                WatchError::HoldsBatch
            )
        },
        &|state| {
            let mut set = WatchSet::from_iter([(7, started(state.watch_all()))]);
            assert!(matches!(set.recv(), Some((7, Err(WatchError::HoldsBatch)))));
        },
    ];
    thread::scope(|scope| {
        for wait in waits {
            scope.spawn(move || {
                let (state, mut outbox) = plain();
                let (ticket, batch) = staged(&state, &mut outbox);
                wait(&state);
                batch.confirm();
                assert_eq!(
                    (ticket.wait(), state.transact(|tx| Ok(count(tx)))),
                    (Ok(1), Ok(1))
                );
            });
        }
    });
}

#[test]
fn a_thread_that_has_passed_its_batch_on_can_wait_for_it() {
    let (state, mut outbox) = plain();
    let (_, batch) = staged(&state, &mut outbox);
    thread::scope(|scope| {
        scope.spawn(move || {
            assert_eq!(batch.iter().len(), 1);
            let next = outbox.recv().unwrap();
            [batch, next]
                .into_iter()
                .for_each(orchstate::Batch::confirm);
        });
        assert_eq!(state.transact(increment), Ok(2));
    });
}
