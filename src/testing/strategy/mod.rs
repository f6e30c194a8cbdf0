//! Strategies for proptest. Their values are always valid, and shrink towards the simplest value.

#[cfg(all(feature = "fleet", feature = "yaml"))]
mod bundles;
#[cfg(feature = "fleet")]
mod charms;
mod faults;
#[cfg(feature = "fleet")]
mod fleet;
#[cfg(feature = "stack")]
mod templates;

#[cfg(all(feature = "fleet", feature = "yaml"))]
pub use bundles::{BundleText, bundle};
#[cfg(feature = "fleet")]
pub use charms::charm;
pub use faults::{crash, fault};
#[cfg(feature = "fleet")]
pub use fleet::{fleet_history, fleet_operation, fleet_request};
#[cfg(feature = "stack")]
pub use templates::{blueprint, blueprint_with_shared_ids, design, edit, tree};
