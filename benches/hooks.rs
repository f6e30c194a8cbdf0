//! Hooks at scale. Each claim and each report is a transaction of its own, and throughput counts
//! hooks, so equal rates at two sizes mean a constant cost per hook.

#[path = "../tests/fleet/backlog.rs"]
mod backlog;

use std::hint::black_box;
use std::time::Duration;

use backlog::{Backlog, MIXES};
use criterion::{
    BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use orchstate::{
    ApplicationSpec, Endpoint, Error, Hook, HookOutcome, MachineSpec, Nonce, State, Transaction,
    UnitId,
};

/// Builds a state with `units` units of `db`, which is related to `client`. Each unit has its own
/// provisioned machine.
fn fleet(units: u64, client: ApplicationSpec) -> State {
    let state = State::new();
    let db = ApplicationSpec::new("db").endpoint(Endpoint::provider("server", "sql"));
    let deployed = state.transact(|tx| {
        let (db, client) = (tx.add_application(db)?, tx.add_application(client)?);
        tx.add_relation(&db, &client)?;
        (0..units).try_for_each(|_| add_unit(tx, "db").map(drop))
    });
    deployed.unwrap();
    state
}

fn add_unit(tx: &mut Transaction<'_>, application: &str) -> Result<UnitId, Error> {
    let unit = tx.add_unit(&application.parse()?)?;
    let spec = MachineSpec::new("ubuntu@24.04");
    let machine = tx.inject_machine(spec, format!("i-{unit}"), &Nonce::bootstrap())?;
    tx.assign_unit(&unit, &machine)?;
    Ok(unit)
}

fn subordinate() -> ApplicationSpec {
    let host = Endpoint::requirer("host", "sql").container_scoped();
    ApplicationSpec::new("log").subordinate().endpoint(host)
}

/// Claims and reports until `claim` finds nothing, and counts the hooks.
fn run(state: &State, claim: impl Fn(&mut Transaction<'_>) -> Result<Option<Hook>, Error>) -> u64 {
    let mut hooks = 0;
    while let Some(hook) = state.transact(&claim).unwrap() {
        let reported = state.transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()));
        reported.unwrap();
        hooks += 1;
    }
    hooks
}

fn settle(state: &State) -> u64 {
    run(state, |tx| Ok(tx.claim_hooks(1)?.pop()))
}

/// Times `work` on a fresh state of each size, and checks how many hooks it ran.
fn at_sizes<S>(
    criterion: &mut Criterion,
    name: &str,
    sizes: &[u64],
    hooks: impl Fn(u64) -> u64,
    prepare: impl Fn(u64) -> S,
    work: fn(&S) -> u64,
) {
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.warm_up_time(Duration::from_millis(100));
    group.measurement_time(Duration::from_secs(2));
    for &size in sizes {
        let hooks = hooks(size);
        group.throughput(Throughput::Elements(hooks));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            let checked = |state: &mut S| assert_eq!(work(state), hooks);
            bencher.iter_batched_ref(|| prepare(size), checked, BatchSize::PerIteration);
        });
    }
}

fn settled(state: State) -> State {
    settle(&state);
    state
}

/// Each principal has one subordinate. Both units run install, created, start, joined and changed.
fn settling(criterion: &mut Criterion) {
    let prepare = |principals| fleet(principals, subordinate());
    at_sizes(
        criterion,
        "hooks_settle",
        &[1_000, 10_000],
        |n| 10 * n,
        prepare,
        settle,
    );
}

/// Units that all share one machine take turns at its lock, for install and start.
fn crowding(criterion: &mut Criterion) {
    let prepare = |units| {
        let state = fleet(1, subordinate());
        let crowded = state.transact(|tx| {
            tx.force_application(&"log".parse()?)?;
            let (db, machine) = ("db".parse()?, "0".parse()?);
            (1..units).try_for_each(|_| {
                tx.add_unit(&db)
                    .and_then(|unit| tx.assign_unit(&unit, &machine))
            })
        });
        crowded.map(|()| state).unwrap()
    };
    at_sizes(
        criterion,
        "hooks_crowd",
        &[1_000, 10_000],
        |n| 2 * n,
        prepare,
        settle,
    );
}

/// One new unit runs install, created and start, then joined and changed for each counterpart.
fn joining(criterion: &mut Criterion) {
    let prepare = |counterparts| {
        let web = ApplicationSpec::new("web").endpoint(Endpoint::requirer("client", "sql"));
        settled(fleet(counterparts, web))
    };
    let join = |state: &State| {
        let unit = state.transact(|tx| add_unit(tx, "web")).unwrap();
        run(state, |tx| tx.claim_hook(&unit))
    };
    at_sizes(
        criterion,
        "hooks_join",
        &[100, 1_000, 10_000],
        |n| 3 + 2 * n,
        prepare,
        join,
    );
}

/// One unit works through a backlog of arrivals, changes and departures, in each of several mixes.
/// Throughput counts remote units here. A mix takes from one to four hooks for each remote unit, at
/// any size.
fn catching_up(criterion: &mut Criterion) {
    for mix in MIXES {
        at_sizes(
            criterion,
            &format!("hooks_catch_up/{}", mix.name),
            &[1_000, 10_000],
            |n| n,
            |n| Backlog::new(mix, n),
            |backlog| backlog.work_off(|_| {}).min(backlog.units),
        );
    }
}

/// The principals' application is destroyed. Every unit runs departed, broken, stop and remove.
fn tearing_down(criterion: &mut Criterion) {
    let prepare = |principals| settled(fleet(principals, subordinate()));
    let destroy = |state: &State| {
        let destroyed = state.transact(|tx| tx.destroy_application(&"db".parse()?));
        destroyed.unwrap();
        settle(state)
    };
    at_sizes(
        criterion,
        "hooks_teardown",
        &[1_000, 10_000],
        |n| 8 * n,
        prepare,
        destroy,
    );
}

/// The most expensive choice of a hook: the unit has no hook due, so every rule is tried.
fn choosing(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("hooks_choose");
    for principals in [1_000, 10_000] {
        let mut view = None;
        let unit: UnitId = format!("db/{}", principals / 2).parse().unwrap();
        group.bench_function(BenchmarkId::from_parameter(principals), |bencher| {
            let view =
                view.get_or_insert_with(|| settled(fleet(principals, subordinate())).snapshot());
            bencher.iter(|| assert!(view.next_hook(black_box(&unit)).unwrap().is_none()));
        });
    }
}

criterion_group!(
    benches,
    settling,
    crowding,
    joining,
    catching_up,
    tearing_down,
    choosing
);
criterion_main!(benches);
