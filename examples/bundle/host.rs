//! A host with a simulated cloud, whose hooks do nothing but report statuses.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::fleet::Label;
use orchstate::{
    AgentStatus, Error, Hook, HookKind, HookOutcome, InstanceId, MachineStatus, State, Transaction,
    WorkloadStatus,
};

#[derive(Default)]
pub struct Host {
    pub state: State,
    pub instances: BTreeMap<InstanceId, Label>,
}

impl Host {
    /// Provisions and runs hooks until nothing is left to do, and counts the hooks by name.
    pub fn settle(&mut self) -> Result<BTreeMap<&'static str, usize>, Error> {
        let mut ran = BTreeMap::new();
        loop {
            let provisioned = self.provision()?;
            let before = ran.clone();
            while let hooks @ [_, ..] = &*self.state.transact(|tx| tx.claim_hooks(100))? {
                for hook in hooks {
                    self.state.transact(|tx| run(tx, hook))?;
                    *ran.entry(hook.kind().name()).or_default() += 1;
                }
            }
            if !provisioned && ran == before {
                return Ok(ran);
            }
        }
    }

    /// Starts and stops some instances, and returns whether there was anything to do.
    fn provision(&mut self) -> Result<bool, Error> {
        let starts = self.state.transact(|tx| tx.claim_starts(100))?;
        for start in &starts {
            // A real cloud would choose its instance by the start's constraints.
            let machine = start.machine();
            let instance: InstanceId = format!("i-{machine}").replace('/', "-").parse()?;
            self.instances
                .insert(instance.clone(), start.label().clone());
            self.state.transact(|tx| {
                tx.set_provisioned(machine, &instance, start.nonce())?;
                tx.set_machine_status(machine, MachineStatus::Started, "")
            })?;
        }
        let listing = self.instances.clone();
        let plan = self.state.transact(|tx| tx.reconcile_instances(listing))?;
        for instance in plan.stop() {
            if self.instances.get(instance) == Some(plan.label_of(instance)) {
                self.instances.remove(instance);
            }
        }
        Ok(!starts.is_empty() || !plan.is_empty())
    }

    /// Destroys every application, and counts the resulting hooks by name. A bundle's machines are
    /// removed with their units.
    pub fn destroy_everything(&mut self) -> Result<BTreeMap<&'static str, usize>, Error> {
        let view = self.state.snapshot();
        (self.state).transact(|tx| {
            view.applications()
                .try_for_each(|application| tx.destroy_application(application.name()))
        })?;
        self.settle()
    }
}

/// Reports a hook as done. A real host would first run the code of `unit_charm` with
/// `unit_options`, outside any transaction.
fn run(tx: &mut Transaction<'_>, hook: &Hook) -> Result<(), Error> {
    let unit = hook.unit();
    match hook.kind() {
        HookKind::Install if tx.lease(unit.application()).is_none() => {
            tx.claim_leadership(unit, Duration::from_secs(3600))?;
        }
        HookKind::Start => {
            tx.set_agent_status(unit, AgentStatus::Idle, "")?;
            tx.set_workload_status(unit, WorkloadStatus::Active, "ready")?;
        }
        _ => {}
    }
    tx.report_hook(hook.id(), HookOutcome::succeeded())
}
