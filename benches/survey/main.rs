//! Times every feature at a usual size and at ten times that, and finds the longest transaction.
//!
//! Each step is timed once, so this finds costs that grow too fast and not small differences. An
//! argument selects the scenarios whose names contain it.

mod agents;
mod fleet;
mod host;
mod stacks;
mod tables;

use host::{Host, Scenario};

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    // `cargo test` passes no `--bench`, and only checks that each scenario still runs.
    let divisor = if arguments.contains(&"--bench".into()) {
        1
    } else {
        50
    };
    let filter = arguments.iter().find(|argument| !argument.starts_with('-'));
    let scenarios = [tables::ALL, fleet::ALL, agents::ALL, stacks::ALL].concat();

    for Scenario { name, size, play } in scenarios {
        if filter.is_some_and(|filter| !name.contains(filter.as_str())) {
            continue;
        }
        let sizes = [size / divisor, size / divisor * 10];
        let [usual, large] = sizes.map(|size| {
            let mut host = Host::new();
            play(&mut host, size);
            host.into_timings()
        });
        let title = format!("{name}: µs for each");
        println!(
            "\n{title:60} {:>9} {:>9}  ratio  longest ms",
            sizes[0], sizes[1]
        );
        for (usual, large) in usual.iter().zip(&large) {
            println!(
                "{:60} {:9.2} {:9.2} {:6.1} {:11.1}",
                usual.step,
                usual.micros_each,
                large.micros_each,
                large.micros_each / usual.micros_each,
                large.longest_transaction.as_secs_f64() * 1e3,
            );
        }
    }
}
