//! Reading and writing: views, snapshots and transactions.
//!
//! A transaction buffers its writes in a [`Draft`] laid over the published [`Tables`]. A commit
//! moves the draft into those tables in place, so it copies tree nodes only where a snapshot
//! still shares them.

#[cfg(feature = "json")]
mod detached;
mod draft;
mod migrating;
mod phase;
mod position;
mod revision;
mod snapshot;
mod tables;
mod transaction;
mod view;

pub use position::Position;
pub use revision::Revision;
pub use snapshot::Snapshot;
pub use transaction::Transaction;
pub use view::View;

#[cfg(feature = "json")]
pub(crate) use detached::{Detached, DetachedWrites};
pub(crate) use draft::Draft;
pub(crate) use position::{Point, SelectionId};
pub(crate) use transaction::Release;

pub(super) use position::Stamp;
pub(super) use tables::Tables;
