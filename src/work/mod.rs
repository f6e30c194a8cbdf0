#![doc = page!("work")]

mod attempts;
mod backoff;
mod blockers;
mod callbacks;
mod counter;
mod deadline;
mod declared;
mod due;
mod error;
mod id;

mod queue;
mod stored_end;
mod upgrade;

pub use backoff::Backoff;
pub use blockers::{Wait, Waiter};
pub use deadline::{Deadline, ParkedDeadline};
pub use error::WorkError;
pub use id::ClaimId;
pub use queue::{Claim, Next, Queue, QueueStats, Queued, Standing};

pub(crate) use attempts::{Attempts, Overdue};
pub(crate) use callbacks::{AFTER_REFUSAL, REFUSED, React};
pub(crate) use declared::Declared;
pub(crate) use due::Due;
pub(crate) use id::{Unique, unique_id};

pub(crate) use queue::{LEASE_ENDED, QueueKind, QueueName, Tally, audit};
pub(crate) use upgrade::past_times;

use crate::store::{Packing, Registry};

pub(crate) fn register(tables: &mut impl Registry) {
    tables
        .register::<counter::Counter>()
        .register::<Due>()
        .register::<Tally>()
        .register_packed(Packing::checking(Declared::check_loaded));
}
