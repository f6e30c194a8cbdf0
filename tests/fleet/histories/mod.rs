//! Random histories in which hooks are claimed and reported late, fail, and race with
//! destruction, refreshes and lost leases. The engine is held against a naive model after every step.

mod checks;
mod model;
mod order;
mod run;

use orchstate::testing::{FleetOperation, strategy};
use proptest::prelude::*;

use crate::support;
use run::Run;

/// Each number picks from whatever exists when the step is taken.
#[derive(Clone, Copy, Debug)]
enum Step {
    Ask(FleetOperation),
    /// Starts an instance for each machine that lacks one.
    Provision,
    Wait {
        seconds: u64,
        expire: bool,
    },
    Claim(usize),
    /// Claims a `changed`, and has its remote unit write again while it is in flight.
    Interrupt(usize),
    Report {
        hook: usize,
        fails: bool,
        write: Option<Write>,
    },
    /// Claims and reports several hooks in a row, so that histories get somewhere.
    Work {
        first: usize,
        hooks: usize,
        /// Whether each writes something new in all its relations.
        chatty: bool,
    },
    /// Has one unit run many hooks, with more trouble before each.
    Pester {
        unit: usize,
        trouble: usize,
    },
    /// Replaces the state with its own image.
    Restart,
}

#[derive(Clone, Copy, Debug)]
struct Write {
    relation: usize,
    as_leader: bool,
    value: &'static str,
}

fn write() -> impl Strategy<Value = Write> {
    let value = prop::sample::select(&["", "a", "b", "c"][..]);
    (0..12usize, any::<bool>(), value).prop_map(|(relation, as_leader, value)| Write {
        relation,
        as_leader,
        value,
    })
}

fn step() -> impl Strategy<Value = Step> {
    let pick = || 0..60usize;
    let flagged = |chance| (pick(), prop::bool::weighted(chance));
    let report = (flagged(0.25), prop::option::of(write()));
    prop_oneof![
        64 => strategy::fleet_request().prop_map(Step::Ask),
        12 => Just(Step::Provision),
        2 => (1..90u64, any::<bool>()).prop_map(|(seconds, expire)| Step::Wait { seconds, expire }),
        16 => pick().prop_map(Step::Claim),
        4 => pick().prop_map(Step::Interrupt),
        14 => report.prop_map(|((hook, fails), write)| Step::Report { hook, fails, write }),
        16 => (flagged(0.3), 1..16usize).prop_map(|((first, chatty), hooks)| Step::Work { first, hooks, chatty }),
        1 => (pick(), 1..16usize).prop_map(|(unit, trouble)| Step::Pester { unit, trouble }),
        1 => Just(Step::Restart),
    ]
}

fn play(steps: &[Step]) -> Run {
    let mut run = Run::new();
    steps.iter().for_each(|step| run.take(*step));
    run
}

proptest! {
    #![proptest_config(support::config(32))]

    #[test]
    fn a_history_comes_to_rest_with_everything_delivered(
        steps in prop::collection::vec(step(), 0..160),
    ) {
        let mut run = play(&steps);
        run.settle();
        checks::at_rest(&run.world.view(), &run.model);
        run.check_follower();
    }

    #[test]
    fn destroying_everything_at_any_moment_leaves_nothing(
        steps in prop::collection::vec(step(), 0..160),
    ) {
        let mut run = play(&steps);
        run.destroy_everything();
        run.settle();
        run.remove_machines();

        // Private tables too: only the counters outlive what they numbered.
        let mut left = run.world.state.stats().rows;
        left.retain(|table, rows| *rows > 0 && *table != "counters");
        prop_assert!(left.is_empty(), "{left:?}");
    }
}
