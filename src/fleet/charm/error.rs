//! Why a charm is invalid.

use std::fmt;

use super::OptionType;
use crate::fleet::{FileFault, FleetError};

/// Why a charm cannot be read or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct CharmError {
    /// The name of the file at fault, or `None` if the charm was built in Rust.
    pub file: Option<String>,
    /// The charm's name, if that could be read.
    pub charm: Option<String>,
    /// What is wrong.
    pub fault: Box<CharmFault>,
}

impl fmt::Display for CharmError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot use the charm")?;
        (self.charm.iter()).try_for_each(|charm| write!(f, " {charm:?}"))?;
        (self.file.iter()).try_for_each(|file| write!(f, " in {file}"))?;
        write!(f, ": {}", self.fault)
    }
}

/// What is wrong with a charm.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CharmFault {
    /// Neither of the files that describe a charm was given.
    #[error("it has no metadata.yaml or charmcraft.yaml")]
    NoMetadata,
    /// Two different files have one name, so they may belong to two charms.
    #[error("another file of that name was given too")]
    SecondFile,
    /// Two folders of the same depth each hold a charm.
    #[error("the files of a charm in another folder were given too")]
    SecondCharm,
    /// A file is not YAML of the right shape.
    #[error(transparent)]
    File(#[from] FileFault),
    /// The charm's name or one of its endpoints is not valid for an application.
    #[error(transparent)]
    Declaration(#[from] FleetError),
    /// The charm is subordinate but requires no container-scoped endpoint, so it could never get a
    /// principal.
    #[error("it is subordinate, but requires no container-scoped endpoint")]
    NoPrincipal,
    /// An endpoint uses a name or an interface that is reserved for the implicit endpoint.
    #[error(
        "endpoint {endpoint:?} uses a reserved name: \"juju\", or one that starts with \"juju-\""
    )]
    Reserved {
        /// The endpoint.
        endpoint: String,
    },
    /// The schema of a task's parameter nests too deeply.
    #[error("a parameter of task {task:?} has a schema that nests more than 32 deep")]
    DeepSchema {
        /// The task.
        task: String,
    },
    /// An option's default is not of its type.
    #[error("the default of option {option:?} must be {}", expected.described())]
    UnfitDefault {
        /// The option.
        option: String,
        /// The option's type.
        expected: OptionType,
    },
}
