//! What a node keeps: its log, its newest image, and the state that those two make.

mod directory;
mod images;
mod log;
mod machine;
#[cfg(test)]
mod tests;

pub(crate) use directory::{Directory, Purpose};
pub(crate) use images::{Image, Images};
pub(crate) use log::Log;
pub(crate) use machine::Machine;

pub(crate) type Raft = openraft::Raft<crate::consensus::Types, Machine>;
