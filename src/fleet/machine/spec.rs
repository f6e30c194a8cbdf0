//! The description of a new machine.

use serde::{Deserialize, Serialize};

use super::{InstanceId, Job, MachineId, Tags};
use crate::fleet::{Constraints, FleetError};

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct MachineSpec {
    pub(super) base: String,
    #[serde(default = "default_jobs")]
    pub(super) jobs: Vec<Job>,
    pub(super) container: Option<(MachineId, String)>,
    #[serde(default, skip_serializing_if = "Constraints::is_empty")]
    pub(super) constraints: Constraints,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub(super) tags: Tags,
}

impl MachineSpec {
    /// A top-level machine that hosts units. The base names its operating system.
    pub fn new(base: impl Into<String>) -> Self {
        Self {
            base: base.into(),
            jobs: default_jobs(),
            container: None,
            constraints: Constraints::default(),
            tags: Tags::new(),
        }
    }

    /// Replaces the machine's jobs.
    pub fn jobs(mut self, jobs: impl IntoIterator<Item = Job>) -> Self {
        self.jobs = jobs.into_iter().collect();
        self
    }

    /// Makes the machine a container in `parent`, of a type such as `lxd` or `kvm`.
    pub fn inside(mut self, parent: &MachineId, kind: impl Into<String>) -> Self {
        self.container = Some((parent.clone(), kind.into()));
        self
    }

    /// Sets the machine's constraints, which are merged over the
    /// [model's](crate::Transaction::set_model_constraints).
    pub fn constraints(mut self, constraints: Constraints) -> Self {
        self.constraints = constraints;
        self
    }

    /// Adds a [tag](crate::Transaction::set_tags).
    pub fn tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.insert(key.into(), value.into());
        self
    }

    /// Validates the spec and, for an injected machine, its instance id.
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

fn default_jobs() -> Vec<Job> {
    vec![Job::HostUnits]
}
