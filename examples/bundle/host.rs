//! A host with a simulated cloud, whose hooks do nothing but report statuses.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::fleet::Label;
use orchstate::{
    AgentStatus, Error, Hook, HookKind, HookOutcome, InstanceId, InstanceStatus, MachineStatus,
    Nonce, State, Transaction, WorkloadStatus,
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

    /// Carries out one plan, and tells whether it had anything to do.
    fn provision(&mut self) -> Result<bool, Error> {
        let plan = self
            .state
            .snapshot()
            .provisioner_plan(self.instances.clone());
        for label in plan.labels() {
            // A real cloud would choose its instance by the plan's constraints.
            let instance: InstanceId =
                format!("i-{}", label.machine()).replace('/', "-").parse()?;
            self.instances.insert(instance.clone(), label.clone());
            self.state.transact(|tx| {
                tx.set_provisioned(label.machine(), &instance, &Nonce::random())?;
                tx.set_instance_status(label.machine(), InstanceStatus::Running, "")?;
                tx.set_machine_status(label.machine(), MachineStatus::Started, "")
            })?;
        }
        for instance in plan.stop() {
            self.instances.remove(instance);
        }
        self.state.transact(|tx| {
            (plan.mark_dead().iter()).try_for_each(|machine| tx.mark_machine_dead(machine))?;
            (plan.remove().iter()).try_for_each(|machine| tx.remove_machine(machine))
        })?;
        Ok(!plan.is_empty())
    }

    /// Destroys every application and then every machine, and counts the hooks of that.
    pub fn destroy_everything(&mut self) -> Result<BTreeMap<&'static str, usize>, Error> {
        let view = self.state.snapshot();
        (self.state).transact(|tx| {
            view.applications()
                .try_for_each(|it| tx.destroy_application(it.name()))
        })?;
        let ran = self.settle()?;
        // A machine can be destroyed once its containers have gone.
        while let view = self.state.snapshot()
            && view.machines().next().is_some()
        {
            let mut empty = view
                .machines()
                .filter(|it| view.containers(it.id()).next().is_none());
            self.state
                .transact(|tx| empty.try_for_each(|it| tx.destroy_machine(it.id())))?;
            self.settle()?;
        }
        Ok(ran)
    }
}

/// A real host would run the code of `unit_charm` with `unit_options`, outside any transaction.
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
