//! Machines, applications, relations, hooks and charms, through the public API.

#[path = "../support/frames.rs"]
mod frames;
#[path = "../support/mod.rs"]
mod support;

mod agents;
mod applications;
mod backlog;
mod blockers;
mod busy;
mod catching_up;
#[cfg(feature = "yaml")]
mod charms;
mod custom_hooks;
mod damage;
mod faults;
mod histories;
mod hooks;
mod leases;
mod machines;
mod provisioners;
mod provisioning;
mod relations;
mod remote;
mod settings;
mod teardown;
mod watchers;
mod world;
