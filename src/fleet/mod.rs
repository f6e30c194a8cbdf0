//! Machines, and the applications, units, relations and hooks that run on them.

mod error;
mod life;
mod machine;
mod status;
mod teardown;
mod text;

pub use error::FleetError;
pub use life::{Entity, Life};
pub use machine::{InstanceId, Job, Machine, MachineId, MachineSpec, Nonce, ProvisionerPlan};
pub use status::{InstanceStatus, MachineStatus, Status};

use crate::store::Schema;

pub(crate) fn register(schema: &mut Schema) {
    schema.register::<Machine>();
}
