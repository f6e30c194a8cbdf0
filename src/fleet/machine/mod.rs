//! Machines: their records, their provisioning under nonces, and the provisioner's plan.

mod id;
mod job;
mod label;
mod nonce;
mod operations;
mod plan;
mod record;
mod spec;

pub use id::{InstanceId, MachineId};
pub use job::Job;
pub use label::Label;
pub use nonce::Nonce;
pub use plan::ProvisionerPlan;
pub use record::Machine;
pub use spec::MachineSpec;
