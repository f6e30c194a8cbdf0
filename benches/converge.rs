//! Creating, updating and deleting a stack. The time per resource should hardly grow with its size.

#[path = "support/stacks.rs"]
mod stacks;

use criterion::{
    BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use orchstate::State;
use stacks::Shape;

fn converge(criterion: &mut Criterion) {
    for (shape, name) in Shape::ALL {
        let mut group = criterion.benchmark_group(format!("converge_{name}"));
        group.sampling_mode(SamplingMode::Flat).sample_size(10);
        for size in [1000, 10_000] {
            group.throughput(Throughput::Elements(size as u64));
            group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
                bencher.iter_batched(
                    || (State::new(), shape.spec(size, 1), shape.spec(size, 2)),
                    |(state, first, second)| {
                        let stack = stacks::create(&state, first, size);
                        stacks::update(&state, &stack, second, size);
                        stacks::delete(&state, &stack, size);
                        state
                    },
                    BatchSize::PerIteration,
                );
            });
        }
        group.finish();
    }
}

criterion_group!(benches, converge);
criterion_main!(benches);
