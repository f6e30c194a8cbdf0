//! What deploying a bundle does.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::{ApplicationName, Constraints, MachineId, RelationId, UnitId};

/// One change that [deploying](crate::Transaction::deploy_bundle) a bundle makes. A change never
/// holds an option's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum BundleChange {
    /// An application is added, with its options, constraints and peer relations.
    AddApplication {
        /// The application.
        application: ApplicationName,
    },
    /// An application moves to another charm.
    Refresh {
        /// The application.
        application: ApplicationName,
        /// The options that the new charm lacks.
        options_gone: Vec<String>,
    },
    /// Options of an existing application are set or reset.
    SetOptions {
        /// The application.
        application: ApplicationName,
        /// The names of the options that change.
        options: Vec<String>,
    },
    /// The constraints of an existing application are replaced.
    SetConstraints {
        /// The application.
        application: ApplicationName,
        /// The new constraints.
        constraints: Constraints,
    },
    /// A machine or a container is added.
    AddMachine {
        /// The machine's id.
        machine: MachineId,
        /// The machine's key in the bundle, if it has one.
        key: Option<u64>,
    },
    /// A unit is added.
    AddUnit {
        /// The unit's id.
        unit: UnitId,
        /// The machine or container that the unit is assigned to.
        machine: MachineId,
    },
    /// A relation is added.
    AddRelation {
        /// The relation's id.
        relation: RelationId,
        /// The relation's requirer and its provider.
        endpoints: String,
    },
}

impl fmt::Display for BundleChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddApplication { application } => write!(f, "add application {application}"),
            Self::Refresh {
                application,
                options_gone,
            } if options_gone.is_empty() => {
                write!(f, "refresh {application}")
            }
            Self::Refresh {
                application,
                options_gone,
            } => {
                write!(
                    f,
                    "refresh {application}, which loses the options {options_gone:?}"
                )
            }
            Self::SetOptions {
                application,
                options,
            } => {
                write!(f, "set the options {options:?} of {application}")
            }
            Self::SetConstraints {
                application,
                constraints,
            } => {
                write!(
                    f,
                    "constrain {application} to {:?}",
                    constraints.to_string()
                )
            }
            Self::AddMachine { machine, .. } => write!(f, "add machine {machine}"),
            Self::AddUnit { unit, machine } => write!(f, "add unit {unit} on machine {machine}"),
            Self::AddRelation { endpoints, .. } => write!(f, "add relation {endpoints}"),
        }
    }
}
