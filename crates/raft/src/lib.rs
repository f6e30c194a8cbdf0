#![doc = include_str!("../README.md")]
#![cfg_attr(
    not(test),
    warn(
        clippy::expect_used,
        clippy::panic,
        clippy::print_stderr,
        clippy::print_stdout,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod config;
mod consensus;
mod encoding;
mod error;
mod files;
mod ids;
mod net;
mod node;
mod pieces;
mod problems;
mod security;
mod store;

pub use config::Config;
pub use error::{DirectoryRefusal, Error, MembershipRefusal};
pub use ids::NodeId;
pub use node::{Member, Node, Role, Status};
pub use security::{Authority, Credentials};
