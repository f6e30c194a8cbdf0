//! Stacks, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod adoption;
mod attributes;
mod chains;
mod claims;
mod delete_first;
mod drift;
mod failures;
#[cfg(feature = "fleet")]
mod front_door;
mod groups;
mod histories;
mod identity;
mod interruptions;
mod listing;
mod nested;
mod owner_attributes;
mod patches;
mod preview;
mod remote;
mod reported;
mod requests;
mod retain;
mod retries;
mod rollback;
mod scale;
mod secrets;
mod updates;
mod world;
