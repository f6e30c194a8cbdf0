//! A charm as a value, and what makes one valid.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CharmError, CharmFault, OptionSpec};
use crate::fleet::{ApplicationName, Endpoint, FleetError, Role, Scope, TaskSpec};
use crate::text::{Syntax, cut};

/// What an application runs: a name, a revision, endpoints, options and tasks. The host fetches and
/// runs the charm's code. Two charms are the same only if all those fields are equal.
///
/// ```
/// use orchstate::fleet::{Charm, OptionSpec, OptionType};
/// use orchstate::{ApplicationSpec, Endpoint, State};
///
/// let charm = Charm::new("postgresql")
///     .with_revision(7)
///     .endpoint(Endpoint::provider("database", "sql"))
///     .option("port", OptionSpec::new(OptionType::Int).with_default(5432));
/// let state = State::new();
/// let db = state.transact(|tx| tx.add_application(ApplicationSpec::new("db").charm(charm)))?;
/// assert_eq!(state.snapshot().options(&db)?.get("port"), Some(&5432.into()));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Charm {
    name: String,
    #[serde(default)]
    revision: u64,
    #[serde(default)]
    subordinate: bool,
    #[serde(default, deserialize_with = "sorted")]
    endpoints: Vec<Endpoint>,
    #[serde(default)]
    options: BTreeMap<String, OptionSpec>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tasks: BTreeMap<String, TaskSpec>,
}

fn sorted<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Endpoint>, D::Error> {
    let mut endpoints = Vec::<Endpoint>::deserialize(from)?;
    endpoints.sort_by(|one, other| one.name().cmp(other.name()));
    Ok(endpoints)
}

impl Charm {
    /// A principal charm at revision 0, without endpoints or options.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            revision: 0,
            subordinate: false,
            endpoints: Vec::new(),
            options: BTreeMap::new(),
            tasks: BTreeMap::new(),
        }
    }

    /// Sets the revision. Give new code a new revision, or a refresh to it changes nothing.
    pub fn with_revision(mut self, revision: u64) -> Self {
        self.revision = revision;
        self
    }

    /// Makes the charm a [subordinate](crate::ApplicationSpec::subordinate). A subordinate charm
    /// must require a container-scoped endpoint.
    pub fn subordinate(mut self) -> Self {
        self.subordinate = true;
        self
    }

    /// Declares one more endpoint.
    pub fn endpoint(mut self, endpoint: Endpoint) -> Self {
        // Keep the endpoints sorted, so that their order in a file does not affect equality.
        let at = (self.endpoints).partition_point(|other| other.name() <= endpoint.name());
        self.endpoints.insert(at, endpoint);
        self
    }

    /// Declares an option, replacing any option of that name.
    pub fn option(mut self, name: impl Into<String>, spec: OptionSpec) -> Self {
        self.options.insert(name.into(), spec);
        self
    }

    /// Declares a task, which Juju calls an action, replacing any task of that name.
    pub fn task(mut self, name: impl Into<String>, spec: TaskSpec) -> Self {
        self.tasks.insert(name.into(), spec);
        self
    }

    /// The charm's name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The charm's revision.
    #[must_use]
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether the charm's units run beside those of other applications.
    #[must_use]
    pub fn is_subordinate(&self) -> bool {
        self.subordinate
    }

    /// The endpoints that the charm declares, by name.
    #[must_use]
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// The charm's options, by name.
    #[must_use]
    pub fn options(&self) -> &BTreeMap<String, OptionSpec> {
        &self.options
    }

    /// The tasks that an operator may queue for the charm's units, by name.
    #[must_use]
    pub fn tasks(&self) -> &BTreeMap<String, TaskSpec> {
        &self.tasks
    }

    pub(in crate::fleet) fn check(&self) -> Result<(), CharmError> {
        let checked = self
            .check_metadata()
            .and_then(|()| self.check_options())
            .and_then(|()| self.check_tasks());
        checked.map_err(|fault| self.refuse(None, fault))
    }

    pub(super) fn refuse(&self, file: Option<&str>, fault: CharmFault) -> CharmError {
        CharmError {
            file: file.map(String::from),
            charm: Some(cut(&self.name, 255).into()),
            fault: fault.into(),
        }
    }

    pub(super) fn check_metadata(&self) -> Result<(), CharmFault> {
        let name: ApplicationName = self.name.parse()?;
        Endpoint::check_all(&name, &self.endpoints)?;
        let is_host = |endpoint: &Endpoint| {
            (endpoint.role(), endpoint.scope()) == (Role::Requirer, Scope::Container)
        };
        if self.subordinate && !self.endpoints.iter().any(is_host) {
            return Err(CharmFault::NoPrincipal);
        }
        let is_reserved = |name: &str| name == "juju" || name.starts_with("juju-");
        let misused = self.endpoints.iter().find(|endpoint| {
            (is_reserved(endpoint.name()) && !(self.subordinate && is_host(endpoint)))
                || (is_reserved(endpoint.interface()) && endpoint.role() != Role::Requirer)
        });
        match misused.filter(|_| !self.name.starts_with("juju-")) {
            Some(endpoint) => Err(CharmFault::Reserved {
                endpoint: endpoint.name().into(),
            }),
            None => Ok(()),
        }
    }

    pub(super) fn check_tasks(&self) -> Result<(), CharmFault> {
        const NAME: Syntax = Syntax {
            what: "task name",
            expected: r#"letters, digits, "-" or "_""#,
        };
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        self.tasks.iter().try_for_each(|(name, spec)| {
            (NAME.name(name, |name| name.chars().all(is_allowed))).map_err(FleetError::from)?;
            let too_deep = || CharmFault::DeepSchema { task: name.clone() };
            spec.is_shallow().then_some(()).ok_or_else(too_deep)
        })
    }

    pub(super) fn check_options(&self) -> Result<(), CharmFault> {
        const NAME: Syntax = Syntax {
            what: "option name",
            expected: "any text",
        };
        self.options.iter().try_for_each(|(name, spec)| {
            NAME.name(name, |_| true).map_err(FleetError::from)?;
            match spec.default().map(|value| spec.kind().coerce(value)) {
                Some(None) => Err(CharmFault::UnfitDefault {
                    option: name.clone(),
                    expected: spec.kind(),
                }),
                _ => Ok(()),
            }
        })
    }
}
