#![doc = page!("store")]

mod encoding;
mod error;
mod schema;
mod table;
mod txn;

pub use encoding::{ChangeSet, Digest, EncodingError};
pub use error::StoreError;
pub use schema::{AsKey, Composite, Index, Indexes, Key, Record, Row, Versioned, Writable};
pub use table::Found;
pub use txn::{Position, Revision, Snapshot, Timestamp, Transaction, View};

pub(crate) use encoding::Packing;
pub(crate) use error::Refusal;
pub(crate) use schema::{
    DynDifference, DynKey, DynRow, DynRows, Registry, Schema, TableId, measure, try_out_order,
};
pub(crate) use table::{Difference, Edit, Entries, TableRows};
pub(crate) use txn::{Draft, Listener, Options, Publication, Published, Store};
