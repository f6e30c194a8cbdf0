//! The time to create real stacks from their files, compared with the processor time that Heat
//! took:
//!
//! ```text
//! ORCHSTATE_CORPUS=FOLDER cargo bench --bench production
//! ```

#[allow(dead_code, reason = "the corpus tests use the rest")]
#[path = "../tests/corpus/case.rs"]
mod case;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use case::Case;
use orchstate::{Environment, Error, Phase, ResourceFilter, State, Transaction};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

struct Run {
    whole: Duration,
    longest_transaction: Duration,
    resources: usize,
    peak_bytes: usize,
}

/// Reads the files, makes the request and answers every action.
fn create(case: &Case, computes: Option<usize>) -> Result<Run, Error> {
    let (state, mut longest_transaction) = (State::new(), Duration::ZERO);
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let start = Instant::now();
    let counts = computes.map(|count| Environment::new().parameter_default("ComputeCount", count));
    let spec = (case.with_loaded_files(&case.first)?).environment(counts.unwrap_or_default());
    let longest = &mut longest_transaction;
    let stack = timed(&state, longest, |tx| tx.create_stack("test", spec))?;
    while let Some(action) = timed(&state, longest, |tx| tx.claim_actions(1))?.pop() {
        // Attributes are recorded for only a few computes, so every compute uses the first
        // compute's attributes.
        let inside = (action.path().strip_prefix("Compute/")).and_then(|rest| rest.split_once('/'));
        let like = inside.filter(|_| computes.is_some());
        let like = like.map_or(action.path().into(), |(_, rest)| {
            format!("Compute/0/{rest}")
        });
        let outcome = case.outcome(&case.first, &action, &like);
        timed(&state, longest, |tx| tx.report(action.id(), outcome))?;
    }
    let (whole, peak_bytes) = (start.elapsed(), HEAP.peak_usage() - before);
    let view = state.snapshot();
    let row = view.stack(&stack)?;
    assert_eq!(row.state(), Phase::CREATE_COMPLETE, "{}", row.reason());
    let everything = ResourceFilter::new().nested_depth(usize::MAX);
    Ok(Run {
        whole,
        longest_transaction,
        resources: view.find_resources(&stack, &everything)?.len(),
        peak_bytes,
    })
}

fn timed<T>(
    state: &State,
    longest: &mut Duration,
    work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    let start = Instant::now();
    let result = state.transact(work);
    *longest = start.elapsed().max(*longest);
    result
}

fn main() -> Result<(), Error> {
    let Some(corpus) = std::env::var_os("ORCHSTATE_CORPUS").map(PathBuf::from) else {
        println!("Set ORCHSTATE_CORPUS to the folder of the corpus.");
        return Ok(());
    };
    let filter = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    println!(
        "{:26} resources  median s  longest transaction s  peak MB  Heat's time",
        ""
    );
    for (id, file, computes, runs) in [
        ("production/magnum", "magnum", None, 9),
        ("production/overcloud", "overcloud", None, 9),
        ("production/computes_30", "overcloud", Some(30), 3),
        ("production/computes_300", "overcloud", Some(300), 3),
    ] {
        if filter.as_ref().is_some_and(|filter| !id.ends_with(filter)) {
            continue;
        }
        let case = Case::read(&corpus.join(format!("production/{file}.json.xz")));
        let mut runs = (0..runs)
            .map(|_| create(&case, computes))
            .collect::<Result<Vec<_>, _>>()?;
        runs.sort_by_key(|run| run.whole);
        let median = &runs[runs.len() / 2];
        let seconds = median.whole.as_secs_f64();
        let heats = case.first["heat_cpu_seconds"]
            .as_f64()
            .filter(|_| computes.is_none());
        println!(
            "{id:26} {:9} {seconds:9.3} {:22.3} {:8} {:>12}",
            median.resources,
            median.longest_transaction.as_secs_f64(),
            median.peak_bytes / 1_000_000,
            heats.map_or(String::new(), |heats| format!("{:.0}x", heats / seconds)),
        );
    }
    Ok(())
}
