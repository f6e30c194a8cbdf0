//! The host, which keeps the state and the clock, elects leaders, and hands each hook to the
//! runner.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orchstate::fleet::{Address, AddressScope, Task, TaskState};
use orchstate::{
    AgentStatus, ApplicationName, ApplicationSpec, Error, Hook, MachineSpec, MachineStatus, Nonce,
    Row, State, Timestamp, Transaction, UnitId,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::runner::Runner;
use crate::{Result, charm_files};

const MINUTE: Duration = Duration::from_secs(60);
const LEASE: Duration = Duration::from_secs(120);
const UPDATE_STATUS_PERIOD: Duration = Duration::from_secs(300);

/// Without this limit, charms that respond to each other's every change would run for ever.
const MAX_HOOKS_IN_A_ROW: usize = 10_000;

pub struct Host {
    pub state: State,
    /// The unit and the name of each hook that has run.
    pub ran: Vec<(UnitId, String)>,
    pub failures: usize,
    /// The time, which moves only in `pass_minutes`.
    clock: Arc<Mutex<Timestamp>>,
    sources: BTreeMap<ApplicationName, PathBuf>,
    runner: Runner,
}

impl Host {
    pub fn new() -> Result<Self> {
        let clock = Arc::new(Mutex::new(Timestamp::now()));
        let shared = clock.clone();
        let state = State::builder().clock(move || *shared.lock()).build()?;
        state.transact(|tx| tx.set_update_status_period(Some(UPDATE_STATUS_PERIOD)))?;
        Ok(Self {
            state,
            ran: Vec::new(),
            failures: 0,
            clock,
            sources: BTreeMap::new(),
            runner: Runner::new()?,
        })
    }

    /// Adds an application under its charm's name, with `units` units. A subordinate gets its units
    /// from its relations instead.
    pub fn deploy(&mut self, folder: &Path, units: usize) -> Result<ApplicationName> {
        let charm = charm_files::charm(folder)?;
        let units = if charm.is_subordinate() { 0 } else { units };
        let spec = ApplicationSpec::new(charm.name()).charm(charm);
        let application = self.state.transact(|tx| {
            let application = tx.add_application(spec)?;
            (0..units).try_for_each(|_| add_unit_with_machine(tx, &application))?;
            Ok(application)
        })?;
        self.sources.insert(application.clone(), folder.into());
        Ok(application)
    }

    /// Runs hooks until none is due.
    pub fn settle(&mut self) -> Result {
        for _ in 0..MAX_HOOKS_IN_A_ROW {
            self.state.transact(elect_leaders)?;
            match self.state.transact(|tx| tx.claim_hooks(1))?.pop() {
                Some(hook) => self.run_hook(&hook)?,
                None => return Ok(()),
            }
        }
        Err(format!("the charms are still busy after {MAX_HOOKS_IN_A_ROW} hooks").into())
    }

    /// Advances the clock while renewing the leases, and then runs the hooks that have become due.
    pub fn pass_minutes(&mut self, minutes: u32) -> Result {
        for _ in 0..minutes {
            let now = *self.clock.lock();
            *self.clock.lock() = now + MINUTE;
            (self.state).transact(|tx| tx.expire().and_then(|_| elect_leaders(tx)))?;
        }
        self.settle()
    }

    /// Queues an action, runs it, and returns its record.
    pub fn run_action(
        &mut self,
        unit: &UnitId,
        name: &str,
        parameters: &Value,
    ) -> Result<Row<Task>> {
        let id = (self.state).transact(|tx| tx.queue_task(unit, name, parameters))?;
        let failures = self.failures;
        self.settle()?;
        let task = self.state.snapshot().task(&id)?;
        // After `action-fail` the process still exits successfully, so the failure has not been
        // counted yet.
        if task.state() != TaskState::Completed && self.failures == failures {
            self.note_failure(task.message());
        }
        Ok(task)
    }

    /// Removes every application and machine, and checks that nothing is left.
    pub fn remove_everything(&mut self) -> Result {
        println!("\nRemoving everything.");
        (self.state).transact(|tx| {
            (self.sources.keys()).try_for_each(|name| tx.destroy_application(name))
        })?;
        self.settle()?;
        let view = self.state.snapshot();
        for machine in view.machines() {
            self.state.transact(|tx| {
                tx.destroy_machine(machine.id())?;
                tx.mark_machine_dead(machine.id())?;
                tx.remove_machine(machine.id())
            })?;
        }
        let view = self.state.snapshot();
        let left = view.machines().count()
            + view.applications().count()
            + view.units().count()
            + view.relations().count()
            + view.secrets().count();
        match left {
            0 => Ok(()),
            _ => Err(format!(
                "{left} machines, applications, units, relations or secrets are left"
            )
            .into()),
        }
    }

    /// Prints and counts a failure. Control characters are replaced, so that a charm's output
    /// cannot control the terminal.
    pub fn note_failure(&mut self, reason: impl Display) {
        self.failures += 1;
        let reason = format!("FAILED: {reason}");
        for line in reason.lines() {
            println!("    {}", line.replace(char::is_control, " "));
        }
    }

    /// Runs and reports one hook. A failed hook is skipped, whereas a real host would wait for an
    /// operator.
    fn run_hook(&mut self, hook: &Hook) -> Result {
        let (state, unit, now) = (self.state.clone(), hook.unit(), *self.clock.lock());
        let mut context = state.transact(|tx| {
            // The host must set an agent's status itself. This example never reads the status
            // during a hook, so it always sets `Idle`.
            tx.set_agent_status(unit, AgentStatus::Idle, "")?;
            tx.hook_context(hook.id())
        })?;
        let path = &context.environment()["JUJU_DISPATCH_PATH"];
        let name = path.trim_start_matches("hooks/").to_owned();
        match hook.kind().remote_unit() {
            Some(remote) => println!("  {:<12} {name} ({remote})", unit.to_string()),
            None => println!("  {:<12} {name}", unit.to_string()),
        }
        self.ran.push((unit.clone(), name));

        let source = &self.sources[unit.application()];
        let (failure, outcome) = match self.runner.run(&state, &mut context, source, now) {
            Err(reason) => (reason.to_string(), context.failed(reason)),
            Ok(()) => match state.transact(|tx| tx.report_hook(hook.id(), context.succeeded())) {
                Ok(()) => return Ok(()),
                // A write that was allowed when the tool was called can still be refused when the
                // hook is reported.
                Err(refusal) => (refusal.to_string(), context.failed(refusal)),
            },
        };
        self.note_failure(failure);
        Ok(state.transact(|tx| {
            tx.report_hook(hook.id(), outcome)?;
            // A failed action does not block its unit, so there may be no hook to skip.
            (tx.failed_hook(unit)).map_or(Ok(()), |failed| tx.skip_hook(failed.id()))
        })?)
    }
}

/// Adds a unit on a new machine that exists only in the state. The machine's address is from the
/// range that is reserved for documentation.
fn add_unit_with_machine(
    tx: &mut Transaction<'_>,
    application: &ApplicationName,
) -> std::result::Result<(), Error> {
    let number = tx.machines().count();
    let spec = MachineSpec::new("ubuntu@24.04");
    let machine = tx.inject_machine(spec, format!("i-{number}").as_str(), &Nonce::random())?;
    tx.set_machine_status(&machine, MachineStatus::Started, "")?;
    let address = format!("192.0.2.{}", number % 254 + 1);
    tx.set_addresses(&machine, [Address::new(address, AddressScope::Cloud)])?;
    let unit = tx.add_unit(application)?;
    tx.assign_unit(&unit, &machine)
}

fn elect_leaders(tx: &mut Transaction<'_>) -> std::result::Result<(), Error> {
    let names = Vec::from_iter(
        tx.applications()
            .map(|application| application.name().clone()),
    );
    (names.iter()).try_for_each(|name| tx.elect_leader(name, LEASE).map(drop))
}
