//! Locks, and ways to wait.

mod blocking;
mod occupancy;
mod primitives;
mod turn;

pub(crate) use blocking::{Parker, Timeout, block_on, contain_panic, wake_all};
pub(crate) use occupancy::{Occupancy, Waiting};
pub(crate) use primitives::*;
pub(crate) use turn::{Turn, TurnLock};
