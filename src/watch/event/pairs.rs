//! Maps whose keys JSON cannot write, such as tuples.
//!
//! In a row that has one, every map whose keys are not strings is written as
//! `{"$pairs": [[key, value], …]}`. Both ways go through MessagePack, whose keys can be anything.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::{Value, json};

use crate::store::Measure;

const PAIRS: &str = "$pairs";

pub(super) fn serialize<S: Serializer>(
    value: &dyn erased_serde::Serialize,
    measure: impl FnOnce() -> Measure,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if !serializer.is_human_readable() || !measure().has_compound_keys {
        return erased_serde::serialize(value, serializer);
    }
    let AsJson(json) = transcode(value).map_err(ser::Error::custom)?;
    json.serialize(serializer)
}

pub(super) fn deserialize<T: DeserializeOwned>(json: &Value) -> Option<T> {
    transcode(&FromJson(json)).ok()
}

fn transcode<T: DeserializeOwned>(value: &dyn erased_serde::Serialize) -> Result<T, String> {
    let mut bytes = Vec::new();
    let mut writer = rmp_serde::Serializer::new(&mut bytes)
        .with_struct_map()
        .with_human_readable();
    erased_serde::serialize(value, &mut writer).map_err(|error| error.to_string())?;
    let mut reader = rmp_serde::Deserializer::from_read_ref(&bytes).with_human_readable();
    T::deserialize(&mut reader).map_err(|error| error.to_string())
}

struct FromJson<'a>(&'a Value);

impl Serialize for FromJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.0.get(PAIRS).and_then(Value::as_array)) {
            (Value::Object(map), Some(pairs)) if map.len() == 1 => {
                serializer.collect_map(pairs.iter().map(|pair| (Self(&pair[0]), Self(&pair[1]))))
            }
            (Value::Object(map), _) => {
                serializer.collect_map(map.iter().map(|(k, v)| (k, Self(v))))
            }
            (Value::Array(items), _) => serializer.collect_seq(items.iter().map(Self)),
            (scalar, _) => scalar.serialize(serializer),
        }
    }
}

struct AsJson(Value);

impl<'de> Deserialize<'de> for AsJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AsJsonVisitor).map(Self)
    }
}

struct AsJsonVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for AsJsonVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    scalars!(visit_str: &str, visit_bytes: &[u8]);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| access.next_element().transpose());
        items.map(|item| item.map(|AsJson(item)| item)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut pairs = Vec::new();
        while let Some((AsJson(key), AsJson(value))) = access.next_entry()? {
            pairs.push((key, value));
        }
        if !pairs
            .iter()
            .all(|(key, _)| key.as_str().is_some_and(|key| key != PAIRS))
        {
            return Ok(json!({ PAIRS: pairs }));
        }
        let name = |key: Value| key.as_str().unwrap_or_default().to_owned();
        Ok(pairs
            .into_iter()
            .map(|(key, value)| (name(key), value))
            .collect())
    }
}
