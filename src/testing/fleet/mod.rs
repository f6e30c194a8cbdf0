//! The parts of the kit that simulate a fleet's users, workers and cloud.

mod catalogue;
mod instances;
mod operation;

pub(super) use catalogue::NAMES;
pub use instances::{InstanceCall, Instances};
pub use operation::FleetOperation;
