//! Machines: their records, their starts, their agents, and comparing them with the cloud.

mod agent;
mod constraints;
mod describing;
mod details;
mod id;
mod job;
mod operations;
mod provisioning;
mod record;
mod spec;

pub use constraints::Constraints;
pub use details::{Address, AddressScope, Hardware, Tags};
pub use id::{InstanceId, MachineId};
pub use job::Job;
pub use provisioning::label::Label;
pub use provisioning::nonce::Nonce;
pub use provisioning::plan::ProvisionerPlan;
pub use provisioning::policy::ProvisioningPolicy;
pub use provisioning::start::Start;
pub use record::Machine;
pub use spec::MachineSpec;

pub(crate) use provisioning::start::STARTS;

pub(super) use constraints::{ModelConstraints, boolean};
pub(super) use provisioning::absence::Absence;
pub(super) use provisioning::start::OpenStarts;
pub(super) use record::{Lifespan, Provision};
