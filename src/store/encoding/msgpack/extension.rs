//! The extension types of format 2, and those that a host's records had in format 1.

use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::error::CodecError;

/// The extension type for a nil inside one or more `Some`s. Its payload is one byte: the number of
/// `Some`s.
pub(super) const NESTED_NIL: u8 = 1;

/// The extension type for a whole key or record that was serialized in its human-readable form.
pub(super) const READABLE: u8 = 2;

/// The bytes that format 3 puts before an `i128` and a `u128` whose top bit is set.
pub(super) const NEGATIVE: u8 = 0xff;
pub(super) const POSITIVE: u8 = 0;

/// Format 1 wrote a newtype of this name as an extension, as rmp-serde does.
pub(super) const HOST_EXTENSION: &str = "_ExtStruct";

/// An extension value: its type and its payload.
pub(super) struct HostExtension<'a>(pub(super) u8, pub(super) &'a [u8]);

impl HostExtension<'_> {
    pub(super) fn visit<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CodecError> {
        let parts = [Part::Kind(self.0.cast_signed()), Part::Bytes(self.1)];
        visitor.visit_newtype_struct(SeqDeserializer::new(parts.into_iter()))
    }
}

enum Part<'a> {
    Kind(i8),
    Bytes(&'a [u8]),
}

impl IntoDeserializer<'_, CodecError> for Part<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Part<'_> {
    type Error = CodecError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CodecError> {
        match self {
            Self::Kind(kind) => visitor.visit_i8(kind),
            Self::Bytes(bytes) => visitor.visit_bytes(bytes),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
