//! Watchers: cursors into one shared, bounded log of commits.
//!
//! Watchers with the same selection share a [`topic`], which says when that selection was last
//! touched. A commit appends to the [`log`] and touches the topics that its [`routes`] lead to,
//! so its cost does not depend on how many watchers there are, only on how many are waiting.
//!
//! A read gathers a [`window`] of commits by following links from one touch to the one before, or
//! takes over a [`spare`] event that holds them already.
//!
//! Cursors count *versions*, not revisions: a restore may take the revision back, but it is one
//! more version, and one that the log never holds.

mod baseline;
mod change;
mod changes;
mod delivery;
mod directory;
mod event;
mod hub;
mod log;
mod lone;
mod net;
mod reaper;
mod routes;
mod rows;
mod segment;
mod selection;
mod signals;
mod spare;
mod topic;
mod waiters;
mod waiting;
mod watcher;
mod window;

pub use baseline::Baseline;
pub use change::{AnyChange, AnyKey, AnyRow, Change, ChangeKind};
pub use changes::Changes;
pub use event::Event;
pub use net::NetChanges;
pub use signals::Stopper;
pub use waiting::Events;
pub use watcher::{WatchError, Watcher};

pub(crate) use hub::Hub;
pub(crate) use selection::Subscription;
pub(crate) use waiting::Timeout;
