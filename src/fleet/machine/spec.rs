//! What a new machine is to be.

use super::{InstanceId, MachineId};
use crate::fleet::FleetError;
use crate::fleet::text::worded_enum;

/// Describes a machine for [`add_machine`](crate::Transaction::add_machine).
///
/// ```
/// use orchstate::{MachineSpec, State};
///
/// let container = State::new().transact(|tx| {
///     let host = tx.add_machine(MachineSpec::new("ubuntu@24.04"))?;
///     tx.add_machine(MachineSpec::new("ubuntu@24.04").inside(&host, "lxd"))
/// })?;
/// assert_eq!(container.to_string(), "0/lxd/0");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct MachineSpec {
    pub(super) base: String,
    pub(super) jobs: Vec<Job>,
    pub(super) container: Option<(MachineId, String)>,
}

impl MachineSpec {
    /// A top-level machine that hosts units. The base names its operating system.
    pub fn new(base: impl Into<String>) -> Self {
        Self {
            base: base.into(),
            jobs: vec![Job::HostUnits],
            container: None,
        }
    }

    /// Replaces its jobs.
    pub fn jobs(mut self, jobs: impl IntoIterator<Item = Job>) -> Self {
        self.jobs = jobs.into_iter().collect();
        self
    }

    /// Makes it a container in `parent`, of a type such as `lxd` or `kvm`.
    pub fn inside(mut self, parent: &MachineId, kind: impl Into<String>) -> Self {
        self.container = Some((parent.clone(), kind.into()));
        self
    }

    /// Checks it, along with the instance that it is injected with, if any.
    pub(super) fn check(&self, instance: Option<&str>) -> Result<(), FleetError> {
        if self.base.is_empty() {
            return Err(FleetError::Empty { what: "base" });
        }
        instance.map(str::parse::<InstanceId>).transpose()?;
        if self.jobs.is_empty() {
            return Err(FleetError::NoJobs);
        }
        let mut seen = std::collections::BTreeSet::new();
        let repeated = self.jobs.iter().find(|job| !seen.insert(**job));
        repeated.map_or(Ok(()), |&job| Err(FleetError::RepeatedJob { job }))
    }
}

worded_enum! {
    /// What a machine is for.
    Job, "job" {
        /// Units can be assigned to it.
        HostUnits = "host-units",
        /// It is a controller. The last one that is Alive cannot be destroyed.
        ManageModel = "manage-model",
    }
}
