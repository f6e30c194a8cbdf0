//! Change sets and images as bytes. `docs/hosting.md` describes the format.

mod change_set;
mod codec;
mod error;
mod frame;
mod image;
mod packing;
mod rows;

pub use change_set::ChangeSet;
pub use error::EncodingError;
pub use image::Digest;

pub(crate) use packing::Packing;

pub(super) use codec::{AnyCodec, Codec};
pub(super) use image::read_image;
pub(super) use rows::{RowReader, RowWriter};
