//! What a host declares: records, their keys and their indexes.

mod erased;
mod index;
mod key;
mod measure;
mod record;
mod registry;
mod row;
mod table_id;
mod version;

pub use index::Index;
pub use key::{AsKey, Composite, Key};
pub use record::{Indexes, Record, Writable};
pub use row::{Row, Versioned};
pub use version::SchemaVersion;

pub(crate) use erased::{DynDifference, DynKey, DynRow, DynRows};
pub(crate) use key::probe_ord;
pub(crate) use measure::{Measure, measure, weigh};
pub(crate) use registry::{Registry, Schema};
pub(crate) use table_id::TableId;
pub(crate) use version::VersionRecord;
