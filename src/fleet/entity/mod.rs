//! What machines, applications, units and relations have in common: a life, and statuses.

mod life;
mod status;

pub use life::{Entity, Life};
pub use status::{AgentStatus, InstanceStatus, MachineStatus, Status, WorkloadStatus};
