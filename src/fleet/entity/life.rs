//! The things that live and die.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::{ApplicationName, MachineId, RelationId, UnitId};
use crate::text::worded_enum;

worded_enum! {
    /// How far something is on its way out. Life only advances, and ends in removal.
    Life, "life" {
        /// In service.
        Alive = "alive",
        /// Asked to go, and waiting for what depends on it.
        Dying = "dying",
        /// Kept only until its instance has stopped. Only machines are ever seen Dead.
        Dead = "dead",
    }
}

impl Life {
    /// Whether it is [`Life::Alive`].
    #[must_use]
    pub fn is_alive(self) -> bool {
        self == Self::Alive
    }
}

/// Anything that has a [`Life`]. An id converts into it.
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
