//! Group commit: commits are staged, handed to the host in batches, and published once confirmed.

mod admission;
mod batch;
mod confirmation;
mod holder;
mod line;
mod pipeline;
mod queue;
mod receiver;
mod unreceived;

pub use batch::Batch;
pub use receiver::Outbox;

pub(crate) use confirmation::Confirmation;
pub(crate) use holder::{BatchHold, HeldBatches, wait_unless_holding_batch};
pub(crate) use queue::{OutboxFigures, OutboxLimits};
pub(crate) use unreceived::{Claimed, UnreceivedClaims};

pub(super) use admission::Admission;
pub(super) use pipeline::{Deferred, Pipeline};
