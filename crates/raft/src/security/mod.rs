//! Issuing certificates, and authenticating the links between nodes.

mod authority;
mod credentials;

pub use authority::Authority;
pub(crate) use credentials::Channel;
pub use credentials::Credentials;
