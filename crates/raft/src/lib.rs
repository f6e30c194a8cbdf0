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

mod authority;
mod compaction;
mod config;
mod consensus;
mod credentials;
mod encoding;
mod error;
mod files;
mod ids;
mod leadership;
mod lifecycle;
mod membership;
mod net;
mod node;
mod peers;
mod pieces;
mod problems;
mod shared;
mod status;
mod store;
mod transaction;
mod upgrade;
mod writers;

pub use authority::Authority;
pub use config::Config;
pub use credentials::Credentials;
pub use error::{DirectoryRefusal, Error, MembershipRefusal};
pub use ids::NodeId;
pub use node::Node;
pub use status::{Member, Role, Status};
