//! The status of the whole model, for an operator.

mod model;
mod tables;

pub use model::{ApplicationEntry, MachineEntry, ModelStatus, RelationEntry, UnitEntry};
