//! A bundle as a value, with its overlays applied.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use smol_str::SmolStr;

use super::CharmSource;
use super::placement::Placement;
use super::source::name_in;
use crate::fleet::{ApplicationName, Charm, Constraints, MachineId};
use crate::yaml::Node;

/// Applications with their units, options, machines and relations, for
/// [`deploy_bundle`](crate::Transaction::deploy_bundle). `Debug` shows no option.
///
/// ```
/// use orchstate::State;
/// use orchstate::fleet::{Bundle, Charm};
///
/// let bundle = Bundle::from_yaml("bundle.yaml", "applications: {web: {charm: nginx, num_units: 1}}")?
///     .overlay("production.yaml", "applications: {web: {num_units: 3}}")?
///     .fetch_charms(|source| Ok::<_, orchstate::Error>(Charm::new(source.name)))?;
/// let state = State::new();
/// state.transact(|tx| tx.deploy_bundle(&bundle))?;
/// assert_eq!(state.snapshot().units().count(), 3);
/// assert!(state.snapshot().preview_bundle(&bundle)?.is_empty());
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Bundle {
    /// The name of the base file.
    pub(super) file: Arc<str>,
    pub(super) base: Option<SmolStr>,
    pub(super) default_base: SmolStr,
    pub(super) applications: BTreeMap<ApplicationName, BundledApplication>,
    pub(super) machines: Sourced<BTreeMap<u64, BundledMachine>>,
    pub(super) relations: Vec<Sourced<[SmolStr; 2]>>,
    /// The existing machines to which the caller has mapped some of the bundle's keys.
    pub(super) existing: BTreeMap<u64, MachineId>,
}

/// A value, with the name of the file that last set it.
#[derive(Clone, Default)]
pub(super) struct Sourced<T> {
    pub(super) value: T,
    pub(super) file: Arc<str>,
}

#[derive(Clone, Default)]
pub(super) struct BundledApplication {
    pub(super) location: Sourced<Option<SmolStr>>,
    pub(super) channel: Option<SmolStr>,
    pub(super) revision: Option<u64>,
    pub(super) charm: Option<Charm>,
    pub(super) units: Sourced<usize>,
    pub(super) to: Sourced<Vec<Placement>>,
    /// A null value resets its option.
    pub(super) options: BTreeMap<SmolStr, Sourced<Node>>,
    pub(super) constraints: Sourced<Constraints>,
    pub(super) base: Option<SmolStr>,
}

#[derive(Clone)]
pub(super) struct BundledMachine {
    pub(super) constraints: Constraints,
    pub(super) base: Option<SmolStr>,
}

impl Bundle {
    /// Calls `fetch` to get each application's charm. Call this after the last overlay, and outside
    /// any transaction.
    ///
    /// # Errors
    ///
    /// The first error that `fetch` returns.
    pub fn fetch_charms<E>(
        mut self,
        mut fetch: impl FnMut(CharmSource<'_>) -> Result<Charm, E>,
    ) -> Result<Self, E> {
        for (application, spec) in &mut self.applications {
            // Skip an application that names no charm. Deploying reports that error.
            let Some(location) = &spec.location.value else {
                continue;
            };
            let (application, (name, revision)) = (application.as_str(), name_in(location));
            spec.charm = Some(fetch(CharmSource {
                application,
                file: &spec.location.file,
                location,
                name: name.unwrap_or(application),
                channel: spec.channel.as_deref(),
                revision: spec.revision.or(revision),
            })?);
        }
        Ok(self)
    }

    /// Maps one of the bundle's machines to an existing machine.
    pub fn machine(mut self, key: u64, existing: &MachineId) -> Self {
        self.existing.insert(key, existing.clone());
        self
    }

    /// Sets the base of the machines for which the bundle gives none; `ubuntu` by default.
    pub fn default_base(mut self, base: &str) -> Self {
        self.default_base = base.into();
        self
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bundle")
            .field("file", &self.file)
            .field("applications", &self.applications.keys())
            .finish_non_exhaustive()
    }
}
