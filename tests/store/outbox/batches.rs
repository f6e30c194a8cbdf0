//! A plain state's batches.

use orchstate::{Error, State, StoreError, WatchError};
use serde::{Deserialize, Serialize};

use super::{count, increment, plain, refusal, staged};
use crate::record;
use crate::tables::{self, Item, builder, image, item, next, quiet_panic, started};

#[test]
fn nothing_shows_until_its_batch_and_all_earlier_ones_are_confirmed() {
    let (state, mut outbox) = plain();
    let mut watcher = started(state.watch_all());
    let (first, earlier) = staged(&state, &mut outbox);
    let second = state.stage(increment).unwrap();
    let (third, later) = staged(&state, &mut outbox);
    assert!(
        later
            .iter()
            .map(|changes| changes.revision().get())
            .eq([2, 3])
    );

    later.confirm();
    assert!(!first.is_ready() && !third.is_ready() && watcher.try_recv().unwrap().is_none());
    assert_eq!(
        state.prepare(|tx| Ok(count(tx))).unwrap().0 + count(&state.snapshot()),
        0
    );
    let stats = state.stats();
    assert_eq!((stats.revision.get(), stats.staged_commits), (0, 3));
    assert_eq!(
        (stats.batches, stats.batched_commits, stats.largest_batch),
        (2, 3, 2)
    );

    earlier.confirm();
    assert_eq!(
        [first, second, third].map(|ticket| ticket.wait().unwrap()),
        [1, 2, 3]
    );
    let event = next(&mut watcher);
    assert!(
        event
            .rows::<Item>()
            .map(|change| change.revision.get())
            .eq(1..=3)
    );
    assert_eq!(
        (state.stats().staged_commits, state.stats().staged_bytes),
        (0, 0)
    );
}

#[test]
fn a_transaction_that_reads_or_fails_waits_for_what_it_has_read() {
    for is_confirmed in [true, false] {
        let (state, mut outbox) = plain();
        assert!(state.stage(|tx| Ok(count(tx))).unwrap().is_ready());
        let (_, batch) = staged(&state, &mut outbox);
        let read = state.stage(|tx| Ok(count(tx))).unwrap();
        let failed = state.stage(|tx| tx.insert(item(0, 9))).unwrap();
        assert!(!read.is_ready() && !failed.is_ready() && outbox.try_recv().unwrap().is_none());
        if is_confirmed {
            batch.confirm();
            assert_eq!(read.wait(), Ok(1));
            assert!(matches!(refusal(failed), StoreError::RowExists { .. }));
        } else {
            drop(batch);
            for error in [refusal(read), refusal(failed)] {
                assert!(matches!(error, StoreError::Unconfirmed { .. }));
            }
        }
    }
}

#[test]
fn a_failed_batch_halts_the_state_once_the_earlier_ones_are_in() {
    let (state, mut outbox) = plain();
    let mut watcher = started(state.watch_all());
    let [(first, earlier), (second, failing), (third, later)] =
        [(); 3].map(|()| staged(&state, &mut outbox));
    let unsent = state.stage(increment).unwrap();
    later.confirm();
    failing.fail("disk full");
    for (ticket, revision) in [(second, 2), (third, 3), (unsent, 4)] {
        let expected = format!("cannot tell whether revision {revision} is committed: disk full");
        assert_eq!(refusal(ticket).to_string(), expected);
    }
    let cause = String::from("revision 2 was not confirmed: disk full");
    assert_eq!(state.stats().halted.as_ref(), Some(&cause));
    let halted = StoreError::Halted { cause };
    assert_eq!(state.transact(increment), Err(halted.clone().into()));
    assert_eq!(outbox.recv().unwrap_err(), halted);
    assert!(watcher.try_recv().unwrap().is_none());

    earlier.confirm();
    assert_eq!(
        (first.wait(), next(&mut watcher).revision().get()),
        (Ok(1), 1)
    );
    assert!(matches!(watcher.try_recv(), Err(WatchError::Halted(_))));
}

#[test]
fn dropping_the_outbox_tells_every_caller_and_halts_the_state() {
    let (state, mut outbox) = plain();
    let (sent, batch) = staged(&state, &mut outbox);
    let unsent = state.stage(increment).unwrap();
    drop(outbox);
    batch.confirm();
    for error in [refusal(sent), refusal(unsent)] {
        assert!(error.to_string().ends_with("its outbox was dropped"));
    }
    assert!(matches!(
        state.begin(),
        Err(Error::Store(StoreError::Halted { .. }))
    ));
    assert!(matches!(
        started(state.watch_all()).recv(),
        Err(WatchError::Halted(_))
    ));
    assert_eq!(count(&state.snapshot()), 0);
}

