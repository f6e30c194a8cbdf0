//! Applications, their units and their leaders.

mod id;
mod leader_settings;
mod lease;
mod port_range;
mod ports;
mod record;
mod spec;
mod statuses;
mod unit;

pub use id::{ApplicationName, EndpointId, UnitId};
pub use lease::Lease;
pub use port_range::{OpenPort, PortRange, Protocol};
pub use record::Application;
pub use spec::ApplicationSpec;
pub use unit::Unit;

pub(super) use id::endpoint_name;
pub(super) use leader_settings::{LeaderSetting, LeaderSettings};
pub(super) use port_range::Ports;
pub(super) use record::StatusSource;
pub(super) use unit::{Placed, checked_version};
