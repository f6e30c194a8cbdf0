//! Locks, and ways to wait.

mod blocking;
mod grace;
mod occupancy;
mod primitives;
mod turn;

pub(crate) use blocking::{Parker, Timeout, block_on, contain_panic, wake_all};
pub(crate) use grace::{Grace, LONGEST_GRACE, nap};
pub(crate) use occupancy::{Occupancy, WaitGuard, thread_token};
pub(crate) use primitives::*;
pub(crate) use turn::{TaskWait, TurnGuard, TurnLock};
