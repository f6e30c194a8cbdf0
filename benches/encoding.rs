//! What a journal adds to a commit, and what replay, images and restores cost per row.

mod support;

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::mpsc;
use std::time::Duration;

use criterion::{
    BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use orchstate::{ChangeSet, State};
use support::{ROWS, Server, builder, commit, filled, random_ids};

fn commits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("commit_encoded");
    let journalled = builder().journal(|changes| {
        black_box(changes.as_bytes());
        Ok::<(), Infallible>(())
    });
    for (name, builder) in [("no_journal", builder()), ("journal", journalled)] {
        let (state, mut next_id) = (filled(builder, ROWS), random_ids(ROWS));
        group.bench_function(name, |b| b.iter(|| commit(&state, next_id())));
    }
}

/// Returns a state of `rows` rows, and the journal that built it with one commit for each row.
fn history(rows: u64) -> (State, Vec<u8>) {
    let (sender, records) = mpsc::channel();
    let builder = builder().journal(move |changes| sender.send(changes.as_bytes().to_vec()));
    (
        filled(builder, rows),
        records.try_iter().flatten().collect(),
    )
}

type Recover = fn(&[u8]) -> State;

fn replay(mut journal: &[u8]) -> State {
    let state = builder().build().unwrap();
    while let Some(changes) = ChangeSet::read_from(&mut journal).unwrap() {
        state.apply(&changes).unwrap();
    }
    state
}

fn restore(image: &[u8]) -> State {
    let state = builder().build().unwrap();
    state.restore(image).unwrap();
    state
}

fn recovery(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("recovery");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.warm_up_time(Duration::from_millis(500));
    for rows in [100_000, 1_000_000] {
        let (state, journal) = history(rows);
        let (snapshot, mut image) = (state.snapshot(), Vec::new());
        snapshot.write_image(&mut image).unwrap();

        group.throughput(Throughput::Elements(rows));
        group.bench_function(BenchmarkId::new("image", rows), |bencher| {
            bencher.iter(|| {
                image.clear();
                snapshot.write_image(&mut image).unwrap();
            });
        });
        let recoveries: [(_, Recover, _); 2] =
            [("restore", restore, &image), ("replay", replay, &journal)];
        for (name, recover, bytes) in recoveries {
            group.bench_function(BenchmarkId::new(name, rows), |bencher| {
                let recover = |()| {
                    let state = recover(bytes);
                    assert_eq!(state.snapshot().count::<Server>() as u64, rows);
                    state
                };
                // The state is dropped outside the measurement.
                bencher.iter_batched(|| (), recover, BatchSize::PerIteration);
            });
        }
    }
}

criterion_group!(benches, commits, recovery);
criterion_main!(benches);
