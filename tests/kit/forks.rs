//! Forks of a state.

use orchstate::testing::{Journal, ManualClock};
use orchstate::{MachineSpec, Queue, State};

use crate::tables::{Item, builder, item, put, started};

const SYNC: Queue<u16> = Queue::new("sync");

#[test]
fn a_fork_has_the_rows_and_callbacks_and_neither_sees_the_others_writes() {
    let journal = Journal::new();
    let builder = builder()
        .queue(SYNC)
        .on_change::<Item>(|tx, it| tx.enqueue(SYNC, *it.key));
    let state = journal.open(builder).unwrap();
    put(&state, item(1, 1));
    let (fork, mut watcher) = (state.fork(), started(state.watch_all()));
    assert_eq!(fork.snapshot().position(), state.snapshot().position());
    let row = |of: &State| std::ptr::from_ref::<Item>(&of.snapshot().get::<Item>(&1).unwrap());
    assert_eq!(row(&fork), row(&state));

    let mut own = started(fork.watch_all());
    put(&fork, item(2, 1));
    assert!(watcher.try_recv().unwrap().is_none() && journal.commits().len() == 1);
    put(&state, item(3, 1));
    assert_eq!(own.try_recv().unwrap().unwrap().iter().count(), 1);
    assert_ne!(fork.snapshot().position(), state.snapshot().position());
    let queued = |of: &State| {
        Vec::from_iter(
            of.transact(|tx| tx.claim(SYNC, 9))
                .unwrap()
                .iter()
                .map(|it| *it.key()),
        )
    };
    assert_eq!([queued(&fork), queued(&state)], [[1, 2], [1, 3]]);
}

#[test]
fn a_fork_of_a_replica_or_in_a_transaction_writes_by_itself_on_what_is_published() {
    let (state, _outbox) = builder().replica().build_with_outbox().unwrap();
    let staged = state.stage(|tx| tx.put(item(1, 1)).map(|()| put(&state.fork(), item(2, 1))));
    assert!(!staged.unwrap().is_ready());
    assert_eq!(state.fork().snapshot().count::<Item>(), 0);
}

#[test]
fn forks_issue_ids_of_their_own_and_those_of_a_seeded_state_repeat_between_runs() {
    let labels = || {
        let state = ManualClock::new().builder().build().unwrap();
        let fork = state.fork();
        [state.fork(), fork.fork(), fork, state].map(|it| {
            let label = it.transact(|tx| {
                tx.add_machine(MachineSpec::new("ubuntu"))
                    .and_then(|id| Ok(tx.machine(&id)?.label()))
            });
            label.unwrap()
        })
    };
    assert_eq!(labels(), labels());
    assert_eq!(std::collections::BTreeSet::from(labels()).len(), 4);
}
