//! The host: it takes work from the state, does it in the cloud, and reports back.
//!
//! The host does no I/O inside a transaction, and remembers nothing outside the state. With a
//! journal, it could therefore stop between any two lines, and resume from the work in flight.

use orchstate::fleet::Label;
use orchstate::{
    Action, ActionKind, Error, MachineId, MachineSpec, MachineStatus, Nonce, Outcome, Record,
    ResourceId, State, Transaction, View, Writable,
};
use serde::{Deserialize, Serialize};

use crate::cloud::Cloud;

const SERVER: &str = "OS::Nova::Server";

/// A host-defined table that maps a server resource to its machine.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    resource: ResourceId,
    machine: MachineId,
}

impl Record for Server {
    const TABLE: &'static str = "servers";
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.resource
    }
}

impl Writable for Server {}

pub struct Host {
    state: State,
    pub cloud: Cloud,
}

impl Host {
    pub fn new(state: State) -> Self {
        let cloud = Cloud::default();
        Self { state, cloud }
    }

    /// Claims some actions. A server's machine is added or destroyed in the same transaction as the
    /// claim, so the machine changes exactly once.
    pub fn claim(&self) -> Result<(), Error> {
        self.state.transact(|tx| {
            for action in tx.claim_actions(100)? {
                if action.resource_type() == SERVER {
                    prepare_machine(tx, &action)?;
                }
            }
            Ok(())
        })
    }

    /// Performs every action that is in flight, and reports its outcome.
    pub fn carry_out(&mut self) -> Result<(), Error> {
        self.provision()?;
        let snapshot = self.state.snapshot();
        for action in snapshot.actions_in_flight() {
            let Some(outcome) = self.perform(&snapshot, action)? else {
                continue;
            };
            self.state.transact(|tx| {
                if action.kind() == ActionKind::Delete {
                    tx.remove::<Server>(action.resource())?;
                }
                tx.report(action.id(), outcome)
            })?;
        }
        Ok(())
    }

    /// Performs one action. Returns `None` for a server whose machine is still waiting for its
    /// instance.
    fn perform(&mut self, view: &View, action: &Action) -> Result<Option<Outcome>, Error> {
        let outcome = match (action.kind(), view.get::<Server>(action.resource())) {
            (ActionKind::Create, Some(server)) => match view.machine(&server.machine)?.instance() {
                Some(instance) => Outcome::created(instance),
                None => return Ok(None),
            },
            (ActionKind::Create, None) => Outcome::created(self.cloud.create(action.id())),
            // This cloud cannot update anything in place.
            (ActionKind::Update, _) => return Ok(Some(Outcome::needs_replacement())),
            (ActionKind::Check, _) => Outcome::checked(),
            // The provisioner has stopped a server's instance already.
            (ActionKind::Delete, Some(_)) => Outcome::deleted(),
            (ActionKind::Delete, None) => {
                if let Some(id) = action.physical_id() {
                    self.cloud.delete(id);
                }
                Outcome::deleted()
            }
        };
        let read = action.attributes_read().names();
        let attributes = read.map(|name| (name, self.cloud.attribute(action, name)));
        Ok(Some(outcome.attributes(attributes)))
    }

    /// Starts and stops instances until they match the machines.
    fn provision(&mut self) -> Result<(), Error> {
        loop {
            let listing = self.cloud.instances();
            let plan = self.state.transact(|tx| tx.reconcile_instances(listing))?;
            for instance in plan.stop() {
                self.cloud
                    .stop_if_labelled(instance, plan.label_of(instance));
            }
            let starts = self.state.transact(|tx| tx.claim_starts(10))?;
            for start in &starts {
                // This cloud never fails. With a real cloud, report a failed start with
                // `fail_start`.
                self.start_instance(start.label(), start.nonce())?;
            }
            if plan.is_empty() && starts.is_empty() {
                return Ok(());
            }
        }
    }

    /// Starts an instance, and records it with its nonce. The state refuses the instance if the
    /// machine no longer needs one.
    fn start_instance(&mut self, label: &Label, nonce: &Nonce) -> Result<(), Error> {
        let (machine, instance) = (label.machine(), self.cloud.start(label));
        match (self.state).transact(|tx| tx.set_provisioned(machine, &instance, nonce)) {
            // The next plan stops the instance, since no machine records it.
            Err(Error::Fleet(refusal)) => println!("Instance {instance} is refused: {refusal}."),
            recorded => recorded?,
        }

        // The agent on the instance boots, and logs in with the nonce that it was handed.
        self.state.transact(|tx| {
            if let Err(refusal) = tx.authenticate_machine(machine, nonce) {
                println!("Its agent is turned away: {refusal}.");
                return Ok(());
            }
            tx.set_machine_status(machine, MachineStatus::Started, "")
        })
    }

    /// Simulates an operator who starts instances by hand, for machines that have an instance
    /// already.
    pub fn start_second_instances(&mut self) -> Result<(), Error> {
        for machine in self.state.snapshot().machines() {
            println!("\nStarting a second instance of machine {}.", machine.id());
            self.start_instance(&machine.label(), &Nonce::random())?;
        }
        self.provision()
    }
}

fn prepare_machine(tx: &mut Transaction<'_>, action: &Action) -> Result<(), Error> {
    let resource = *action.resource();
    match (action.kind(), tx.get::<Server>(&resource)) {
        (ActionKind::Create, _) => {
            let machine = tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
            tx.insert(Server { resource, machine })
        }
        (ActionKind::Delete, Some(server)) => tx.destroy_machine(&server.machine),
        _ => Ok(()),
    }
}
