//! The life cycle of machines, applications, units and relations.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::{ApplicationName, MachineId, RelationId, UnitId};
use crate::text::worded_enum;

worded_enum! {
    /// The stage of an entity's life cycle. Life only advances, and ends in removal.
    Life, "life" {
        /// The entity is in service.
        Alive = "alive",
        /// The entity has been destroyed, and waits for its dependents to go.
        Dying = "dying",
        /// The machine is kept only until its instance has stopped. No other entity is ever Dead.
        Dead = "dead",
    }
}

impl Life {
    /// Whether the stage is [`Life::Alive`].
    #[must_use]
    pub fn is_alive(self) -> bool {
        self == Self::Alive
    }
}

/// A machine, a unit, a relation or an application. A reference to any of their ids converts into
/// an `Entity`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Entity {
    /// A machine or a container.
    Machine(MachineId),
    /// A unit.
    Unit(UnitId),
    /// A relation.
    Relation(RelationId),
    /// An application.
    Application(ApplicationName),
}

impl From<&MachineId> for Entity {
    fn from(id: &MachineId) -> Self {
        Self::Machine(id.clone())
    }
}

impl From<&UnitId> for Entity {
    fn from(id: &UnitId) -> Self {
        Self::Unit(id.clone())
    }
}

impl From<&RelationId> for Entity {
    fn from(id: &RelationId) -> Self {
        Self::Relation(*id)
    }
}

impl From<&ApplicationName> for Entity {
    fn from(name: &ApplicationName) -> Self {
        Self::Application(name.clone())
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(id) => write!(f, "machine {id}"),
            Self::Unit(id) => write!(f, "unit {id}"),
            Self::Relation(id) => write!(f, "relation {id}"),
            Self::Application(name) => write!(f, "application {name}"),
        }
    }
}
