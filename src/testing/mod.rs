#![cfg_attr(
    any(not(doctest), all(feature = "fleet", feature = "stack")),
    doc = page!("testing")
)]

#[cfg(feature = "stack")]
mod blueprint;
mod clock;
#[cfg(feature = "stack")]
mod cloud;
#[cfg(feature = "stack")]
mod design;
mod finding;
#[cfg(feature = "fleet")]
mod fleet;
mod journal;
#[cfg(feature = "stack")]
mod judge;
mod mirror;
mod remote;
mod secret;
pub mod strategy;

#[cfg(feature = "stack")]
pub use blueprint::{Blueprint, ChainEdit, Edit};
pub use clock::ManualClock;
#[cfg(feature = "stack")]
pub use cloud::Cloud;
#[cfg(feature = "stack")]
pub use design::Design;
pub use finding::{Finding, FindingKind};
#[cfg(feature = "fleet")]
pub use fleet::{FleetOperation, InstanceCall, Instances};
pub use journal::{Crash, Journal, Tear};
#[cfg(feature = "stack")]
pub use judge::{Object, PreviewCheck, Request};
pub use mirror::Mirror;
/// The version of proptest that the [strategies](strategy) are built with.
pub use proptest;
pub use remote::{CallId, Fault, Remote, Reply, Service};
pub use secret::{SECRET, check_no_secret};

/// Returns the `n`th item, wrapping around at the end, or `None` if there are no items. A step that
/// picks its target this way stays meaningful when shrinking removes the steps before it.
pub fn pick<T>(items: impl IntoIterator<Item = T>, n: impl Into<usize>) -> Option<T> {
    let mut items = Vec::from_iter(items);
    let at = n.into().checked_rem(items.len())?;
    Some(items.swap_remove(at))
}
