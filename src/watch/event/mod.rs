//! What watchers yield.

mod baseline;
mod change;
mod changes;
mod compare;
#[cfg(feature = "json")]
mod json;
mod kinds;
mod net;
mod page;
mod pairs;

pub use baseline::Baseline;
pub use change::{AnyChange, AnyKey, AnyRow, Change, ChangeKind};
pub use changes::Changes;
#[cfg(feature = "json")]
pub use json::{JsonChange, JsonEvent};
pub use kinds::Event;
pub use net::NetChanges;
pub use page::{Page, Pages};
