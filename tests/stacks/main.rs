//! Stacks, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod adoption;
mod claims;
mod failures;
mod front_door;
mod histories;
mod interruptions;
mod listing;
mod preview;
mod remote;
mod requests;
mod scale;
mod secrets;
mod updates;
mod world;
