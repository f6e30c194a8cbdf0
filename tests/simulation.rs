//! A whole orchestrator on a virtual clock, through the public API.
//!
//! A [`History`] is plain data: what users ask for, who gets to work, what the cloud gets wrong
//! and when the host crashes. Workers act only when a watcher has woken them, so a missed wake-up
//! shows as work that is left undone. A failure shrinks to a short history, which is printed.
//!
//! A long run plays its histories in one process for each core, from the given seed on. It prints how many
//! histories reached each situation, and how many got past each of the judges' excuses:
//!
//! ```text
//! PROPTEST_CASES=1000000 PROPTEST_RNG_SEED=7 \
//!     cargo test --release --test simulation long_run -- --ignored --nocapture
//! ```
//!
//! A failure tells its seed, and how many histories passed before it. To play it again at once, run `any_history`
//! with that seed, and with that number in `ORCHSTATE_SKIP`.

#[path = "simulation/clocks/mod.rs"]
mod clocks;
#[path = "simulation/mod.rs"]
mod simulation;
mod support;

use std::cell::{Cell, RefCell};

use parking_lot::Mutex;
use peak_alloc::PeakAlloc;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRunner};

use simulation::{History, Tally, history, play, run_on_every_core};

const CASES: u32 = 100;

/// How many situations the usual hundred histories may miss.
const RARE_SITUATIONS: usize = 5;

const ANY_HISTORY: &str = "any_history_keeps_the_invariants_settles_and_leaves_nothing_behind";

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The heap is counted for the whole process.
static TURN: Mutex<()> = Mutex::new(());

#[test]
fn any_history_keeps_the_invariants_settles_and_leaves_nothing_behind() {
    let _turn = TURN.lock();
    let config = Config {
        max_shrink_iters: 10_000,
        // Each choice in a history forks the generator, which is dear with the default one.
        rng_algorithm: RngAlgorithm::XorShift,
        ..support::config(CASES)
    };
    // The usual seed reaches the common situations, and any seed reaches them all in a long run.
    let is_usual = config.cases == CASES && config.rng_seed == RngSeed::Fixed(1);
    let skipped = std::env::var("ORCHSTATE_SKIP").map_or(0, |count| count.parse().unwrap());
    let must_reach_all = config.cases.saturating_sub(skipped) >= 5000;
    let tally = RefCell::new(Tally::default());
    // Shrinking plays more histories, which do not count.
    let (begun, passed) = (Cell::new(0), Cell::new(0));
    let result = TestRunner::new(config).run(&history(), |history: History| {
        let counts = begun.get() == passed.get();
        begun.set(begun.get() + 1);
        if passed.get() < skipped {
            passed.set(begun.get());
            return Ok(());
        }
        let measure = || {
            let before = HEAP.current_usage();
            let ending = play(&history);
            (HEAP.current_usage().saturating_sub(before), ending)
        };
        let (mut left, ending) = measure();
        if left >= 4096 {
            // The harness may have started another test's thread meanwhile. A leak comes again.
            left = measure().0;
        }
        // What is set up at first use stays, and comes to less than any state.
        prop_assert!(left < 4096, "{left} bytes are left when the host has gone");
        tally.borrow_mut().add(&ending.seen);
        passed.set(passed.get() + u32::from(counts));
        Ok(())
    });
    if let Err(failure) = result {
        panic!("after {} histories: {failure}", passed.get());
    }
    let tally = tally.into_inner();
    println!("{tally}");
    let missed = tally.never_reached();
    assert!(
        missed.is_empty() || !(must_reach_all || (is_usual && missed.len() > RARE_SITUATIONS)),
        "not reached: {missed:?}"
    );
}

#[test]
#[ignore = "it is for long runs"]
fn a_long_run_on_every_core_finds_nothing() {
    let config = support::config(CASES);
    let RngSeed::Fixed(seed) = config.rng_seed else {
        unreachable!("the tests are seeded")
    };
    println!("{}", run_on_every_core(ANY_HISTORY, config.cases, seed));
}

#[test]
#[ignore = "slow"]
fn a_history_plays_the_same_way_twice() {
    let _turn = TURN.lock();
    proptest!(support::config(4), |(history in history())| {
        prop_assert_eq!(play(&history), play(&history));
    });
}

#[test]
fn no_clock_outage_backup_or_impatient_caller_harms_a_lease_a_node_or_a_fence() {
    let _turn = TURN.lock();
    let hosts = prop::sample::select(&[1, 3]);
    proptest!(support::config(CASES), |(hosts in hosts, has_heartbeats in any::<bool>(), steps in clocks::steps())| {
        clocks::play(hosts, has_heartbeats, &steps);
    });
}
