//! Adding and provisioning machines, and setting their statuses.

use super::describing::checked_tags;
use super::id::{MAX_DEPTH, container_type};
use super::provisioning::label::Origin;
use super::provisioning::nonce::NonceDigest;
use super::{
    InstanceId, Lifespan, Machine, MachineId, MachineSpec, Nonce, OpenStarts, Provision,
    ProvisioningPolicy,
};
use crate::Error;
use crate::fleet::cascade::cloned_rows;
use crate::fleet::{Constraints, FleetError, InstanceStatus, Life, MachineStatus, Status};
use crate::store::Transaction;

/// # Machines: adding and provisioning
impl Transaction<'_> {
    /// Adds a machine or a container, Alive and not yet provisioned.
    ///
    /// # Errors
    ///
    /// A [`FleetError`] for an empty base, no job or a repeated one, or too many or too long tags.
    /// For a container, also for a malformed or unsupported type, and a parent that is missing, not
    /// Alive or itself 16 deep.
    pub fn add_machine(&mut self, spec: MachineSpec) -> Result<MachineId, Error> {
        self.add_machine_over(spec, &self.model_constraints(), Lifespan::UntilDestroyed)
    }

    pub(in crate::fleet) fn add_machine_over(
        &mut self,
        spec: MachineSpec,
        defaults: &Constraints,
        lifespan: Lifespan,
    ) -> Result<MachineId, Error> {
        spec.check(None)?;
        let tags = checked_tags(spec.tags)?;
        self.atomically(|tx| {
            let id = match &spec.container {
                Some((parent, kind)) => tx.admit_container(parent, kind)?,
                None => MachineId::top_level(tx.issue(MachineId::COUNTER)?),
            };
            let (now, origin) = (tx.now(), Origin::issue(tx)?);
            tx.write(Machine {
                id: id.clone(),
                base: spec.base.into(),
                jobs: spec.jobs,
                life: Life::Alive,
                life_since: Some(now),
                instance: None,
                nonce_digest: None,
                status: Status::new(MachineStatus::Pending, "", now),
                instance_status: Status::new(InstanceStatus::Pending, "", now),
                supported_containers: None,
                units: 0,
                origin,
                constraints: spec.constraints.over(defaults),
                provision: Provision::ByHand,
                lifespan,
                credential_digest: None,
                reported: None,
                addresses: Vec::new(),
                hardware: None,
                zone: None,
                tags,
            })?;
            Ok(id)
        })
    }

    /// Adds a machine whose instance already runs, such as the first controller. When you
    /// [reconcile](Self::reconcile_instances), list the instance with the [machine's
    /// label](Machine::label), or it will be reported as missing.
    ///
    /// # Errors
    ///
    /// The errors of [`add_machine`](Self::add_machine) and
    /// [`set_provisioned`](Self::set_provisioned), and [`FleetError::InjectedContainer`] for a
    /// container.
    pub fn inject_machine(
        &mut self,
        spec: MachineSpec,
        instance: impl AsRef<str>,
        nonce: &Nonce,
    ) -> Result<MachineId, Error> {
        spec.check(Some(instance.as_ref()))?;
        if let Some((parent, _)) = spec.container {
            return Err(FleetError::InjectedContainer { parent }.into());
        }
        self.atomically(|tx| {
            let id = tx.add_machine(spec)?;
            tx.set_provisioned(&id, instance, nonce)?;
            Ok(id)
        })
    }

    /// Records the instance that was started for a machine, and the nonce that the instance was
    /// given. This succeeds once for each machine, and ends the machine's starts. The nonce comes
    /// from a [start](Self::claim_starts), even one whose lease has ended, or from the host.
    ///
    /// If the instance is refused, the provisioner need not clean up: a later
    /// [plan](Self::reconcile_instances) stops the instance.
    ///
    /// # Errors
    ///
    /// The first that applies: [`FleetError::Empty`] for an empty instance id,
    /// [`NotFound`](FleetError::NotFound) for an id that was never issued,
    /// [`NotAlive`](FleetError::NotAlive) if the machine is Dying, Dead or removed,
    /// [`AlreadyProvisioned`](FleetError::AlreadyProvisioned) even with the same values, unless
    /// reconciling adopted them, [`ForeignNonce`](FleetError::ForeignNonce) for the nonce of a
    /// start that is not this machine's, and [`InstanceInUse`](FleetError::InstanceInUse) if
    /// another machine records the instance.
    pub fn set_provisioned(
        &mut self,
        id: &MachineId,
        instance: impl AsRef<str>,
        nonce: &Nonce,
    ) -> Result<(), Error> {
        let instance: InstanceId = instance.as_ref().parse()?;
        let machine = self.machine_unless_removed(id)?;
        let life = machine.as_ref().map_or(Life::Dead, |machine| machine.life);
        life.require_alive("provision", id)?;
        let digest = nonce.digest();
        if let Some((machine, recorded)) = machine
            .as_ref()
            .and_then(|machine| Some((machine, machine.instance()?)))
        {
            let is_adopted =
                machine.provision == Provision::Adopted && machine.nonce_digest == Some(digest);
            if is_adopted && *recorded == instance {
                return Ok(());
            }
            let (machine, instance) = (id.clone(), recorded.clone());
            return Err(FleetError::AlreadyProvisioned { machine, instance }.into());
        }
        let start = OpenStarts::of(self, id)
            .iter()
            .find(|(_, own)| *own == digest);
        if start.is_none() && nonce.is_of_start() {
            return Err(FleetError::ForeignNonce {
                machine: id.clone(),
            }
            .into());
        }
        let start = start.map(|(origin, _)| (*origin, Provision::Started));
        self.record_instance(id, instance, digest, start)
    }

    /// Records an Alive machine's instance. `start` identifies the start that made the instance,
    /// and whether the instance was reported or adopted.
    pub(super) fn record_instance(
        &mut self,
        id: &MachineId,
        instance: InstanceId,
        digest: NonceDigest,
        start: Option<(Origin, Provision)>,
    ) -> Result<(), Error> {
        if let Some(holder) = self.lookup(Machine::BY_INSTANCE, &instance).next() {
            let holder = holder.id.clone();
            return Err(FleetError::InstanceInUse { instance, holder }.into());
        }
        self.cascade(|tx| {
            for unit in cloned_rows(tx.units_on(id)) {
                tx.touch(unit.id());
            }
            let is_waiting = |machine: &Machine| {
                machine.provision == Provision::AfterParent
                    && machine.id.parent().as_ref() == Some(id)
            };
            for container in
                cloned_rows(tx.containers(id).filter(|container| is_waiting(container)))
            {
                tx.offer_start(&container.id)?;
            }
            // The engine advances the instance's status only if a start set it. Otherwise the
            // status belongs to the host.
            let started_at = (!OpenStarts::of(tx, id).is_empty()).then(|| tx.now());
            tx.close_starts(id)?;
            if let Some(timeout) = start.and(tx.setting::<ProvisioningPolicy>().agent_timeout) {
                tx.await_agent(id, Some(timeout))?;
            }
            tx.modify(id, |machine: &mut Machine| {
                (machine.instance, machine.nonce_digest) = (Some(instance), Some(digest));
                machine.origin = start.map(|(origin, _)| origin).or(machine.origin);
                machine.provision = start.map_or(Provision::ByHand, |(_, how)| how);
                if let Some(now) = started_at {
                    machine
                        .instance_status
                        .set(InstanceStatus::Running, "", now);
                }
            })
        })
    }

    /// Cancels the starts and deadlines that a machine no longer needs once it reaches `life`.
    pub(in crate::fleet) fn cancel_pending_work(
        &mut self,
        id: &MachineId,
        life: Life,
    ) -> Result<(), Error> {
        self.close_starts(id)?;
        self.forget_absence(id)?;
        match life {
            Life::Dead => self.await_agent(id, None),
            _ => Ok(()),
        }
    }

    /// Sets the status of a machine's agent, whatever the machine's life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::InvalidStatus`] for `Down`, for `Error` without
    /// a message and for `Pending` on a provisioned machine.
    pub fn set_machine_status(
        &mut self,
        id: &MachineId,
        status: MachineStatus,
        message: &str,
    ) -> Result<(), Error> {
        let provisioned = self.machine(id)?.instance.is_some();
        let refuse = |reason| Err(FleetError::invalid_status(id, status.word(), reason).into());
        match status {
            MachineStatus::Down => refuse("only a missed heartbeat shows that"),
            MachineStatus::Error if message.is_empty() => refuse("it needs a message"),
            MachineStatus::Pending if provisioned => refuse("the machine is provisioned"),
            _ => {
                let now = self.now();
                self.modify(id, |machine: &mut Machine| {
                    let said = machine
                        .reported
                        .as_deref_mut()
                        .unwrap_or(&mut machine.status);
                    said.set(status, message, now);
                })
            }
        }
    }

    /// Sets the status of a machine's instance, whatever the machine's life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::InvalidStatus`] for `Missing`.
    pub fn set_instance_status(
        &mut self,
        id: &MachineId,
        status: InstanceStatus,
        message: &str,
    ) -> Result<(), Error> {
        self.machine(id)?;
        if status == InstanceStatus::Missing {
            let reason = "only reconciling shows that";
            return Err(FleetError::invalid_status(id, status.word(), reason).into());
        }
        let now = self.now();
        self.modify(id, |machine: &mut Machine| {
            machine.instance_status.set(status, message, now);
        })
    }

    /// Restricts a machine to these container types from now on. An empty list allows no
    /// containers.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::Malformed`] unless each type is in lower-case
    /// letters.
    pub fn set_supported_containers(
        &mut self,
        id: &MachineId,
        kinds: &[&str],
    ) -> Result<(), Error> {
        self.machine(id)?;
        let kinds = kinds.iter().map(|kind| container_type(kind));
        let mut kinds = kinds
            .collect::<Result<Vec<_>, _>>()
            .map_err(FleetError::from)?;
        kinds.sort_unstable();
        kinds.dedup();
        self.modify(id, |machine: &mut Machine| {
            machine.supported_containers = Some(kinds);
        })
    }

    /// Checks that `parent` can host a container of this type, and issues the container's id.
    fn admit_container(&mut self, parent: &MachineId, kind: &str) -> Result<MachineId, Error> {
        let kind = container_type(kind).map_err(FleetError::from)?;
        let host = self.machine(parent)?;
        host.life.require_alive("add a container to", parent)?;
        if !host.supports_container(&kind) {
            let (parent, kind) = (parent.clone(), kind.into());
            return Err(FleetError::UnsupportedContainer { parent, kind }.into());
        }
        let number = self.issue(&parent.container_counter(&kind))?;
        parent.container(kind, number).ok_or_else(|| {
            let (parent, limit) = (parent.clone(), MAX_DEPTH);
            FleetError::NestedTooDeep { parent, limit }.into()
        })
    }
}
