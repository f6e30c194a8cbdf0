//! The cost of many peer units: their memory once they have settled, and the transaction that
//! destroys them.

use std::time::{Duration, Instant};

use orchstate::{ApplicationSpec, Endpoint, Error, HookOutcome, MachineSpec, Nonce, State};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn main() -> Result<(), Error> {
    // `cargo test` runs the benchmark without this flag, only to check that it works.
    let is_measuring = std::env::args().any(|argument| argument == "--bench");
    println!("peers  hooks  each  settled  peak  destroy_application");
    for peers in [10, if is_measuring { 1000 } else { 50 }] {
        let before = HEAP.current_usage();
        HEAP.reset_peak_usage();
        let (state, began) = (deployed(peers)?, Instant::now());
        let hooks = settle(&state)?;
        assert_eq!(hooks, 3 * peers + 2 * peers * (peers - 1));
        let megabytes = |bytes: usize| (bytes - before) as f64 / 1e6;
        let (settled, peak) = (
            megabytes(HEAP.current_usage()),
            megabytes(HEAP.peak_usage()),
        );
        let (each, destroy) = (began.elapsed() / hooks, time_to_destroy(&state)?);
        println!("{peers}  {hooks}  {each:.1?}  {settled:.1} MB  {peak:.1} MB  {destroy:.1?}");
    }
    Ok(())
}

/// Builds a state with `peers` peer units, each on its own provisioned machine.
fn deployed(peers: u32) -> Result<State, Error> {
    let state = State::new();
    state.transact(|tx| {
        let db = tx.add_application(
            ApplicationSpec::new("db").endpoint(Endpoint::peer("ring", "gossip")),
        )?;
        (0..peers).try_for_each(|_| {
            let unit = tx.add_unit(&db)?;
            let machine = tx.add_machine_for(&unit, MachineSpec::new("ubuntu@24.04"))?;
            tx.set_provisioned(&machine, unit.to_string(), &Nonce::bootstrap())
        })
    })?;
    Ok(state)
}

/// Each claim and each report is a transaction of its own, and each peer publishes an address.
fn settle(state: &State) -> Result<u32, Error> {
    let mut hooks = 0;
    while let Some(hook) = state.transact(|tx| tx.claim_hooks(1))?.pop() {
        let mut outcome = HookOutcome::succeeded();
        if let orchstate::HookKind::Created { relation, .. } = hook.kind() {
            outcome = outcome.unit_settings(relation, [("address", hook.unit().to_string())]);
        }
        state.transact(|tx| tx.report_hook(hook.id(), outcome))?;
        hooks += 1;
    }
    Ok(hooks)
}

/// Returns the median time to destroy the application, over several copies of the state.
fn time_to_destroy(state: &State) -> Result<Duration, Error> {
    let (mut image, mut times) = (Vec::new(), Vec::new());
    state.snapshot().write_image(&mut image).unwrap();
    for _ in 0..21 {
        let copy = State::new();
        copy.restore(&*image)?;
        let began = Instant::now();
        copy.transact(|tx| tx.destroy_application(&"db".parse()?))?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}
