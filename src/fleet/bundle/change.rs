//! What deploying a bundle does.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::{ApplicationName, Constraints, MachineId, RelationId, UnitId};

/// One thing that [deploying](crate::Transaction::deploy_bundle) a bundle does. It has no option's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum BundleChange {
    /// It adds an application, with its options, constraints and peer relations.
    AddApplication {
        /// The application.
        application: ApplicationName,
    },
    /// It moves an application to another charm.
    Refresh {
        /// The application.
        application: ApplicationName,
        /// The options that the new charm lacks.
        options_gone: Vec<String>,
    },
    /// It sets or resets options of an application that exists.
    SetOptions {
        /// The application.
        application: ApplicationName,
        /// The names of those that change.
        options: Vec<String>,
    },
    /// It replaces the constraints of an application that exists.
    SetConstraints {
        /// The application.
        application: ApplicationName,
        /// The new ones.
        constraints: Constraints,
    },
    /// It adds a machine or a container.
    AddMachine {
        /// Its id.
        machine: MachineId,
        /// Its key in the bundle, if it has one.
        key: Option<u64>,
    },
    /// It adds a unit.
    AddUnit {
        /// Its id.
        unit: UnitId,
        /// The machine or container that it is assigned to.
        machine: MachineId,
    },
    /// It adds a relation.
    AddRelation {
        /// Its id.
        relation: RelationId,
        /// Its requirer and its provider.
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
