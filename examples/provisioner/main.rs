//! Three provisioners on threads of their own share one state and one slow, flaky cloud. Each
//! machine gets exactly one instance, although starts fail and a fourth provisioner crashes. The
//! machines are then destroyed, and their instances stopped.
//!
//! Run it with `cargo run --example provisioner`. `Provisioner` is the part to copy.

mod cloud;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use cloud::Cloud;
use orchstate::crossbeam_channel::{Receiver, bounded, select, tick};
use orchstate::fleet::{ProvisioningPolicy, Start};
use orchstate::work::Backoff;
use orchstate::{Error, MachineSpec, State};

const MACHINES: usize = 12;

/// How often a provisioner lists the cloud's instances even if no machine has changed. A minute
/// suits a real cloud.
const LISTING_PERIOD: Duration = Duration::from_millis(100);

fn main() -> Result<(), Error> {
    let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(1));
    let policy = ProvisioningPolicy::new().backoff(backoff);
    let state = State::builder().provisioning(policy).build()?;
    let cloud = Arc::new(Cloud::default());

    // The timer ends the backoffs and the leases of starts, which wakes the provisioners.
    let mut timer = state.timer();
    let stopper = timer.stopper();
    let mut threads = vec![thread::spawn(move || timer.run())];

    let machines: Vec<_> = state.transact(|tx| {
        (0..MACHINES)
            .map(|_| tx.add_machine(MachineSpec::new("ubuntu@24.04")))
            .collect()
    })?;
    crash_before_recording(&state, &cloud)?;

    let (running, shutdown) = bounded::<()>(0);
    for name in ["ann", "bob", "cat"] {
        let (state, cloud, shutdown) = (state.clone(), cloud.clone(), shutdown.clone());
        let provisioner = Provisioner { name, state, cloud };
        threads.push(thread::spawn(move || provisioner.run(&shutdown)));
    }

    wait_until(|| (state.snapshot().machines()).all(|machine| machine.instance().is_some()));
    println!("\n{MACHINES} machines got {} instances.\n", cloud.started());
    assert_eq!(cloud.started(), MACHINES);

    state.transact(|tx| machines.iter().try_for_each(|id| tx.destroy_machine(id)))?;
    wait_until(|| state.snapshot().machines().next().is_none() && cloud.running() == 0);
    println!("\nEvery machine is removed, and every instance is stopped.");

    drop(running);
    stopper.stop();
    (threads.into_iter()).try_for_each(|thread| thread.join().expect("a thread panicked"))
}

/// A provisioner holds nothing that matters after a crash. The starts are in the state, and the
/// labels are in the cloud.
struct Provisioner {
    name: &'static str,
    state: State,
    cloud: Arc<Cloud>,
}

impl Provisioner {
    /// Provisions until the host shuts down. Between rounds, this sleeps until a machine needs work
    /// or the next listing is due.
    fn run(&self, shutdown: &Receiver<()>) -> Result<(), Error> {
        let mut watcher = self.state.watch_provisioning();
        let (ready, listing_due) = (watcher.channel(), tick(LISTING_PERIOD));
        loop {
            select! {
                // The event is only a wake-up. The claim and the plan say what to do.
                recv(ready) -> _ => drop(watcher.try_recv()?),
                recv(listing_due) -> _ => {}
                recv(shutdown) -> _ => return Ok(()),
            }
            self.reconcile()?;
            // This provisioner makes one call to the cloud at a time, so it claims one start and
            // leaves the rest to the other provisioners.
            while let Some(start) = self.state.transact(|tx| tx.claim_starts(1))?.pop() {
                self.start_instance(&start)?;
            }
        }
    }

    /// Calls the cloud outside any transaction, and then reports the start's outcome.
    fn start_instance(&self, start: &Start) -> Result<(), Error> {
        let (name, machine, nonce) = (self.name, start.machine(), start.nonce());
        let instance = match self.cloud.start(start.label(), nonce) {
            Ok(instance) => instance,
            Err(reason) => {
                println!("{name}: machine {machine} backs off, since {reason}");
                return self.state.transact(|tx| tx.fail_start(start, reason));
            }
        };
        match (self.state).transact(|tx| tx.set_provisioned(machine, &instance, nonce)) {
            Ok(()) => {
                let attempt = start.attempt();
                println!("{name}: machine {machine} runs on {instance}, at attempt {attempt}");
            }
            // The machine was destroyed meanwhile, or has another instance. A later plan stops this
            // instance.
            Err(Error::Fleet(refusal)) => println!("{name}: {refusal}"),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Passes the cloud's listing to the state, and stops the instances that no machine will use.
    fn reconcile(&self) -> Result<(), Error> {
        let (name, listing) = (self.name, self.cloud.list());
        let plan = self.state.transact(|tx| tx.reconcile_instances(listing))?;
        for instance in plan.adopt() {
            let machine = plan.label_of(instance).machine();
            println!("{name}: machine {machine} adopts {instance}");
        }
        for instance in plan.stop() {
            if self
                .cloud
                .stop_if_labelled(instance, plan.label_of(instance))
            {
                println!("{name}: stopped {instance}");
            }
        }
        // An operator must decide what to do about unknown and missing instances.
        for instance in plan.unknown() {
            println!("{name}: {instance} is not an instance of this state");
        }
        for machine in plan.missing() {
            println!("{name}: the instance of machine {machine} is missing");
        }
        Ok(())
    }
}

/// Simulates a provisioner that starts an instance and dies before it can record the instance.
fn crash_before_recording(state: &State, cloud: &Cloud) -> Result<(), Error> {
    for start in state.transact(|tx| tx.claim_starts(1))? {
        if let Ok(instance) = cloud.start(start.label(), start.nonce()) {
            let machine = start.machine();
            println!("dan: started {instance} for machine {machine}, and crashed");
        }
    }
    Ok(())
}

/// Polls until `is_done`, since no watcher reports on the cloud.
fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::sleep(Duration::from_millis(10));
    }
}
