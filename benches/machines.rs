//! The cost per machine of starting a fleet, reconciling it and keeping it alive, at two sizes.

use std::time::Duration;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use orchstate::fleet::Label;
use orchstate::{InstanceId, MachineSpec, State};

const SIZES: [u64; 2] = [10_000, 100_000];

fn unprovisioned(machines: u64) -> State {
    let (state, spec) = (State::new(), MachineSpec::new("ubuntu@24.04"));
    let added =
        state.transact(|tx| (0..machines).try_for_each(|_| tx.add_machine(spec.clone()).map(drop)));
    added.map(|()| state).unwrap()
}

/// Claims starts ten at a time, and records each start in its own transaction. The cloud's instance
/// ids are random.
fn start_all(state: &State) -> Vec<(InstanceId, Label)> {
    let (mut listing, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    loop {
        let starts = state.transact(|tx| tx.claim_starts(10)).unwrap();
        if starts.is_empty() {
            return listing;
        }
        for start in starts {
            let instance: InstanceId = format!("i-{:017x}", random.u64(..)).parse().unwrap();
            (state.transact(|tx| tx.set_provisioned(start.machine(), &instance, start.nonce())))
                .unwrap();
            listing.push((instance, start.label().clone()));
        }
    }
}

fn machines(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("machines");
    group.sample_size(10);
    for size in SIZES {
        group.throughput(Throughput::Elements(size));
        group.bench_function(BenchmarkId::new("start", size), |bencher| {
            let start = |state: &mut State| start_all(state);
            bencher.iter_batched_ref(|| unprovisioned(size), start, BatchSize::PerIteration);
        });

        let state = unprovisioned(size);
        let mut listing = start_all(&state);
        fastrand::Rng::with_seed(2).shuffle(&mut listing);
        group.bench_function(BenchmarkId::new("reconcile", size), |bencher| {
            let reconcile = |listing| {
                assert!(
                    state
                        .transact(|tx| tx.reconcile_instances(listing))
                        .unwrap()
                        .is_empty()
                )
            };
            bencher.iter_batched(|| listing.clone(), reconcile, BatchSize::PerIteration);
        });

        // The heartbeats are not in the machines' order, and each is its own transaction.
        let beat = |label: &Label| {
            state.transact(|tx| tx.heartbeat(label.machine(), Duration::from_secs(60)))
        };
        group.bench_function(BenchmarkId::new("heartbeat", size), |bencher| {
            bencher.iter(|| {
                listing
                    .iter()
                    .try_for_each(|(_, label)| beat(label))
                    .unwrap()
            });
        });
    }
}

criterion_group!(benches, machines);
criterion_main!(benches);
