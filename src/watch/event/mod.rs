//! What watchers yield.

mod baseline;
mod change;
mod changes;
mod compare;
#[cfg(feature = "json")]
mod copy;
#[cfg(feature = "json")]
mod encode;
#[cfg(feature = "json")]
mod json;
mod kinds;
mod lent;
mod net;
mod page;
mod pairs;

pub use baseline::Baseline;
pub use change::{AnyChange, AnyKey, AnyRow, Change, ChangeKind};
pub use changes::Changes;
#[cfg(feature = "json")]
pub use copy::{CopyError, LocalCopy};
#[cfg(feature = "json")]
pub use json::{JsonChange, JsonEvent};
pub use kinds::{Event, EventRows};
pub use lent::LentChanges;
pub use net::NetChanges;
pub use page::{Page, Pages};

pub(super) use lent::Lent;
