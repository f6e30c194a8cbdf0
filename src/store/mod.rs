#![doc = page!("store")]

mod commit;
mod encoding;
mod error;
mod outbox;
mod schema;
mod table;
mod time;
mod txn;
mod violations;

pub use encoding::{ChangeSet, Digest, EncodingError, Recovery, StoredRow};
pub use error::{RecoveryError, StoreError};
pub use outbox::{Batch, Outbox};
pub use schema::{
    AsKey, Composite, Index, Indexes, Key, Record, Row, SchemaVersion, Versioned, Writable,
};
pub use table::Found;
pub use time::Timestamp;
pub use txn::{Position, Revision, Snapshot, Transaction, View};
pub use violations::{Violation, Violations};

pub(crate) use commit::{
    Fences, Listener, Loading, Options, Publication, Published, RevisionWait, RunId, Store,
};
pub(crate) use encoding::{
    JSON_NUMBER, JsonNumber, PAIRS, Packing, Untyped, read_value, transcode, write_queue_key,
};
pub(crate) use error::Refusal;
pub(crate) use outbox::{
    BatchHold, Claimed, Confirmation, HeldBatches, OutboxLimits, wait_unless_holding_batch,
};
pub(crate) use schema::{
    DynDifference, DynKey, DynRow, DynRows, Registry, Schema, TableId, VersionRecord, probe_ord,
    weigh,
};
pub(crate) use table::{Difference, Edit, Entries, TableRows, sort_by};
pub(crate) use time::{Clocks, End, Moment, Scale, Schedule, TimeRecord};
#[cfg(feature = "json")]
pub(crate) use txn::{Detached, DetachedWrites};
pub(crate) use txn::{Draft, Point, Release, SelectionId};
pub(crate) use violations::Audit;
