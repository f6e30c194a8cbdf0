//! A node's storage: its log, its newest image, and the state that is built from them.

mod directory;
mod images;
mod log;
mod machine;
mod note;
mod recovery;
#[cfg(test)]
mod tests;

pub(crate) use directory::{Directory, Purpose, is_own_file};
pub(crate) use images::{Image, Images};
pub(crate) use log::Log;
pub(crate) use machine::Machine;

pub(crate) type Raft = openraft::Raft<crate::consensus::Types, Machine>;
