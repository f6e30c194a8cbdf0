//! Serde to and from MessagePack, as rows are stored.
//!
//! The output matches rmp-serde with named fields, which is format 1. This codec exists because
//! rmp-serde cannot do three things: store `Some(None)`, give equal values equal bytes regardless
//! of serde_json's features, and bound the depth of enums.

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
