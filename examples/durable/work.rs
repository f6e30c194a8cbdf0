//! Deploys a small system in a simulated cloud and tears it down, over and over. Meanwhile each of
//! the other threads increments its own meter.

use std::convert::Infallible;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use orchstate::fleet::Label;
use orchstate::{
    Action, ActionKind, ApplicationSpec, Endpoint, Error, Expr, Hook, HookKind, HookOutcome,
    InstanceId, Life, MachineSpec, Outcome, Record, ResourceSpec, Revision, StackLimits, StackSpec,
    State, StateBuilder, Template, Transaction, View, Writable,
};
use orchstate_disk::{Directory, Options};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub id: u16,
    pub count: u64,
}

impl Record for Meter {
    const TABLE: &'static str = "meters";
    type Key = u16;

    fn key(&self) -> u16 {
        self.id
    }
}

impl Writable for Meter {}

pub fn builder() -> StateBuilder {
    let limits = StackLimits::new().deleted_stacks(3);
    State::builder().table::<Meter>().stack_limits(limits)
}

/// Opens the directory. It takes images far more often than the default, so that a kill may
/// interrupt an image.
pub fn open(dir: &Path) -> Result<Directory, orchstate_disk::Error> {
    Directory::open_with(dir, builder(), Options::new().journal_bytes(64 * 1024))
}

pub fn run(dir: &Path, writers: u16) -> Result<Infallible, Box<dyn std::error::Error>> {
    let directory = open(dir)?;
    let state = directory.state();
    let mut printed = state.snapshot().revision();
    writeln!(io::stdout(), "recovered {printed}")?;
    let (sender, acknowledged) = mpsc::sync_channel(writers.into());
    for id in 0..writers {
        let (state, sender) = (state.clone(), sender.clone());
        let commit = move || {
            if id == 0 {
                step(&state)
            } else {
                count(&state, id)
            }
        };
        thread::spawn(move || while sender.send(commit()).is_ok() {});
    }
    loop {
        // Once a revision is acknowledged, all earlier revisions are durable too.
        let revision = acknowledged.recv()??;
        if revision > printed {
            writeln!(io::stdout(), "committed {revision}")?;
            printed = revision;
        }
    }
}

pub fn count(state: &State, id: u16) -> Result<Revision, Error> {
    commit(state, |tx| {
        let count = tx.get::<Meter>(&id).map_or(0, |meter| meter.count) + 1;
        tx.put(Meter { id, count })
    })
}

fn commit(
    state: &State,
    work: impl FnOnce(&mut Transaction<'_>) -> Result<(), Error>,
) -> Result<Revision, Error> {
    Ok(state.transact_with_revision(work)?.1)
}

/// Makes one commit. The step depends only on the state, so recovery needs no code of its own. Work
/// in flight comes first, even if an earlier run claimed it.
pub fn step(state: &State) -> Result<Revision, Error> {
    let view = state.snapshot();
    if let Some(action) = view.actions_in_flight().next() {
        let outcome = perform(action);
        return commit(state, |tx| tx.report(action.id(), outcome));
    }
    if let Some(hook) = view.hooks_in_flight().next() {
        let outcome = run_hook(hook);
        return commit(state, |tx| tx.report_hook(hook.id(), outcome));
    }
    commit(state, |tx| {
        // The simulated cloud needs no call. A real host commits its claim first, and then starts
        // the instance and records it, as `examples/provisioner` does.
        if let Some(start) = tx.claim_starts(1)?.pop() {
            let machine = start.machine();
            return tx.set_provisioned(machine, format!("i-{machine}"), start.nonce());
        }
        let plan = tx.reconcile_instances(listing(&view))?;
        let claimed = tx.claim_actions(10)?.len() + tx.claim_hooks(10)?.len();
        if claimed == 0 && plan.is_empty() {
            next_request(tx)?;
        }
        Ok(())
    })
}

/// Lists the simulated cloud's instances. Each recorded instance runs until its machine is Dead.
fn listing(view: &View) -> Vec<(InstanceId, Label)> {
    (view.machines())
        .filter(|machine| machine.life() != Life::Dead)
        .filter_map(|machine| Some((machine.instance()?.clone(), machine.label())))
        .collect()
}

/// Performs an action. The action's id is the idempotency key, so a repeat after a crash returns
/// the same object.
fn perform(action: &Action) -> Outcome {
    match action.kind() {
        ActionKind::Create => Outcome::created(format!("obj-{}", action.id())),
        ActionKind::Update => Outcome::updated(),
        ActionKind::Delete => Outcome::deleted(),
        ActionKind::Check => Outcome::checked(),
    }
}

fn run_hook(hook: &Hook) -> HookOutcome {
    match hook.kind() {
        HookKind::Created { relation, .. } => {
            HookOutcome::succeeded().unit_settings(relation, [("name", hook.unit().to_string())])
        }
        _ => HookOutcome::succeeded(),
    }
}

/// Simulates the user, who makes a new request whenever all the work is done.
fn next_request(tx: &mut Transaction<'_>) -> Result<(), Error> {
    if let Ok(stack) = tx.stack_named("shop") {
        let names: Vec<_> = tx.applications().map(|app| app.name().clone()).collect();
        (names.iter()).try_for_each(|name| tx.destroy_application(name))?;
        return tx.delete_stack(stack.id());
    }
    let machines: Vec<_> = tx.machines().map(|machine| machine.id().clone()).collect();
    if !machines.is_empty() {
        return machines.iter().try_for_each(|id| tx.destroy_machine(id));
    }

    let server = ResourceSpec::new("Server").property("volume", Expr::resource("disk"));
    let template = Template::new()
        .resource("disk", ResourceSpec::new("Volume"))
        .resource("server", server);
    tx.create_stack("shop", StackSpec::new(template))?;
    for spec in [
        ApplicationSpec::new("db").endpoint(Endpoint::provider("server", "sql")),
        ApplicationSpec::new("web").endpoint(Endpoint::requirer("data", "sql")),
    ] {
        let machine = tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
        let application = tx.add_application(spec)?;
        let unit = tx.add_unit(&application)?;
        tx.assign_unit(&unit, &machine)?;
    }
    tx.add_relation("web", "db").map(drop)
}
