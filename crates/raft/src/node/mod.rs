//! A running node: its public handle, its background tasks, and its work as leader.

mod compaction;
mod handle;
mod leadership;
mod lifecycle;
mod membership;
mod peers;
mod shared;
mod status;
mod transaction;
mod upgrade;
mod writers;

pub use handle::Node;
pub use status::{Member, Role, Status};
