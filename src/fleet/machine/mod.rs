//! Machines: their records, their starts, their agents, and comparing them with the cloud.

mod agent;
mod details;
mod id;
mod job;
mod label;
mod nonce;
mod operations;
mod plan;
mod policy;
mod reconcile;
mod record;
mod spec;
mod start;

pub use details::{Address, AddressScope, Hardware, Tags};
pub use id::{InstanceId, MachineId};
pub use job::Job;
pub use label::Label;
pub use nonce::Nonce;
pub use plan::ProvisionerPlan;
pub use policy::ProvisioningPolicy;
pub use record::Machine;
pub use spec::MachineSpec;
pub use start::Start;

pub(crate) use start::STARTS;

pub(super) use reconcile::Absence;
pub(super) use record::{Lifespan, Provision};
pub(super) use start::OpenStarts;
