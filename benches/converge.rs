//! Creating, updating and deleting a stack. The time per resource should hardly grow with its size.

#[path = "support/stacks.rs"]
mod stacks;

use std::sync::atomic::Ordering;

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

/// Compares changing one property of a large stack with creating the stack. Both runs have a
/// journal.
fn update_one(criterion: &mut Criterion) {
    const SIZE: usize = 10_000;
    let spec = |version| Shape::Tree.spec_by(SIZE, |at| if at == SIZE / 4 { version } else { 0 });
    let mut group = criterion.benchmark_group("update_one");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group.bench_function("create", |bencher| {
        bencher.iter_batched(
            || (stacks::journaled().0, spec(0)),
            |(state, spec)| (stacks::create(&state, spec, SIZE), state),
            BatchSize::PerIteration,
        );
    });

    let (state, written) = stacks::journaled();
    let (stack, mut version) = (stacks::create(&state, spec(0), SIZE), 0);
    written.store(0, Ordering::Relaxed);
    group.bench_function(BenchmarkId::from_parameter(SIZE), |bencher| {
        bencher.iter_batched(
            || {
                version += 1;
                spec(version)
            },
            |spec| stacks::update(&state, &stack, spec, 1),
            BatchSize::PerIteration,
        );
    });
    group.finish();
    if let Some(bytes) = written.load(Ordering::Relaxed).checked_div(version) {
        println!("update_one/{SIZE}: {bytes} bytes of journal");
    }
}

criterion_group!(benches, converge, update_one);
criterion_main!(benches);
