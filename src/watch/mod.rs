#![cfg_attr(any(not(doctest), feature = "fleet"), doc = page!("watchers"))]

mod error;
mod event;
mod hub;
mod large;
mod log;
mod onset;
mod route;
mod typed;
mod wait;
mod watcher;

pub use error::{HaltCause, WatchError};
pub use event::{
    AnyChange, AnyKey, AnyRow, Baseline, Change, ChangeKind, Changes, Event, EventRows,
    LentChanges, NetChanges, Page, Pages,
};
#[cfg(feature = "json")]
pub use event::{CopyError, JsonChange, JsonEvent, LocalCopy};
pub use typed::TypedWatcher;
pub use wait::{Events, Stopper, WatchSet};
pub use watcher::Watcher;

pub(crate) use hub::Hub;
pub(crate) use log::LogLimits;
pub(crate) use route::{Catalog, Subscription};