#[test]
fn what_is_staged_when_the_state_is_dropped_is_still_committed() {
    let (state, mut outbox) = plain();
    let mut watcher = started(state.watch_all());
    drop(state.stage(increment));
    let ticket = state.stage(increment).unwrap();
    drop(state);
    assert!(watcher.try_recv().unwrap().is_none());
    outbox.recv().unwrap().confirm();
    assert_eq!(outbox.recv().unwrap_err(), StoreError::Closed);
    assert_eq!((ticket.wait(), count(&outbox.snapshot())), (Ok(2), 2));
    drop(outbox);
    assert_eq!(next(&mut watcher).revision().get(), 2);
    assert_eq!(watcher.recv().unwrap_err(), WatchError::Closed);
}

#[test]
fn one_callers_error_panic_or_unencodable_row_affects_no_other() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Forgetful {
        id: u8,
        #[serde(skip)]
        uses: u8,
    }
    record!(Forgetful, "forgetful", id: u8);

    let (state, mut outbox) = builder().table::<Forgetful>().build_with_outbox().unwrap();
    let first = state.stage(increment).unwrap();
    let failed = state.stage(|tx| increment(tx).and_then(|_| tx.insert(item(0, 0))));
    let unencodable = state.stage(|tx| increment(tx).and(tx.put(Forgetful { id: 0, uses: 1 })));
    let panicking = || state.stage::<()>(|tx| increment(tx).map(|_| quiet_panic()));
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(panicking)).unwrap_err();
    let (last, batch) = staged(&state, &mut outbox);
    assert_eq!(batch.iter().count(), 2);
    batch.confirm();
    assert_eq!((first.wait(), last.wait()), (Ok(1), Ok(2)));
    assert!(matches!(failed.unwrap().wait(), Err(Error::Store(_))));
    assert!(matches!(
        unencodable.unwrap().wait(),
        Err(Error::Encoding(_))
    ));
}

#[test]
fn a_compare_and_swap_loses_to_a_commit_in_its_own_batch() {
    let (state, mut outbox) = plain();
    staged(&state, &mut outbox).1.confirm();
    let seen = state
        .snapshot()
        .get::<Item>(&0)
        .unwrap()
        .modified_revision();
    let swap = |value| {
        state
            .stage(|tx| tx.put_if_unchanged(item(0, value), seen))
            .unwrap()
    };
    let (winner, loser) = (swap(7), swap(8));
    outbox.recv().unwrap().confirm();
    assert!(winner.wait().is_ok() && matches!(refusal(loser), StoreError::RowChanged { .. }));
}

#[test]
fn a_confirmation_does_not_wait_for_an_open_transaction_and_a_failure_dooms_it() {
    let (state, mut outbox) = plain();
    let [(first, earlier), (_, later)] = [(); 2].map(|()| staged(&state, &mut outbox));
    let mut tx = state.begin().unwrap();
    assert_eq!(increment(&mut tx), Ok(3));
    earlier.confirm();
    assert_eq!(
        (first.wait(), count(&state.snapshot()), count(&tx)),
        (Ok(1), 1, 3)
    );
    drop(later);
    assert!(matches!(
        tx.commit(),
        Err(Error::Store(StoreError::Unconfirmed { .. }))
    ));
}

#[test]
fn large_commits_follow_each_other_on_the_tip() {
    let ((state, mut outbox), twin) = (plain(), tables::state());
    for round in 0..4 {
        let work = |tx: &mut orchstate::Transaction<'_>| {
            (0..400).try_for_each(|id| match (id + round) % 3 {
                0 => tx.remove::<Item>(&id).map(drop),
                group => tx.put(Item {
                    group: group as u8,
                    ..item(id, round.into())
                }),
            })
        };
        twin.transact(work).unwrap();
        drop(state.stage(work).unwrap());
    }
    outbox.recv().unwrap().confirm();
    let listed = |state: &State| {
        Vec::from_iter(
            state
                .snapshot()
                .find_range(Item::BY_GROUP, ..)
                .unwrap()
                .cloned(),
        )
    };
    assert_eq!(listed(&state), listed(&twin));
}

#[test]
fn a_restore_is_taken_only_until_the_first_batch_is_handed_out() {
    let ((state, mut outbox), empty) = (plain(), image(&tables::state()));
    let ticket = state.stage(increment).unwrap();
    state.restore(&*empty).unwrap();
    assert!(
        refusal(ticket)
            .to_string()
            .ends_with("the state was restored")
    );
    let (ticket, batch) = staged(&state, &mut outbox);
    assert!(matches!(
        state.restore(&*empty),
        Err(Error::Store(StoreError::SkipsJournal { .. }))
    ));
    batch.confirm();
    assert_eq!(ticket.wait(), Ok(1));
}

#[test]
fn a_journal_and_an_outbox_exclude_each_other() {
    let both = builder()
        .journal(|_| Ok::<_, String>(()))
        .build_with_outbox();
    assert_eq!(both.unwrap_err(), StoreError::JournalAndOutbox.into());
}
