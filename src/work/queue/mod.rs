//! Queues of keys, kept in rows.
//!
//! Each key is an `entry`, and each queue has a `tally` that counts its entries. An `open` queue
//! keeps the two in step as it moves entries between stages. Hosts' queues, hosts' deadlines, and
//! the attempts of actions and hooks are all stored as queues.

mod claim;
mod entry;
mod handle;
mod invariants;
mod key;
mod listing;
mod open;
mod operations;
mod tally;

pub use claim::{Claim, Next};
pub use handle::Queue;
pub use listing::{QueueStats, Queued, Standing};

pub(crate) use entry::LEASE_ENDED;
pub(crate) use tally::{QueueKind, QueueName, Tally};

pub(super) use entry::{Entry, Lane, Stage, Then};
pub(super) use handle::Policy;
pub(crate) use invariants::audit;
pub(super) use key::KeyBytes;
pub(super) use open::{OpenQueue, Side};
