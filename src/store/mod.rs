//! Typed tables with indexes, snapshots, transactions and their encoding.
//!
//! A transaction buffers its writes in a [`Draft`] laid over the published [`Tables`]. A commit
//! moves the draft into those tables in place, so it copies tree nodes only where a snapshot
//! still shares them.

mod clock;
mod commit;
mod counter;
mod deadline;
mod draft;
mod edits;
mod encoding;
mod engine;
mod error;
mod index;
mod index_tree;
mod memo;
mod position;
mod record;
mod schema;
mod table;
mod transaction;
mod tree;
mod view;

pub use clock::Timestamp;
pub use encoding::{ChangeSet, Digest, EncodingError};
pub use error::StoreError;
pub use index::{Index, Indexes};
pub use position::{Position, Revision};
pub use record::{Key, Record, Row, Writable};
pub use transaction::Transaction;
pub use view::{Snapshot, View};

pub(crate) use clock::Clock;
pub(crate) use commit::{AnyPage, Batch, Commit, Slot, Space};
pub(crate) use deadline::Deadline;
pub(crate) use draft::Draft;
pub(crate) use edits::Edit;
pub(crate) use encoding::Packing;
pub(crate) use engine::{FollowUp, Listener, Options, Published, Store};
pub(crate) use record::{DynKey, DynRow, DynRows, try_out_order};
pub(crate) use schema::{Schema, TableId};
pub(crate) use view::TableView;
