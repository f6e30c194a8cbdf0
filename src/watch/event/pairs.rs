//! Maps whose keys JSON cannot write, such as tuples.
//!
//! In a change that contains such a map, every map whose keys are not strings is written as
//! `{"$pairs": [[key, value], …]}`.

use serde::{Serialize, Serializer, ser};

use crate::store::{Untyped, transcode};

/// Serializes a value, with its maps as pairs if need be.
pub(super) struct Pairs<'a> {
    pub(super) value: &'a dyn erased_serde::Serialize,
    pub(super) has_pairs: bool,
}

impl Serialize for Pairs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.has_pairs {
            return erased_serde::serialize(self.value, serializer);
        }
        let untyped: Untyped = transcode(self.value).map_err(ser::Error::custom)?;
        untyped.serialize(serializer)
    }
}
