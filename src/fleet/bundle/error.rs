//! Why a bundle is refused.

use std::fmt;

use crate::fleet::{CharmError, FileFault, FleetError};

/// Why a bundle cannot be read or deployed. The error never quotes an option's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct BundleError {
    /// The name of the bundle or the overlay that contains the fault.
    pub file: String,
    /// The application at fault, if any.
    pub application: Option<String>,
    /// What is wrong.
    pub fault: Box<BundleFault>,
}

impl BundleError {
    pub(super) fn new(
        file: &str,
        application: Option<&str>,
        fault: impl Into<BundleFault>,
    ) -> Self {
        Self {
            file: file.into(),
            application: application.map(|name| crate::text::cut(name, 255).into()),
            fault: Box::new(fault.into()),
        }
    }
}

impl fmt::Display for BundleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot use the bundle in {}: ", self.file)?;
        (self.application.iter()).try_for_each(|name| write!(f, "application {name:?}: "))?;
        self.fault.fmt(f)
    }
}

/// What is wrong with a bundle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BundleFault {
    /// A file is not YAML of the right shape.
    #[error(transparent)]
    File(#[from] FileFault),
    /// A name, a constraint, an option, a refresh or a relation is refused, as it would be outside
    /// a bundle.
    #[error(transparent)]
    Refused(#[from] FleetError),
    /// An application's charm is invalid.
    #[error(transparent)]
    Charm(#[from] CharmError),
    /// There is nothing to deploy.
    #[error("it has no applications")]
    NoApplications,
    /// An application's charm was not [fetched](super::Bundle::fetch_charms).
    #[error("its charm has not been fetched")]
    NotFetched,
    /// The bundle asks for too many units.
    #[error("it takes the bundle past the limit of {limit} units")]
    TooManyUnits {
        /// The most that all its applications may have together.
        limit: usize,
    },
    /// The bundle would add too much to the state. The error names the largest contributor.
    #[error(
        "the bundle would add {records} records, past the limit of {limit}: \
         {units} units including subordinates, {relations} relations, \
         and {memberships} places of a unit in a relation"
    )]
    #[non_exhaustive]
    TooLarge {
        /// The records that count towards the limit. Applications and very long bases count too.
        records: u64,
        /// The most that one deployment may add.
        limit: u64,
        /// The number of new units, including subordinates.
        units: u64,
        /// The number of new relations, including peer relations.
        relations: u64,
        /// The number of new pairs of a unit and a relation that it belongs in.
        memberships: u64,
    },
    /// A subordinate has units or placements.
    #[error("it is subordinate, so it can have no \"num_units\" or \"to\"")]
    PlacedSubordinate,
    /// There are more entries in `to` than units.
    #[error("it has {entries} entries in \"to\", but only {units} units")]
    TooManyPlacements {
        /// The number of entries in `to`.
        entries: usize,
        /// The number of units.
        units: usize,
    },
    /// A placement, a relation or the caller names something that the bundle does not have.
    #[error("it names the {what} {name:?}, which the bundle does not have")]
    Undefined {
        /// `machine`, `application` or `unit`.
        what: &'static str,
        /// The name that is not defined.
        name: String,
    },
    /// One of the bundle's machines has constraints that cannot be parsed.
    #[error("machine {machine}: {cause}")]
    Machine {
        /// The machine's key.
        machine: u64,
        /// What is wrong with the constraints.
        cause: FleetError,
    },
    /// One of the bundle's machines has no unit placed on it.
    #[error("machine {machine} is in no application's \"to\"")]
    UnusedMachine {
        /// The machine's key.
        machine: u64,
    },
    /// An application's placements refer to its own units, directly or through other applications.
    #[error("its \"to\" leads back to itself")]
    PlacementCycle,
    /// A relation has one application on both sides.
    #[error("it is related to itself")]
    RelatedToItself,
    /// A relation is listed twice.
    #[error("the relation {endpoints:?} is listed twice")]
    RepeatedRelation {
        /// The relation's endpoints.
        endpoints: String,
    },
}
