//! The one error type that every narrower one converts into.

#[cfg(feature = "fleet")]
use crate::fleet::{CharmError, FleetError, SecretError, TaskError, ToolError};
#[cfg(feature = "stack")]
use crate::stack::{StackError, TemplateError};
use crate::store::{EncodingError, RecoveryError, Refusal, SchemaVersion, StoreError};
use crate::watch::WatchError;
use crate::work::WorkError;

/// Why an operation failed. Each variant holds the error of one part of the crate.
///
/// An operation that fails leaves none of its writes behind, and no error holds a secret.
///
/// ```
/// use orchstate::{Error, State, StoreError};
///
/// let state = State::new();
/// let nested = state.transact(|_| state.transact(|_| Ok(())));
/// assert_eq!(nested, Err(Error::Store(StoreError::Nested)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operation on a table or an index, or a commit, was refused.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A change set or an image could not be encoded or decoded.
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    /// Recovery from an image and a journal failed.
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    /// A step of a [migration](crate::migration) failed. The data is unchanged, since all pending
    /// migrations are rolled back together.
    #[error("cannot migrate to schema version {version}: {cause}")]
    Migration {
        /// The migration's number.
        version: SchemaVersion,
        /// The step's error.
        cause: Box<Error>,
    },
    /// A watcher has ended.
    #[error(transparent)]
    Watch(#[from] WatchError),
    /// An operation on a queue, a claim or a deadline was refused, or a host's callback failed.
    #[error(transparent)]
    Work(#[from] WorkError),
    /// An operation on a machine, an application, a unit, a relation or a hook was refused.
    #[cfg(feature = "fleet")]
    #[error(transparent)]
    Fleet(#[from] FleetError),
    /// A charm is invalid.
    #[cfg(feature = "fleet")]
    #[error(transparent)]
    Charm(#[from] CharmError),
    /// An operation on a task was refused.
    #[cfg(feature = "fleet")]
    #[error(transparent)]
    Task(#[from] TaskError),
    /// An operation on a secret was refused.
    #[cfg(feature = "fleet")]
    #[error(transparent)]
    Secret(#[from] SecretError),
    /// A hook tool could not be read or served.
    #[cfg(feature = "fleet")]
    #[error(transparent)]
    Tool(#[from] ToolError),
    /// A bundle is invalid, or does not fit the state.
    #[cfg(all(feature = "fleet", feature = "yaml"))]
    #[error(transparent)]
    Bundle(#[from] crate::fleet::BundleError),
    /// An operation on a stack, a resource or an action was refused.
    #[cfg(feature = "stack")]
    #[error(transparent)]
    Stack(#[from] StackError),
    /// A template, or a value for one of its parameters, is invalid.
    #[cfg(feature = "stack")]
    #[error(transparent)]
    Template(#[from] TemplateError),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Store(error) => error.into(),
            Refusal::Encoding(error) => error.into(),
        }
    }
}
