//! Shows that a principal gets no hook for its subordinate's application settings before it has
//! joined its own subordinate unit, however late that unit starts.
//!
//! Run it with `cargo run --example subordinate`. It prints one line for each hook.

use std::time::Duration;

use orchstate::{
    ApplicationName, ApplicationSpec, Endpoint, Error, HookKind, HookOutcome, MachineSpec, Nonce,
    RelationId, State, UnitId,
};

fn main() -> Result<(), Error> {
    let state = State::new();
    let (apache, relation) = state.transact(|tx| {
        let sites = Endpoint::provider("sites", "apache-site");
        let apache = tx.add_application(ApplicationSpec::new("apache").endpoint(sites))?;
        let server = Endpoint::requirer("server", "apache-site").container_scoped();
        let vhost = ApplicationSpec::new("vhost").subordinate().endpoint(server);
        let vhost = tx.add_application(vhost)?;
        Ok((apache.clone(), tx.add_relation(apache, vhost)?))
    })?;

    // The first pair settles, and vhost's leader writes the application's settings.
    add_unit(&state, &apache, "i-first")?;
    settle(&state, &relation)?;
    let leader = "vhost/0".parse()?;
    state.transact(|tx| tx.claim_leadership(&leader, Duration::from_secs(3600)))?;
    settle(&state, &relation)?;

    // Those settings already exist when a second principal is added. That principal's subordinate
    // runs its hooks only when no other unit has a hook due.
    add_unit(&state, &apache, "i-second")?;
    settle(&state, &relation)
}

fn add_unit(state: &State, application: &ApplicationName, instance: &str) -> Result<(), Error> {
    state.transact(|tx| {
        let spec = MachineSpec::new("ubuntu@24.04");
        let machine = tx.inject_machine(spec, instance, &Nonce::random())?;
        let unit = tx.add_unit(application)?;
        tx.assign_unit(&unit, &machine)
    })
}

/// Runs hooks until none is due, and always prefers apache's hooks to vhost's.
fn settle(state: &State, relation: &RelationId) -> Result<(), Error> {
    let first_due = || state.snapshot().units_with_hook_due().min().cloned();
    while let Some(unit) = first_due() {
        run_hook(state, &unit, relation)?;
    }
    Ok(())
}

/// Does the work of a unit's agent: claims a hook, runs it outside any transaction, and reports it.
fn run_hook(state: &State, unit: &UnitId, relation: &RelationId) -> Result<(), Error> {
    let Some(hook) = state.transact(|tx| tx.claim_hook(unit))? else {
        return Ok(());
    };
    println!("{hook}");
    let mut outcome = HookOutcome::succeeded();
    if *hook.kind() == HookKind::LeaderElected {
        outcome = outcome.application_settings(relation, [("domain", "example.com")]);
    }
    state.transact(|tx| tx.report_hook(hook.id(), outcome))
}
