//! Maps whose keys JSON cannot write, such as tuples.
//!
//! In a change that has one, every map whose keys are not strings is written as
//! `{"$pairs": [[key, value], …]}`. Both ways go through MessagePack, whose keys can be anything.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

pub(super) const PAIRS: &str = "$pairs";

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

pub(super) fn transcode<T: DeserializeOwned>(
    value: &dyn erased_serde::Serialize,
) -> Result<T, String> {
    let mut bytes = Vec::new();
    let mut writer = rmp_serde::Serializer::new(&mut bytes)
        .with_struct_map()
        .with_human_readable();
    erased_serde::serialize(value, &mut writer).map_err(|error| error.to_string())?;
    let mut reader = rmp_serde::Deserializer::from_read_ref(&bytes).with_human_readable();
    T::deserialize(&mut reader).map_err(|error| error.to_string())
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Untyped {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    List(Vec<Untyped>),
    Map(UntypedMap),
    Text(String),
    Bytes(serde_bytes::ByteBuf),
}

struct UntypedMap(Vec<(Untyped, Untyped)>);

impl Serialize for UntypedMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_plain = |(key, _): &(_, _)| matches!(key, Untyped::Text(key) if key != PAIRS);
        match self.0.iter().all(is_plain) {
            true => serializer.collect_map(self.0.iter().map(|(key, value)| (key, value))),
            false => serializer.collect_map([(PAIRS, &self.0)]),
        }
    }
}

impl<'de> Deserialize<'de> for UntypedMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for UntypedMap {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some(entry) = access.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
