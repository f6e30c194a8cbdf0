//! Values without their types, in a form that JSON can write.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::error::CodecError;
use super::reader::ValueReader;
use super::writer::{Style, ValueWriter};

/// A map whose keys are not all strings is written as `{"$pairs": [[key, value], …]}`.
pub(crate) const PAIRS: &str = "$pairs";

/// Converts between types by serializing `from` in its human-readable form and deserializing the
/// result as `T`.
pub(crate) fn transcode<T: DeserializeOwned>(
    from: &(impl Serialize + ?Sized),
) -> Result<T, CodecError> {
    let mut bytes = Vec::new();
    let mut writer = ValueWriter::new(&mut bytes, Style::Readable);
    writer.marks_signs = false;
    writer.value(from)?;
    let mut reader = ValueReader::new(&bytes);
    reader.rounds = true;
    reader.value()
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Untyped {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Single(f32),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Untyped>),
    Map(#[serde(serialize_with = "as_map_or_pairs")] Vec<(Untyped, Untyped)>),
}

fn as_map_or_pairs<S: Serializer>(
    entries: &[(Untyped, Untyped)],
    to: S,
) -> Result<S::Ok, S::Error> {
    let is_plain = |(key, _): &(_, _)| matches!(key, Untyped::Text(key) if key != PAIRS);
    match entries.iter().all(is_plain) {
        true => to.collect_map(entries.iter().map(|(key, value)| (key, value))),
        false => to.collect_map([(PAIRS, entries)]),
    }
}

impl<'de> Deserialize<'de> for Untyped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UntypedVisitor)
    }
}

struct UntypedVisitor;

macro_rules! scalars {
    ($($visit:ident($type:ty) = $variant:ident;)*) => {$(
        fn $visit<E>(self, scalar: $type) -> Result<Untyped, E> {
            Ok(Untyped::$variant(scalar.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for UntypedVisitor {
    type Value = Untyped;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars! {
        visit_bool(bool) = Bool;
        visit_u64(u64) = Unsigned;
        visit_i64(i64) = Signed;
        visit_f32(f32) = Single;
        visit_f64(f64) = Double;
        visit_str(&str) = Text;
        visit_bytes(&[u8]) = Bytes;
    }

    fn visit_unit<E>(self) -> Result<Untyped, E> {
        Ok(Untyped::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Untyped, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Untyped, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Untyped, A::Error> {
        let items = std::iter::from_fn(|| access.next_element().transpose());
        items.collect::<Result<_, _>>().map(Untyped::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Untyped, A::Error> {
        let entries = std::iter::from_fn(|| access.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Untyped::Map)
    }
}
