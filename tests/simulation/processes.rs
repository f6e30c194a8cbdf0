//! A long run, shared among processes by seed. Threads would not do, since the heap is counted for a whole process.

use std::num::NonZero;
use std::process::Command;

use parking_lot::Mutex;

use super::tally::Tally;

/// The most histories of one seed, so that a failure is quick to play again.
const HISTORIES_FOR_A_SEED: u32 = 2500;

/// Has this program's `test` play some histories, with one process on each core. Panics after the first failure.
pub fn run_on_every_core(test: &str, histories: u32, first_seed: u64) -> Tally {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let share = histories
        .div_ceil(cores as u32)
        .clamp(1, HISTORIES_FOR_A_SEED);
    let shares = (0..histories)
        .step_by(share as usize)
        .map(|done| share.min(histories - done));
    let (runs, tally) = (
        Mutex::new((first_seed..).zip(shares)),
        Mutex::new(Tally::default()),
    );
    let failures = Mutex::new(Vec::new());
    let next = || runs.lock().next().filter(|_| failures.lock().is_empty());
    std::thread::scope(|scope| {
        for _ in 0..cores {
            scope.spawn(|| {
                while let Some((seed, cases)) = next() {
                    match run(test, seed, cases) {
                        Ok(output) => tally.lock().add_printed(&output),
                        Err(failure) => failures.lock().push(failure),
                    }
                }
            });
        }
    });
    let (tally, failures) = (tally.into_inner(), failures.into_inner());
    assert!(failures.is_empty(), "{tally}\n{}", failures.join("\n"));
    tally
}

fn run(test: &str, seed: u64, cases: u32) -> Result<String, String> {
    let output = Command::new(std::env::current_exe().unwrap())
        .args([test, "--exact", "--nocapture"])
        .env("PROPTEST_CASES", cases.to_string())
        .env("PROPTEST_RNG_SEED", seed.to_string())
        .output()
        .unwrap();
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    // Shrinking panics many times, and only the last panic has the shortest history.
    let errors = String::from_utf8_lossy(&output.stderr);
    let last = errors.rsplit("\nthread '").next().unwrap_or_default();
    Err(format!(
        "PROPTEST_CASES={cases} PROPTEST_RNG_SEED={seed} fails in '{last}"
    ))
}
