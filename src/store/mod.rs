//! Typed tables with indexes, snapshots, transactions and their encoding.
//!
//! A transaction buffers its writes in a [`Draft`] laid over the published [`Tables`]. A commit
//! moves the draft into those tables in place, so it copies tree nodes only where a snapshot
//! still shares them.

mod clock;
mod counter;
mod deadline;
mod draft;
mod edits;
mod encoding;
mod engine;
mod error;
mod index;
mod index_tree;
mod measure;
mod position;
mod record;
mod rows;
mod schema;
mod table;
mod transaction;
mod tree;
mod tree_diff;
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
pub(crate) use deadline::Deadline;
pub(crate) use draft::Draft;
pub(crate) use edits::Edit;
pub(crate) use encoding::Packing;
pub(crate) use engine::{Listener, Options, Publication, Published, Store};
pub(crate) use measure::{Measure, measure};
pub(crate) use record::{DynDifference, DynKey, DynRow, DynRows, try_out_order};
pub(crate) use rows::{Difference, TableRows};
pub(crate) use schema::{Registry, Schema, TableId};

pub(crate) fn register(tables: &mut impl Registry) {
    tables.register::<counter::Counter>().register::<Deadline>();
}
