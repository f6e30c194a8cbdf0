//! Bundles: whole models in YAML, deployed in one transaction.

mod change;
mod check;
mod deploy;
mod error;
mod placement;
mod read;
mod size;
mod source;
mod units;
mod value;

pub use change::BundleChange;
pub use error::{BundleError, BundleFault};
pub use source::CharmSource;
pub use value::Bundle;
