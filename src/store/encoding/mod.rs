//! Change sets and images as bytes. `docs/format.md` describes the format.

mod change_set;
mod codec;
mod error;
mod frame;
mod image;
mod inspect;
mod msgpack;
mod packing;
mod recovery;
mod rows;
mod section;
mod value;

pub use change_set::ChangeSet;
pub use error::EncodingError;
pub use image::Digest;
pub use inspect::StoredRow;
pub use recovery::Recovery;

pub(crate) use msgpack::{JSON_NUMBER, JsonNumber, PAIRS, Untyped, transcode};
pub(crate) use packing::Packing;
pub(crate) use value::{read_value, write_queue_key};

pub(super) use codec::{AnyCodec, Codec};
pub(super) use image::read_image;
pub(super) use recovery::recover;
pub(super) use rows::{RowReader, RowWriter, check_row};
