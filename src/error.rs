//! The one error type that every narrower one converts into.

#[cfg(feature = "fleet")]
use crate::fleet::{CharmError, FleetError};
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
    /// A table, an index or a commit refused.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A change set or an image could not be encoded or decoded.
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    /// An image and a journal could not be recovered from.
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    /// A step of a [migration](crate::migration) failed, so the data is as it was before any of them.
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
    /// A queue, a claim, a deadline or a host's own function refused.
    #[error(transparent)]
    Work(#[from] WorkError),
    /// A machine, an application, a unit, a relation or a hook refused.
    #[cfg(feature = "fleet")]
    #[error(transparent)]
    Fleet(#[from] FleetError),
    /// A charm is invalid.
    #[cfg(feature = "fleet")]
    #[error(transparent)]
    Charm(#[from] CharmError),
    /// A bundle is invalid, or does not fit the state.
    #[cfg(all(feature = "fleet", feature = "yaml"))]
    #[error(transparent)]
    Bundle(#[from] crate::fleet::BundleError),
    /// A stack, a resource or an action refused.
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
