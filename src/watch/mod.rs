//! Watchers: cursors into bounded logs that they share.
//!
//! Each table has a `log` of its recent changes. Watchers with the same selection share a topic,
//! and a commit finds the topics that it touches by their `route`. It links each to the changes
//! that it selects, so its cost does not depend on how many watchers there are, only on how many
//! `wait`. A read follows those links back to its cursor, and its `event` holds the parts of the
//! log that they lead to.

mod error;
mod event;
mod hub;
mod log;
mod route;
mod wait;
mod watcher;

pub use error::{HaltCause, WatchError};
pub use event::{
    AnyChange, AnyKey, AnyRow, Baseline, Change, ChangeKind, Changes, Event, JsonChange, JsonEvent,
    NetChanges, Page, Pages,
};
pub use wait::{Events, Stopper, WatchSet};
pub use watcher::Watcher;

pub(crate) use hub::Hub;
pub(crate) use log::LogLimits;
pub(crate) use route::{Catalog, Subscription};
pub(crate) use wait::Timeout;
