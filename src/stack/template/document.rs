//! From any serde format to one JSON value, as strictly as a template or an attribute needs.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use super::value::{MAP_BYTES, MAX_DEPTH, Shallow, text};
use super::{Template, TemplateFault};

/// The deepest value, plus the sections around it.
pub(super) const MAX_DOCUMENT_DEPTH: usize = MAX_DEPTH + 6;

/// Roughly how much memory a document may take. A YAML parser expands each alias in full, so a
/// small file can stand for gigabytes.
const MAX_DOCUMENT_MIB: usize = 1024;

/// Reads HOT. To get a [`TemplateError`](crate::TemplateError) instead of the format's own
/// error, convert a [`serde_json::Value`] with `try_from`.
///
/// A document that takes more than about 1 GiB of memory, with YAML's aliases expanded, is refused.
///
/// Take any byte-order mark off the text first. The JSON and YAML parsers both stumble on one.
impl<'de> de::Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let reader = Reader {
            merges: true,
            room: MAX_DOCUMENT_DEPTH,
            bytes_left: &Cell::new(MAX_DOCUMENT_MIB << 20),
        };
        Self::try_from(reader.deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl<'de> de::Deserialize<'de> for Shallow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let reader = Reader {
            merges: false,
            room: MAX_DEPTH,
            bytes_left: &Cell::new(MAX_DOCUMENT_MIB << 20),
        };
        reader.deserialize(deserializer).map(Self::new)
    }
}

/// Unlike `Value`'s own visitor, it bounds depth and size, takes any scalar as a key, and refuses
/// what would be lost: a repeated key, a tag, NaN.
#[derive(Clone, Copy)]
struct Reader<'a> {
    /// Whether `<<` is YAML's merge key, or a key like any other.
    merges: bool,
    room: usize,
    bytes_left: &'a Cell<usize>,
}

impl Reader<'_> {
    fn inside<E: de::Error>(self) -> Result<Self, E> {
        let too_deep = || E::custom(TemplateFault::TooDeep { limit: MAX_DEPTH });
        let room = self.room.checked_sub(1).ok_or_else(too_deep)?;
        Ok(Self { room, ..self })
    }

    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        let Some(left) = self.bytes_left.get().checked_sub(bytes) else {
            return Err(E::custom(format_args!(
                "the document comes to more than {MAX_DOCUMENT_MIB} MiB with any aliases expanded"
            )));
        };
        self.bytes_left.set(left);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.spend(size_of::<Value>())?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map, list, string, number, boolean or null")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        self.inside()?.deserialize(inner)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    // An integer past 64 bits is most likely an id, and only text keeps all of its digits.
    fn visit_i128<E>(self, number: i128) -> Result<Value, E> {
        Ok(Number::from_i128(number).map_or_else(|| number.to_string().into(), Value::Number))
    }

    fn visit_u128<E>(self, number: u128) -> Result<Value, E> {
        Ok(Number::from_u128(number).map_or_else(|| number.to_string().into(), Value::Number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        let finite = Number::from_f64(number).map(Value::Number);
        finite.ok_or_else(|| E::custom("a number must be finite; quote it if it is text"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(text.len())?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(inside)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        self.spend(MAP_BYTES)?;
        let (mut entries, mut merged) = (Map::new(), Vec::new());
        while let Some(key) = access.next_key_seed(inside)? {
            let not_text = || de::Error::custom("a key must be a string, number or boolean");
            let key = text(&key).ok_or_else(not_text)?.into_owned();
            let is_merge = self.merges && key == "<<";
            match access.next_value_seed(inside)? {
                Value::Object(defaults) if is_merge => merged.extend(defaults),
                Value::Array(maps) if is_merge && maps.iter().all(Value::is_object) => {
                    merged.extend(maps.into_iter().flat_map(entries_of));
                }
                value if entries.get(&key).is_some_and(|earlier| *earlier != value) => {
                    let message = format_args!("the key {key:?} is repeated with another value");
                    return Err(de::Error::custom(message));
                }
                value => drop(entries.insert(key, value)),
            }
        }
        for (key, value) in merged {
            entries.entry(key).or_insert(value);
        }
        Ok(Value::Object(entries))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Value, A::Error> {
        let message = "HOT has no tags, such as CloudFormation's !Ref; quote it if it is text";
        Err(de::Error::custom(message))
    }
}

fn entries_of(map: Value) -> Map<String, Value> {
    match map {
        Value::Object(entries) => entries,
        _ => Map::new(),
    }
}
