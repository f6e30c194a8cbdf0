//! Long queues, many deadlines and chains that branch.

use std::time::Duration;

use orchstate::work::{Deadline, WorkError};
use orchstate::{Error, Machine, Next, Queue, State};

use crate::scaled;
use crate::world::*;

const SYNC: Queue<usize> = Queue::new("sync");

#[test]
#[ignore = "heavy"]
fn a_million_deadlines_become_keys_that_outlive_their_workers_and_a_clock_that_goes_back() {
    const SILENT: Deadline<usize> = Deadline::new("silent");
    let builder = State::builder()
        .queue(SYNC)
        .on_deadline(SILENT, |tx, key| tx.enqueue(SYNC, key));
    let (count, world) = (scaled(1_000_000), World::built_from(builder));
    world.ok(|tx| (0..count).try_for_each(|key| tx.set_deadline(SILENT, key, MINUTE)));
    world.advance(MINUTE * 100);
    assert_eq!(world.ok(|tx| tx.expire()), count);
    assert_eq!(world.ok(|tx| tx.claim(SYNC, usize::MAX)).len(), count);
    world.set_back(MINUTE * 60);
    (0..1000).for_each(|_| assert_eq!(world.ok(|tx| tx.expire()), 0));
    world.advance(Duration::from_secs(301));
    for claim in world.ok(|tx| tx.claim(SYNC, usize::MAX)) {
        world.ok(|tx| tx.finish(&claim, Next::done()));
    }
    assert_eq!(crate::tables_in_use(&world.state), ["orchstate.queues"]);
}

#[test]
#[ignore = "heavy"]
fn a_chain_that_branches_is_refused_before_it_fills_the_memory() {
    let twice = |tx: &mut orchstate::Transaction<'_>| {
        tx.add_machine(ubuntu())
            .and_then(|_| tx.add_machine(ubuntu()))
    };
    let state = State::builder().on_change::<Machine>(move |tx, _| twice(tx).map(drop));
    let error = state.build().unwrap().transact(twice).unwrap_err();
    assert!(
        matches!(
            error,
            Error::Work(WorkError::EndlessChain { of: "changes", .. })
        ),
        "{error}"
    );
}
