//! Measures the time and heap of a stack at the default size limit, the heap of a stack that is
//! updated repeatedly, and how the cost of some awkward shapes grows.

#[path = "support/growth.rs"]
mod growth;
#[allow(dead_code, reason = "each benchmark uses a part")]
#[path = "support/stacks.rs"]
mod stacks;

use std::time::Instant;

use orchstate::State;
use peak_alloc::PeakAlloc;
use stacks::Shape;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn megabytes(bytes: usize) -> f64 {
    bytes as f64 / 1e6
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64(), result)
}

fn main() {
    // `cargo test --benches` only checks that the benchmark runs.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let (size, updates) = if measuring {
        (100_000, 10_000)
    } else {
        (100, 10)
    };

    println!("{size} resources; the peak includes the host's template");
    println!("shape  create s  update s  delete s  created MB  peak MB");
    for (shape, name) in Shape::ALL {
        // Each member of a group is two resources, so a group of this size would exceed the limit.
        if matches!(shape, Shape::Group) {
            continue;
        }
        HEAP.reset_peak_usage();
        let state = State::new();
        let spec = shape.spec(size, 1);
        let (create, stack) = timed(|| stacks::create(&state, spec, size));
        let created = megabytes(HEAP.current_usage());
        let spec = shape.spec(size, 2);
        let (update, ()) = timed(|| stacks::update(&state, &stack, spec, size));
        let (delete, ()) = timed(|| stacks::delete(&state, &stack, size));
        let peak = megabytes(HEAP.peak_usage());
        println!("{name:5} {create:9.2} {update:9.2} {delete:9.2} {created:11.0} {peak:8.0}");
    }

    // Owners count towards the limit too, so the sizes stay a little below it.
    let sizes = [size / 100 * 9, size / 10 * 9].map(|size| size / 2 * 2);
    println!(
        "\n{:42} {:9} {:9}  ratio",
        "milliseconds for so many resources", sizes[0], sizes[1]
    );
    for (name, case) in growth::CASES {
        let [small, large] = sizes.map(|size| {
            let mut seconds = 0.0;
            case(&State::new(), size, &mut |work| seconds = timed(work).0);
            seconds * 1e3
        });
        println!("{name:42} {small:9.1} {large:9.1} {:6.1}", large / small);
    }

    println!("\n10 resources, all changed by each update\nupdates  heap MB");
    let state = State::new();
    let stack = stacks::create(&state, Shape::Tree.spec(10, 0), 10);
    for version in 1..=updates {
        stacks::update(&state, &stack, Shape::Tree.spec(10, version), 10);
        if version % (updates / 10) == 0 {
            println!("{version:7} {:8.3}", megabytes(HEAP.current_usage()));
        }
    }
}
