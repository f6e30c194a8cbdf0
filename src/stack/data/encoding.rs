//! The serde encoding of values, which is like JSON with two exceptions. A reference to a large
//! value is a byte string. An ordered map is a list that holds an empty byte string and then each
//! key and its value.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use smol_str::SmolStr;

use super::size::MAX_DEPTH;
use super::tree::{Data, DataMap, Form, Large, LargeId};
use crate::store::{JSON_NUMBER, JsonNumber};

/// Parses a number as serde_json does by default. A number that does not fit stays text.
pub(crate) fn json_number(text: &str) -> Value {
    JsonNumber::parse(text).map_or_else(|| text.into(), |number| serde_json::json!(number))
}

/// Whether a map would be read back as one of serde_json's numbers, and so must be encoded as a
/// list.
fn looks_like_number(entries: &[(SmolStr, Data)]) -> bool {
    entries.first().is_some_and(|(key, _)| key == JSON_NUMBER)
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Unsigned(number) => serializer.serialize_u64(*number),
            Self::Negative(number) => serializer.serialize_i64(*number),
            Self::Float(number) => serializer.serialize_f64(*number),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items.iter()),
            Self::Map(entries) if serializer.is_human_readable() || !looks_like_number(entries) => {
                serializer.collect_map(entries.iter().map(|(k, v)| (k, v)))
            }
            Self::Map(_) | Self::Ordered(_) => {
                let mut list = serializer
                    .serialize_seq(self.entries().map(|entries| 1 + 2 * entries.len()))?;
                list.serialize_element(serde_bytes::Bytes::new(&[]))?;
                for (key, value) in self.written_entries() {
                    list.serialize_element(key)?;
                    list.serialize_element(value)?;
                }
                list.end()
            }
            Self::Unknown => Err(ser::Error::custom("a value is not known yet")),
            Self::Large(large) if large.form == Form::Reference => large.id.serialize(serializer),
            Self::Large(large) => large.value.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Allow one extra level for the map of properties around the values.
        DataReader {
            room: MAX_DEPTH + 1,
        }
        .deserialize(deserializer)
    }
}

impl Serialize for DataMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.data.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for DataMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Data::deserialize(deserializer).map(Self::new)
    }
}

#[derive(Clone, Copy)]
struct DataReader {
    /// The number of nesting levels still allowed.
    room: usize,
}

impl DataReader {
    fn down<E: de::Error>(self, levels: usize) -> Result<Self, E> {
        let room = self.room.checked_sub(levels);
        let too_deep = || E::custom(format_args!("a value is nested more than {MAX_DEPTH} deep"));
        room.map(|room| Self { room }).ok_or_else(too_deep)
    }
}

impl<'de> DeserializeSeed<'de> for DataReader {
    type Value = Data;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Data, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for DataReader {
    type Value = Data;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Data, E> {
        Ok(Data::Null)
    }

    fn visit_none<E>(self) -> Result<Data, E> {
        Ok(Data::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Data, E> {
        Ok(Data::Bool(flag))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Data, E> {
        Ok(Data::Unsigned(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Data, E> {
        Ok(u64::try_from(number).map_or(Data::Negative(number), Data::Unsigned))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Data, E> {
        Ok(Data::from_json(&number.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Data, E> {
        Ok(Data::text(text))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Data, E> {
        if bytes.is_empty() {
            return Ok(Data::Unknown);
        }
        let malformed = |_| E::invalid_length(bytes.len(), &self);
        let id = LargeId(bytes.try_into().map_err(malformed)?);
        let reference = Data::Large(Large::new(id, Form::Reference, Data::Null));
        self.down(reference.size().depth).map(|_| reference)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Data, A::Error> {
        let (inside, mut items) = (self.down(1)?, Vec::new());
        while let Some(item) = access.next_element_seed(inside)? {
            items.push(item);
        }
        // The empty byte string reads as `Unknown`.
        let [Data::Unknown, pairs @ ..] = &items[..] else {
            return Ok(Data::list(items));
        };
        let entry = |pair: &[Data]| Some((pair.first()?.as_str()?.clone(), pair.get(1)?.clone()));
        let entries = pairs.chunks(2).map(entry).collect::<Option<_>>();
        (entries.map(Data::ordered_map))
            .ok_or_else(|| de::Error::invalid_length(items.len(), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Data, A::Error> {
        let (mut next, mut entries) = (access.next_key::<SmolStr>()?, Vec::new());
        if next.as_deref() == Some(JSON_NUMBER) {
            return Ok(Data::from_json(&json_number(
                &access.next_value::<String>()?,
            )));
        }
        let inside = self.down(1)?;
        while let Some(key) = next {
            entries.push((key, access.next_value_seed(inside)?));
            next = access.next_key()?;
        }
        Ok(Data::unsorted_map(entries))
    }
}
