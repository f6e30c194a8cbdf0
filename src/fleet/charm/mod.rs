//! Charms: what they declare, their options, and moving an application from one to another.

mod error;
mod option;
mod options;
#[cfg(feature = "yaml")]
mod read;
mod refresh;
mod refresh_fault;
mod stored;
mod value;

pub use error::{CharmError, CharmFault};
pub use option::{OptionSpec, OptionType, OptionValue};
pub use options::Options;
pub use refresh::RefreshSpec;
pub use refresh_fault::RefreshFault;
pub use stored::CharmId;
pub use value::Charm;

pub(super) use options::{OptionsDigest, StoredDigest, StoredOption};
pub(super) use stored::{CharmNumber, StoredCharm};
