//! The journal in memory.

use orchstate::testing::{Crash, FindingKind, Journal, Tear};
use orchstate::{Error, State};

use crate::found;

fn draw(state: &State) -> Result<u64, Error> {
    state.transact(|tx| tx.next_id("jobs"))
}

#[test]
fn a_crash_keeps_none_part_or_all_of_its_commit_and_the_next_state_goes_on() {
    for (tear, next) in [(Tear::Nothing, 2), (Tear::Part(200), 2), (Tear::Whole, 3)] {
        let journal = Journal::new();
        let state = journal.open(State::builder()).unwrap();
        journal.crash(Crash { after: 2, tear });
        assert_eq!(
            [(); 3].map(|()| draw(&state).ok()),
            [Some(0), Some(1), None]
        );
        assert!(journal.is_down());
        journal
            .check_kept(&state.snapshot(), State::builder())
            .unwrap();
        for expected in next..next + 2 {
            assert_eq!(draw(&journal.open(State::builder()).unwrap()), Ok(expected));
        }
    }
}

#[test]
fn a_batch_can_be_cut_between_its_commits_and_none_is_then_acknowledged() {
    let journal = Journal::new();
    let (state, mut outbox) = journal.open_with_outbox(State::builder()).unwrap();
    journal.crash(Crash {
        after: 1,
        tear: Tear::Nothing,
    });
    let tickets = [(); 2].map(|()| state.stage(|tx| tx.next_id("jobs")).unwrap());
    assert!(!journal.store(outbox.try_recv().unwrap().unwrap()));
    assert!(tickets.into_iter().all(|it| it.wait().is_err()));
    assert_eq!(draw(&journal.open(State::builder()).unwrap()), Ok(1));
}

#[test]
fn a_checkpoint_keeps_the_later_commits_and_each_moment_since_can_be_opened() {
    let journal = Journal::new();
    let state = journal.open(State::builder()).unwrap();
    draw(&state).unwrap();
    let early = state.snapshot();
    (0..2).for_each(|_| _ = draw(&state));
    journal.checkpoint(&early).unwrap();
    for seen in [State::new().snapshot(), early, state.snapshot()] {
        assert_eq!(journal.check_kept(&seen, State::builder()), Ok(()));
    }
    let next = journal
        .moments()
        .map(|it| draw(&it.open(State::builder()).unwrap()).unwrap());
    assert_eq!(Vec::from_iter(next), [1, 2, 3]);

    let _rival = journal.open(State::builder()).unwrap();
    assert!(draw(&state).is_err());
}

#[test]
fn a_batch_that_is_confirmed_without_being_stored_is_found_lost() {
    let journal = Journal::new();
    let (state, mut outbox) = journal.open_with_outbox(State::builder()).unwrap();
    let ticket = state.stage(|tx| tx.next_id("jobs")).unwrap();
    outbox.try_recv().unwrap().unwrap().confirm();
    assert_eq!(ticket.wait(), Ok(0));
    assert_eq!(
        found(journal.check_kept(&state.snapshot(), State::builder())),
        FindingKind::Lost
    );
}

#[test]
fn of_two_states_with_outboxes_only_the_first_to_store_goes_on() {
    let journal = Journal::new();
    let mut rivals = [(); 2].map(|()| journal.open_with_outbox(State::builder()).unwrap());
    let stored = rivals.each_mut().map(|(state, outbox)| {
        let _ticket = state.stage(|tx| tx.next_id("jobs")).unwrap();
        journal.store(outbox.try_recv().unwrap().unwrap())
    });
    assert_eq!(stored, [true, false]);
    assert_eq!(draw(&journal.open(State::builder()).unwrap()), Ok(1));
}
