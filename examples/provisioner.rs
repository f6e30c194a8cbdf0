//! A provisioner on a thread of its own. It sleeps in `select!` until a machine needs it or the
//! host shuts down.

use std::collections::BTreeMap;
use std::thread;

use orchstate::crossbeam_channel::{Receiver, bounded, select};
use orchstate::fleet::Label;
use orchstate::{Error, FleetError, InstanceId, MachineSpec, Nonce, State, View};

fn main() -> Result<(), Error> {
    let state = State::new();
    let (running, shutdown) = bounded::<()>(0);
    let provisioner = thread::spawn({
        let state = state.clone();
        move || provision(&state, &shutdown)
    });

    let add = || state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")));
    let machines = [add()?, add()?, add()?];
    wait_until(&state, |view| {
        view.machines().all(|machine| machine.instance().is_some())
    })?;
    state.transact(|tx| machines.iter().try_for_each(|id| tx.destroy_machine(id)))?;
    wait_until(&state, |view| view.machines().next().is_none())?;

    drop(running);
    provisioner.join().expect("the provisioner panicked")
}

fn wait_until(state: &State, done: impl Fn(&View) -> bool) -> Result<(), Error> {
    let mut watcher = state.watch_provisioning();
    while !done(&state.snapshot()) {
        watcher.recv()?;
    }
    Ok(())
}

fn provision(state: &State, shutdown: &Receiver<()>) -> Result<(), Error> {
    let mut cloud = Cloud::default();
    let mut watcher = state.watch_provisioning();
    let ready = watcher.channel();
    loop {
        select! {
            recv(ready) -> _ => {
                // The event is only a wake-up: the plan says what to do.
                if watcher.try_recv()?.is_some() {
                    while follow_plan(state, &mut cloud)? {}
                }
            }
            recv(shutdown) -> _ => {
                println!("shutting down with {} instances running", cloud.instances.len());
                return Ok(());
            }
        }
    }
}

/// Returns whether there was anything to do.
fn follow_plan(state: &State, cloud: &mut Cloud) -> Result<bool, Error> {
    let plan = state.snapshot().provisioner_plan(cloud.instances.clone());
    for label in plan.labels() {
        let (machine, nonce) = (label.machine(), Nonce::random());
        let instance = cloud.start(label, &nonce)?;
        match state.transact(|tx| tx.set_provisioned(machine, &instance, &nonce)) {
            Ok(()) => println!("machine {machine} runs on {instance}"),
            // The machine was destroyed meanwhile, or a rival won. A later plan stops the instance.
            Err(Error::Fleet(refusal)) => println!("{refusal}"),
            Err(error) => return Err(error),
        }
    }
    for instance in plan.stop() {
        cloud.instances.remove(instance);
        println!("stopped {instance}");
    }
    state.transact(|tx| {
        (plan.mark_dead().iter()).try_for_each(|id| tx.mark_machine_dead(id))?;
        (plan.remove().iter()).try_for_each(|id| tx.remove_machine(id))
    })?;
    Ok(!plan.is_empty())
}

#[derive(Default)]
struct Cloud {
    instances: BTreeMap<InstanceId, Label>,
    started: u32,
}

impl Cloud {
    /// A real cloud would hand the nonce to the instance, in its user data.
    fn start(&mut self, label: &Label, _nonce: &Nonce) -> Result<InstanceId, FleetError> {
        self.started += 1;
        let instance: InstanceId = format!("i-{:04}", self.started).parse()?;
        self.instances.insert(instance.clone(), label.clone());
        Ok(instance)
    }
}
