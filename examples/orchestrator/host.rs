//! The host: it takes work from the state, does it in the cloud, and reports back.
//!
//! It does no I/O inside a transaction, and remembers nothing outside the state. So with a journal
//! it could stop between any two lines, and pick up from the work in flight.

use orchstate::{
    Action, ActionKind, Error, FleetError, MachineId, MachineSpec, MachineStatus, Nonce, Outcome,
    Record, ResourceId, State, Transaction, View, Writable,
};
use serde::{Deserialize, Serialize};

use crate::cloud::Cloud;

const SERVER: &str = "OS::Nova::Server";

/// A table of the host's own: which machine stands behind a server resource.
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

    /// Claims some actions. A server's machine is added or destroyed in the same transaction, so
    /// that happens exactly once.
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

    /// Does every action that is in flight, and reports it.
    pub fn carry_out(&mut self) -> Result<(), Error> {
        self.provision()?;
        let snapshot = self.state.snapshot();
        for action in snapshot.actions_in_flight() {
            let outcome = self.perform(&snapshot, action)?;
            self.state.transact(|tx| {
                if action.kind() == ActionKind::Delete {
                    tx.remove::<Server>(action.resource())?;
                }
                tx.report(action.id(), outcome)
            })?;
        }
        Ok(())
    }

    fn perform(&mut self, view: &View, action: &Action) -> Result<Outcome, Error> {
        let outcome = match (action.kind(), view.get::<Server>(action.resource())) {
            (ActionKind::Create, Some(server)) => match view.machine(&server.machine)?.instance() {
                Some(instance) => Outcome::created(instance),
                None => return Ok(Outcome::failed("no instance could be started")),
            },
            (ActionKind::Create, None) => Outcome::created(self.cloud.create(action.id())),
            // This cloud can change nothing in place.
            (ActionKind::Update, _) => return Ok(Outcome::needs_replacement()),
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
        Ok(outcome.attributes(read.map(|name| (name, self.cloud.attribute(action, name)))))
    }

    /// Starts and stops instances until they match the machines.
    fn provision(&mut self) -> Result<(), Error> {
        loop {
            let plan = (self.state.snapshot()).provisioner_plan(self.cloud.instances());
            if plan.is_empty() {
                return Ok(());
            }
            for machine in plan.start() {
                self.start_instance(machine)?;
            }
            for instance in plan.stop() {
                self.cloud.stop(instance);
            }
            self.state.transact(|tx| {
                (plan.mark_dead().iter()).try_for_each(|id| tx.mark_machine_dead(id))?;
                (plan.remove().iter()).try_for_each(|id| tx.remove_machine(id))
            })?;
        }
    }

    /// Starts an instance with a nonce of its own, and records both unless another got there first.
    fn start_instance(&mut self, machine: &MachineId) -> Result<(), Error> {
        let nonce = Nonce::random();
        let instance = self
            .cloud
            .start(&self.state.snapshot().machine(machine)?.label());
        match (self.state).transact(|tx| tx.set_provisioned(machine, &instance, &nonce)) {
            // The next plan stops the instance, since no machine records it.
            Err(Error::Fleet(refusal @ FleetError::AlreadyProvisioned { .. })) => {
                println!("Instance {instance} is refused: {refusal}.");
            }
            recorded => recorded?,
        }

        // The agent on the instance boots, and logs in with the nonce that it was handed.
        self.state.transact(|tx| {
            if tx.machine(machine)?.check_provisioned(&nonce) {
                return tx.set_machine_status(machine, MachineStatus::Started, "");
            }
            println!("Its agent has the wrong nonce, and is turned away.");
            Ok(())
        })
    }

    /// Plays a second provisioner that has acted on a stale plan.
    pub fn start_second_instances(&mut self) -> Result<(), Error> {
        for machine in self.state.snapshot().machines() {
            println!("\nStarting a second instance of machine {}.", machine.id());
            self.start_instance(machine.id())?;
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
