//! Deploys a small system and tears it down, over and over, in a cloud that is only pretended.

use std::convert::Infallible;
use std::io::{self, Write};
use std::path::Path;

use orchstate::{
    Action, ActionKind, ApplicationSpec, Endpoint, Error, Expr, Hook, HookKind, HookOutcome,
    MachineSpec, Nonce, Outcome, ResourceSpec, StackLimits, StackSpec, State, StateBuilder,
    Template, Transaction,
};

use super::disk::{Disk, Result};

pub fn builder() -> StateBuilder {
    State::builder().stack_limits(StackLimits::new().deleted_stacks(3))
}

pub fn run(dir: &Path) -> Result<Infallible> {
    let mut disk = Disk::open(dir, builder())?;
    writeln!(io::stdout(), "recovered {}", disk.snapshot().revision())?;
    loop {
        step(&mut disk)?;
        writeln!(io::stdout(), "committed {}", disk.snapshot().revision())?;
    }
}

/// Makes one commit. It goes by the state alone, so recovery needs no code of its own: work in
/// flight comes first, whichever run claimed it.
pub fn step(disk: &mut Disk) -> Result<()> {
    let view = disk.snapshot();
    if let Some(action) = view.actions_in_flight().next() {
        let outcome = perform(action);
        return disk.transact(|tx| tx.report(action.id(), outcome));
    }
    if let Some(hook) = view.hooks_in_flight().next() {
        let outcome = run_hook(hook);
        return disk.transact(|tx| tx.report_hook(hook.id(), outcome));
    }
    // A real host passes the instances that are running, and stops those that the plan lists.
    let plan = view.provisioner_plan([]);
    if let Some(machine) = plan.start().first() {
        let (instance, nonce) = (format!("i-{machine}"), Nonce::random());
        return disk.transact(|tx| tx.set_provisioned(machine, instance, &nonce));
    }
    disk.transact(|tx| {
        (plan.mark_dead().iter()).try_for_each(|id| tx.mark_machine_dead(id))?;
        (plan.remove().iter()).try_for_each(|id| tx.remove_machine(id))?;
        let claimed = tx.claim_actions(10)?.len() + tx.claim_hooks(10)?.len();
        if claimed == 0 && plan.is_empty() {
            next_request(tx)?;
        }
        Ok(())
    })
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
fn next_request(tx: &mut Transaction<'_>) -> std::result::Result<(), Error> {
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
