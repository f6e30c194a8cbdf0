//! Deploys a small system and tears it down, over and over, in a cloud that is only pretended.
//! Meanwhile other threads each count on a meter of their own.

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

/// It takes images far more often than `Directory::open` would, so that a kill may come in the middle of one.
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
        // A revision that is acknowledged vouches for all before it.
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

/// Makes one commit. It goes by the state alone, so recovery needs no code of its own: work in
/// flight comes first, whichever run claimed it.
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
        // The pretended cloud needs no call. A real host commits its claim first, then starts the
        // instance and records it, as `examples/provisioner` does.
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

/// The pretended cloud runs each recorded instance until its machine is Dead.
fn listing(view: &View) -> Vec<(InstanceId, Label)> {
    (view.machines())
        .filter(|machine| machine.life() != Life::Dead)
        .filter_map(|machine| Some((machine.instance()?.clone(), machine.label())))
        .collect()
}

/// The action's id is the idempotency key: done again after a crash, it gives the same object.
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

/// Plays the user, who asks for something new whenever all is done.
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
