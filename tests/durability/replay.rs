//! A journal, or an image and the rest of the journal, gives back the state that wrote it.

use std::collections::BTreeSet;

use orchstate::{StackLimits, State};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::operations::{OPERATIONS, Step, step, transact};
use crate::populate::populate;
use crate::reading::{everything, tear_down};
use crate::recorder::{Recorder, replay, to_bytes};
use crate::support;
use crate::tables::{builder, image};

fn recorder() -> Recorder {
    let limits = StackLimits::new().events(20).deleted_stacks(1);
    Recorder::new(builder().stack_limits(limits).seed(1))
}

fn transactions(most: usize) -> impl Strategy<Value = Vec<Vec<Step>>> {
    prop::collection::vec(prop::collection::vec(step(), 1..4), 0..most)
}

#[track_caller]
fn assert_same(copy: &State, original: &State) {
    let (copy, original) = (copy.snapshot(), original.snapshot());
    assert_eq!(everything(&copy), everything(&original));
    assert_eq!(copy.digest().unwrap(), original.digest().unwrap());
}

proptest! {
    #![proptest_config(support::config(16))]

    #[test]
    fn a_recovered_state_is_the_same_and_behaves_alike(
        starts_busy: bool,
        past in transactions(80),
        image_after: Index,
        future in transactions(30),
    ) {
        let original = recorder();
        if starts_busy {
            populate(&original.state).unwrap();
        }
        let mut snapshots = vec![original.state.snapshot()];
        for (now, steps) in past.iter().enumerate() {
            original.set_clock(now);
            transact(&original.state, steps).unwrap();
            snapshots.push(original.state.snapshot());
        }

        let (journal, replayed, restored) = (original.journal(), recorder(), recorder());
        replay(&replayed.state, &to_bytes(&journal)).unwrap();
        let mut bytes = Vec::new();
        image_after.get(&snapshots).write_image(&mut bytes).unwrap();
        let revision = restored.state.restore(&*bytes).unwrap();
        replay(&restored.state, &to_bytes(&journal[revision.get() as usize..])).unwrap();
        for host in [&original, &replayed, &restored] {
            host.set_clock(past.len());
        }
        assert_same(&replayed.state, &original.state);
        // A restore is a takeover, which shifts the times of day at which leases end. So all three
        // take over at one moment before the restored state is compared.
        for host in [&original, &replayed, &restored] {
            host.state.take_over().unwrap();
        }
        let copies = [&replayed, &restored];
        for copy in copies {
            assert_same(&copy.state, &original.state);
            prop_assert!(image(&copy.state) == image(&original.state));
            prop_assert!(copy.journal().is_empty());
        }

        // With one restore each, all three issue the same ids from here on.
        for state in [&original.state, &replayed.state] {
            state.restore(&*image(state)).unwrap(); }
        for host in [&original, &replayed, &restored] {
            host.state.take_over().unwrap();
        }
        for (later, steps) in future.iter().enumerate() {
            let run = |host: &Recorder| {
                host.set_clock(past.len() + later);
                transact(&host.state, steps).unwrap()
            };
            let answers = run(&original);
            for copy in copies {
                prop_assert_eq!(&run(copy), &answers);
            }
        }
        copies.iter().for_each(|copy| assert_same(&copy.state, &original.state));
        if !future.is_empty() {
            tear_down(&original.state);
            for copy in copies {
                tear_down(&copy.state);
                assert_same(&copy.state, &original.state);
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn random_histories_commit_every_kind_of_operation() {
    let mut unseen: BTreeSet<_> = OPERATIONS.iter().map(|(name, _)| *name).collect();
    let (mut runner, step) = (TestRunner::deterministic(), step());
    for _ in 0..40 {
        let host = recorder();
        populate(&host.state).unwrap();
        for now in 0..160 {
            let step = step.new_tree(&mut runner).unwrap().current();
            let before = host.state.snapshot().revision();
            host.set_clock(now / 2);
            transact(&host.state, std::slice::from_ref(&step)).unwrap();
            if let Step::BuiltIn(name, _) = step
                && host.state.snapshot().revision() > before
            {
                unseen.remove(name);
            }
        }
        if unseen.is_empty() {
            break;
        }
    }
    assert_eq!(unseen, BTreeSet::new());
}
