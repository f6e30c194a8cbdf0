//! From any serde format to one JSON value, as strictly as a template or an attribute needs.

use std::cell::RefCell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use crate::stack::StackLimits;
use crate::stack::data::{MAX_DEPTH, json_number};
use crate::stack::template::declare::text;
use crate::stack::template::footprint::{self, Budget};
use crate::stack::template::value::Shallow;
use crate::stack::template::{Template, TemplateFault};
use crate::store::JSON_NUMBER;

/// The deepest value, plus the sections around it.
pub(crate) const MAX_DOCUMENT_DEPTH: usize = MAX_DEPTH + 6;

/// Reads HOT. To get a [`TemplateError`](crate::TemplateError) instead of the format's own
/// error, convert a [`serde_json::Value`] with `try_from`.
///
/// A parser expands each of YAML's aliases in full, so a small file can stand for gigabytes.
/// Reading stops at the default of [`StackLimits::template_bytes`].
///
/// Take any byte-order mark off the text first. The JSON and YAML parsers both stumble on one.
impl<'de> de::Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize_within(deserializer, StackLimits::new())
    }
}

impl Template {
    /// Reads HOT as `Deserialize` does, under other limits than the default ones.
    ///
    /// # Errors
    ///
    /// The format's own, with the text of any [`TemplateError`](crate::TemplateError).
    pub fn deserialize_within<'de, D: Deserializer<'de>>(
        deserializer: D,
        limits: StackLimits,
    ) -> Result<Self, D::Error> {
        let reader = DocumentReader {
            merges: true,
            room: MAX_DOCUMENT_DEPTH,
            budget: &RefCell::new(Budget::new(limits.template_bytes)),
        };
        Self::try_from(reader.deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl<'de> de::Deserialize<'de> for Shallow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let reader = DocumentReader {
            merges: false,
            room: MAX_DEPTH,
            budget: &RefCell::new(Budget::new(StackLimits::new().template_bytes)),
        };
        reader.deserialize(deserializer).map(Self::new)
    }
}

/// Unlike `Value`'s own visitor, it bounds depth and size, takes any scalar as a key, and refuses
/// what would be lost: a repeated key, a tag, NaN.
#[derive(Clone, Copy)]
struct DocumentReader<'a> {
    /// Whether `<<` is YAML's merge key, or a key like any other.
    merges: bool,
    room: usize,
    budget: &'a RefCell<Budget>,
}

impl DocumentReader<'_> {
    fn inside<E: de::Error>(self) -> Result<Self, E> {
        let too_deep = || E::custom(TemplateFault::TooDeep { limit: MAX_DEPTH });
        let room = self.room.checked_sub(1).ok_or_else(too_deep)?;
        Ok(Self { room, ..self })
    }

    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.budget.borrow_mut().spend(bytes).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for DocumentReader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.spend(footprint::VALUE)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for DocumentReader<'_> {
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
    fn visit_i128<E: de::Error>(self, number: i128) -> Result<Value, E> {
        match u128::try_from(number) {
            Ok(number) => self.visit_u128(number),
            Err(_) => {
                Ok(i64::try_from(number).map_or_else(|_| number.to_string().into(), Value::from))
            }
        }
    }

    fn visit_u128<E>(self, number: u128) -> Result<Value, E> {
        Ok(u64::try_from(number).map_or_else(|_| number.to_string().into(), Value::from))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        let finite = Number::from_f64(number).map(Value::Number);
        finite.ok_or_else(|| E::custom("a number must be finite; quote it if it is text"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(footprint::text(text.len()))?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(inside)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        // A number may come as a map, so whether this is a level shows only from its first key.
        let mut next = access.next_key_seed(Self {
            room: self.room.saturating_sub(1),
            ..self
        })?;
        if next.as_ref().is_some_and(|key| key == JSON_NUMBER) {
            return Ok(json_number(&access.next_value::<String>()?));
        }
        let inside = self.inside()?;
        self.spend(footprint::MAP)?;
        let (mut entries, mut merged) = (Map::new(), Vec::new());
        while let Some(key) = next {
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
            next = access.next_key_seed(inside)?;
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
