//! Group commit: commits are staged, handed to the host in batches, and published once confirmed.

mod backlog;
mod batch;
mod confirmation;
mod custody;
mod pipeline;
mod place;
mod queue;
mod receiver;
mod room;

pub use batch::Batch;
pub use receiver::Outbox;

pub(crate) use backlog::{Backlog, Claimed};
pub(crate) use confirmation::Confirmation;
pub(crate) use custody::{Custody, Hold, unless_held};
pub(crate) use queue::{OutboxFigures, OutboxLimits};

pub(super) use pipeline::{Deferred, Pipeline};
pub(super) use place::Place;
