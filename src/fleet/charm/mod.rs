//! Charms: what they declare, their options, and moving an application from one to another.

mod error;
#[cfg(feature = "yaml")]
mod folder;
mod id;
mod option;
mod options;
#[cfg(feature = "yaml")]
mod read;
mod refresh;
mod refresh_fault;
mod stored;
mod stored_option;
mod value;

pub use error::{CharmError, CharmFault};
pub use id::CharmId;
pub use option::{OptionSpec, OptionType, OptionValue};
pub use options::Options;
pub use refresh::RefreshSpec;
pub use refresh_fault::RefreshFault;
pub use value::Charm;

pub(super) use id::CharmNumber;
pub(super) use stored::StoredCharm;
pub(super) use stored_option::{OptionsDigest, StoredDigest, StoredOption};
