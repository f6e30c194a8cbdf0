//! Serde to and from MessagePack, as rows are stored.
//!
//! It writes what rmp-serde writes with named fields, which is format 1. It exists for what that
//! cannot do: store `Some(None)`, give equal values equal bytes whatever other crates switch on in
//! serde_json, and bound the depth of enums.

mod error;
mod extension;
mod order;
mod reader;
mod untyped;
mod writer;

pub(crate) use order::{JSON_NUMBER, JsonNumber};
pub(crate) use untyped::{PAIRS, Untyped, transcode};

pub(super) use error::CodecError;
pub(super) use reader::ValueReader;
pub(super) use writer::{Style, ValueWriter};
