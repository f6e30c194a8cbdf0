//! Read-only reports for an operator: the model's status, blockers and broken invariants.

mod blockers;
mod invariants;
mod model_status;
mod tables;

pub use blockers::Blocker;
pub use model_status::{ApplicationEntry, MachineEntry, ModelStatus, RelationEntry, UnitEntry};

pub(crate) use invariants::audit;
