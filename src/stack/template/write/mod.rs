//! Writes a template as HOT, either whole (`hot`) or in the pieces that a stack stores (`source`).

mod hot;
mod source;

pub(crate) use source::Source;
