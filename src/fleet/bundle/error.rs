//! Why a bundle is refused.

use std::fmt;

use crate::fleet::{CharmError, FileFault, FleetError};

/// Why a bundle cannot be read or deployed. It quotes no option's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct BundleError {
    /// The bundle or the overlay that says what is wrong, as it was named.
    pub file: String,
    /// The application that it is about, if any.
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
    /// A name, a constraint, an option, a refresh or a relation is refused, as it would be by itself.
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
        /// All that counts towards the limit, which includes applications and very long bases.
        records: u64,
        /// The most that one deployment may add.
        limit: u64,
        /// The new units, with the subordinates that would follow.
        units: u64,
        /// The new relations, with those among peers.
        relations: u64,
        /// One for each unit in each relation, where either of them is new.
        memberships: u64,
    },
    /// A subordinate has units or placements.
    #[error("it is subordinate, so it can have no \"num_units\" or \"to\"")]
    PlacedSubordinate,
    /// There are more entries in `to` than units.
    #[error("it has {entries} entries in \"to\", but only {units} units")]
    TooManyPlacements {
        /// How many entries there are.
        entries: usize,
        /// How many units.
        units: usize,
    },
    /// A placement, a relation or the caller names something that the bundle does not have.
    #[error("it names the {what} {name:?}, which the bundle does not have")]
    Undefined {
        /// `machine`, `application` or `unit`.
        what: &'static str,
        /// Its name.
        name: String,
    },
    /// One of its machines has constraints that cannot be read.
    #[error("machine {machine}: {cause}")]
    Machine {
        /// The machine's key.
        machine: u64,
        /// What is wrong with them.
        cause: FleetError,
    },
    /// No unit is placed on one of its machines.
    #[error("machine {machine} is in no application's \"to\"")]
    UnusedMachine {
        /// The machine's key.
        machine: u64,
    },
    /// An application is placed, directly or not, with its own units.
    #[error("its \"to\" leads back to itself")]
    PlacementCycle,
    /// A relation has one application on both sides.
    #[error("it is related to itself")]
    RelatedToItself,
    /// A relation is listed twice.
    #[error("the relation {endpoints:?} is listed twice")]
    RepeatedRelation {
        /// Its endpoints.
        endpoints: String,
    },
}
