//! The links between nodes: MessagePack in frames of bounded size, over TLS.

mod client;
mod link;
mod protocol;
mod server;

pub(crate) use link::Network;
pub(crate) use server::Server;
