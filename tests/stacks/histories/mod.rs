//! Random histories of a tree of stacks: any graphs, renames, relayed ids, removal lists, policies, rolling updates,
//! failures, interruptions, drift and restarts, in any order of claims and reports. The kit's cloud judges them.
//!
//! `PROPTEST_CASES` sets how many are played, and `PROPTEST_RNG_SEED` the first seed.

mod replay;
mod requests;
mod run;
mod steps;

use std::ops::Range;

use proptest::test_runner::RngSeed;

use crate::support::config;
use replay::Log;
use run::{History, ensure};
use steps::Script;

fn seeds(cases: u32) -> Range<u64> {
    let config = config(cases);
    let first = match config.rng_seed {
        RngSeed::Fixed(seed) => seed,
        RngSeed::Random => 1,
    };
    first..first + u64::from(config.cases)
}

#[test]
fn no_history_harms_an_object_or_belies_a_preview_and_a_delete_leaves_nothing() {
    replay::run(seeds(400), |history| {
        let tables = history.state.stats().rows.into_iter();
        let lasting = ["counters", "orchstate.queues", "stack_events", "stacks"];
        let left =
            Vec::from_iter(tables.filter(|(table, rows)| *rows > 0 && !lasting.contains(table)));
        ensure(left.is_empty(), || {
            format!("a deleted stack leaves rows: {left:?}")
        })
    });
}

#[test]
fn restarts_from_an_image_change_nothing() {
    for seed in seeds(50) {
        let mut script = Script::random(seed);
        let middle = script.steps.len() / 2;
        script.steps.insert(middle, steps::Step::Restart);
        // The other test reports the faults. A history that has one must still end alike in both runs.
        let [steady, restarted] = [false, true].map(|restarts| {
            let log = Log::kept();
            let digest = History::play(&script, restarts, &log)
                .map(|history| history.state.snapshot().digest().unwrap())
                .map_err(|fault| fault.to_string());
            (log.lines_without("restart"), digest)
        });
        assert_eq!(steady, restarted, "with the seed {seed}");
    }
}
