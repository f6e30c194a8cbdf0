//! A machine's own row, and finding machines.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::provisioning::label::Origin;
use super::provisioning::nonce::NonceDigest;
use super::{Address, AddressScope, Hardware, InstanceId, Job, Label, MachineId, Nonce, Tags};
use crate::Error;
use crate::fleet::{Constraints, FleetError, InstanceStatus, Life, MachineStatus, Status};
use crate::rows::is_default;
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};

/// A machine or a container, which a provisioner backs with one instance.
///
/// ```
/// use orchstate::{Life, MachineSpec, Nonce, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let nonce = Nonce::random();
/// state.transact(|tx| tx.set_provisioned(&id, "i-0a1b", &nonce))?;
///
/// let machine = state.snapshot().machine(&id)?;
/// assert_eq!(machine.life(), Life::Alive);
/// assert!(machine.check_provisioned(&nonce));
/// assert!(!machine.check_provisioned(&Nonce::random()));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub(super) id: MachineId,
    pub(super) base: SmolStr,
    pub(super) jobs: Vec<Job>,
    pub(in crate::fleet) life: Life,
    /// When the machine entered its current stage of life. Format 1 did not store this.
    #[serde(default)]
    pub(in crate::fleet) life_since: Option<Timestamp>,
    pub(super) instance: Option<InstanceId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) nonce_digest: Option<NonceDigest>,
    pub(super) status: Status<MachineStatus>,
    pub(super) instance_status: Status<InstanceStatus>,
    pub(super) supported_containers: Option<Vec<SmolStr>>,
    /// The number of units. It is stored here so that removing the last unit changes this row, and
    /// wakes the provisioner.
    pub(in crate::fleet) units: u64,
    #[serde(default)]
    pub(super) origin: Option<Origin>,
    #[serde(default)]
    pub(super) constraints: Constraints,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) provision: Provision,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::fleet) lifespan: Lifespan,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) credential_digest: Option<NonceDigest>,
    /// The status that the agent reported. It is stored only while the machine shows as down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reported: Option<Box<Status<MachineStatus>>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) addresses: Vec<Address>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) hardware: Option<Box<Hardware>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) zone: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) tags: Tags,
}

/// The state of a machine's starts, or how the machine got its instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Provision {
    /// No start has been claimed. If the machine has an instance, the host recorded it with a nonce
    /// of its own.
    #[default]
    ByHand,
    /// Another start can be claimed, since this time.
    DueSince(Timestamp),
    /// The machine is a container whose parent has no instance.
    AfterParent,
    Claimed,
    /// The last start failed. The machine is backing off, or is out of attempts.
    Failed,
    /// A provisioner recorded a start's instance.
    Started,
    /// Reconciling recorded a start's instance.
    Adopted,
}

/// When a machine is destroyed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Lifespan {
    /// The host added the machine, and only the host destroys it.
    #[default]
    UntilDestroyed,
    /// The machine was added for units, and is destroyed when its last unit or container is
    /// removed.
    WhileOccupied,
}

impl Machine {
    /// The machines by the key and the value of each of their tags, for [`find`](View::find) and
    /// [`watch_value`](crate::State::watch_value).
    pub const BY_TAG: Index<Self, (String, String)> =
        Index::multi("tag", |machine| machine.tags.clone().into_iter().collect());

    pub(super) const BY_INSTANCE: Index<Self, InstanceId> =
        Index::optional("instance", |machine: &Self| machine.instance.clone()).unique();

    /// A machine's entry in this index changes whenever a provisioner may have something to do.
    pub(crate) const BY_STAGE: Index<Self, MachineStage> = Index::new("stage", MachineStage::of);

    pub(in crate::fleet) const ALIVE_CONTROLLERS: Index<Self, ()> =
        Index::optional("alive controllers", |machine| {
            (machine.life.is_alive() && machine.has_job(Job::ManageModel)).then_some(())
        });

    /// The machine's id.
    #[must_use]
    pub fn id(&self) -> &MachineId {
        &self.id
    }

    /// The label of the machine's instance. Until the machine has an instance, this is the label to
    /// use when provisioning it by hand.
    #[must_use]
    pub fn label(&self) -> Label {
        let (machine, origin) = (self.id.clone(), self.origin);
        Label { machine, origin }
    }

    /// The operating system that was requested for the machine. The engine does not interpret it.
    #[must_use]
    pub fn base(&self) -> &str {
        &self.base
    }

    /// What the machine's instance needs. The engine does not enforce constraints.
    #[must_use]
    pub fn constraints(&self) -> &Constraints {
        &self.constraints
    }

    /// The machine's jobs.
    #[must_use]
    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// Whether the machine is Alive, Dying or Dead.
    #[must_use]
    pub fn life(&self) -> Life {
        self.life
    }

    /// The machine's instance, once it is provisioned.
    #[must_use]
    pub fn instance(&self) -> Option<&InstanceId> {
        self.instance.as_ref()
    }

    /// Whether the machine was provisioned with this nonce, whatever its life. This also works on a
    /// row from an event. A row that was deserialized from an event lacks the digest, and so
    /// matches no nonce.
    #[must_use]
    pub fn check_provisioned(&self, nonce: &Nonce) -> bool {
        self.nonce_digest == Some(nonce.digest())
    }

    /// The machine's addresses, the preferred ones first.
    #[must_use]
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// The instance's hardware, once the provisioner has set it.
    #[must_use]
    pub fn hardware(&self) -> Option<&Hardware> {
        self.hardware.as_deref()
    }

    /// The instance's availability zone, once the provisioner has set it.
    #[must_use]
    pub fn zone(&self) -> Option<&str> {
        self.zone.as_deref()
    }

    /// The host's own tags.
    #[must_use]
    pub fn tags(&self) -> &Tags {
        &self.tags
    }

    /// The status of the machine's agent.
    #[must_use]
    pub fn status(&self) -> &Status<MachineStatus> {
        &self.status
    }

    /// The status of the machine's instance.
    #[must_use]
    pub fn instance_status(&self) -> &Status<InstanceStatus> {
        &self.instance_status
    }

    /// Whether the machine supports containers of a type. Every type is supported until the host
    /// [restricts them](crate::Transaction::set_supported_containers).
    #[must_use]
    pub fn supports_container(&self, kind: &str) -> bool {
        (self.supported_containers.as_ref()).is_none_or(|kinds| kinds.iter().any(|k| k == kind))
    }

    /// How many units the machine hosts, subordinates included.
    #[must_use]
    pub fn unit_count(&self) -> u64 {
        self.units
    }

    pub(super) fn has_label(&self, label: &Label) -> bool {
        self.id == label.machine && self.origin == label.origin
    }

    pub(in crate::fleet) fn has_job(&self, job: Job) -> bool {
        self.jobs.contains(&job)
    }
}

impl Machine {
    /// The address that the machine's units give to others. This is the first cloud-local address,
    /// or else the first public one, or else the first machine-local one.
    #[must_use]
    pub fn private_address(&self) -> Option<&str> {
        self.first_address([
            AddressScope::Cloud,
            AddressScope::Public,
            AddressScope::Machine,
        ])
    }

    /// The machine's first public address, or else its first cloud-local one, or else its first
    /// machine-local one.
    #[must_use]
    pub fn public_address(&self) -> Option<&str> {
        self.first_address([
            AddressScope::Public,
            AddressScope::Cloud,
            AddressScope::Machine,
        ])
    }

    fn first_address(&self, scopes: [AddressScope; 3]) -> Option<&str> {
        let first_in = |scope| {
            self.addresses
                .iter()
                .find(|address| address.scope() == scope)
        };
        scopes.into_iter().find_map(first_in).map(Address::value)
    }
}

impl Record for Machine {
    const TABLE: &'static str = "machines";
    type Key = MachineId;

    fn key(&self) -> MachineId {
        self.id.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::BY_INSTANCE)
            .add(Self::BY_STAGE)
            .add(Self::BY_TAG)
            .add(Self::ALIVE_CONTROLLERS);
    }

    fn redacted(&self) -> Option<Self> {
        self.nonce_digest.map(|_| Self {
            nonce_digest: None,
            credential_digest: None,
            ..self.clone()
        })
    }
}

/// A machine's stage, as far as a provisioner is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MachineStage {
    /// A start can be claimed, since this time.
    Due(Timestamp),
    Starting,
    Provisioned,
    Draining,
    Drained,
    Dead,
}

impl MachineStage {
    pub(super) fn of(machine: &Machine) -> Self {
        let provisioned = machine.instance.is_some();
        match machine.life {
            Life::Alive if provisioned => Self::Provisioned,
            Life::Alive => match machine.provision {
                Provision::ByHand => Self::Due(machine.life_since.unwrap_or_default()),
                Provision::DueSince(time) => Self::Due(time),
                _ => Self::Starting,
            },
            Life::Dying if machine.units == 0 => Self::Drained,
            Life::Dying => Self::Draining,
            Life::Dead => Self::Dead,
        }
    }
}

/// # Machines
impl View {
    /// The machine with this id.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is none.
    pub fn machine(&self, id: &MachineId) -> Result<Row<Machine>, Error> {
        Ok(self.get(id).ok_or_else(|| FleetError::not_found(id))?)
    }

    /// All machines, containers included, in the order of their ids.
    pub fn machines(&self) -> impl DoubleEndedIterator<Item = &Row<Machine>> {
        self.rows()
    }

    /// The containers in a machine, at any depth, each before those that it holds.
    pub fn containers<'a>(
        &'a self,
        id: &MachineId,
    ) -> impl Iterator<Item = &'a Row<Machine>> + use<'a> {
        use std::ops::Bound::{Excluded, Unbounded};
        let later = self.key_entries::<Machine>(&(Excluded(id), Unbounded));
        let id = id.clone();
        later.map_while(move |(key, row)| key.is_within(&id).then_some(row))
    }

    /// The machine, or `None` if it has been removed. An id that was never issued is an error.
    pub(in crate::fleet) fn machine_unless_removed(
        &self,
        id: &MachineId,
    ) -> Result<Option<Row<Machine>>, FleetError> {
        if let Some(machine) = self.get(id) {
            return Ok(Some(machine));
        }
        // Removing a machine erases its counters, so assume that any container id under a removed
        // machine was issued.
        let parent = id
            .parent()
            .map(|parent| self.machine_unless_removed(&parent));
        match matches!(parent, Some(Ok(None))) || id.was_issued(self) {
            true => Ok(None),
            false => Err(FleetError::not_found(id)),
        }
    }
}
