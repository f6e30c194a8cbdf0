//! Converts nodes to and from any self-describing serde format.

use std::any::type_name;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::error::Category;

use super::entries::Entries;
use super::repeats::Segment;
use super::{DocumentReader, LineColumn, Node, Number, ReadError, ReadFault};
use crate::store::JSON_NUMBER;

/// A number with its own spelling is serialized as a map from this key to `[number, spelling]`.
const WRITTEN_NUMBER: &str = "orchstate::number";

impl DocumentReader {
    /// Reads a document through serde. After an error, [`limit_passed`](Self::limit_passed) tells
    /// whether a limit was the cause.
    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        &mut self,
        from: D,
    ) -> Result<Node, D::Error> {
        // serde's YAML parsers do not apply merge keys, and do not report whether `<<` was quoted.
        let merges = self.merges && type_name::<D::Error>() != type_name::<serde_json::Error>();
        NodeVisitor {
            reading: self,
            level: 0,
            merges,
        }
        .deserialize(from)
    }

    pub(crate) fn json(&mut self, text: &str) -> Result<Node, ReadError> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let node = self
            .deserialize(&mut parser)
            .and_then(|node| parser.end().map(|()| node));
        if node.is_ok() {
            let mut keys = key_offsets(text).enumerate().peekable();
            self.repeats.locate(text, |position| {
                while keys.next_if(|(index, _)| *index < position).is_some() {}
                keys.peek().map(|(_, offset)| *offset)
            });
        }
        node.map_err(|error| {
            let (line, column, message) = (error.line(), error.column(), error.to_string());
            let message = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(start, _)| start);
            ReadError {
                fault: self
                    .limit_passed()
                    .unwrap_or_else(|| ReadFault::Invalid(message.into())),
                place: LineColumn { line, column },
                is_syntax_error: error.classify() != Category::Data,
            }
        })
    }
}

/// The offset of each key in a valid JSON text.
fn key_offsets(json: &str) -> impl Iterator<Item = usize> {
    let (mut bytes, mut last_string) = (json.bytes().enumerate(), 0);
    std::iter::from_fn(move || {
        loop {
            match bytes.next()? {
                (_, b':') => return Some(last_string),
                (offset, b'"') => {
                    last_string = offset;
                    while bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\'))?.1 == b'\\' {
                        bytes.next();
                    }
                }
                _ => {}
            }
        }
    })
}

/// A visitor that builds a node. Unlike the visitor of `serde_json::Value`, it bounds depth and
/// size, accepts any scalar as a key, and refuses tags and non-finite numbers instead of dropping
/// them.
struct NodeVisitor<'a> {
    reading: &'a mut DocumentReader,
    level: usize,
    /// Whether `<<` is YAML's merge key, or a key like any other.
    merges: bool,
}

impl NodeVisitor<'_> {
    fn inside(&mut self) -> NodeVisitor<'_> {
        NodeVisitor {
            reading: self.reading,
            level: self.level + 1,
            merges: self.merges,
        }
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        self.reading.check_depth(self.level + 1).map_err(past_limit)
    }
}

fn past_limit<E: de::Error>(_: ReadFault) -> E {
    E::custom("it is past a limit")
}

impl<'de> DeserializeSeed<'de> for NodeVisitor<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let Self {
            reading,
            level,
            merges,
        } = self;
        let node = deserializer.deserialize_any(NodeVisitor {
            reading,
            level,
            merges,
        })?;
        reading.spend((reading.cost)(&node)).map_err(past_limit)?;
        Ok(node)
    }
}

impl<'de> Visitor<'de> for NodeVisitor<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map, list, string, number, boolean or null")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_some<D: Deserializer<'de>>(mut self, inner: D) -> Result<Node, D::Error> {
        self.descend()?;
        self.inside().deserialize(inner)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Node, E> {
        Ok(Node::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node, E> {
        Ok(Node::integer(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node, E> {
        Ok(Node::integer(number.into()))
    }

    fn visit_i128<E>(self, number: i128) -> Result<Node, E> {
        Ok(Node::integer(number))
    }

    fn visit_u128<E>(self, number: u128) -> Result<Node, E> {
        Ok(i128::try_from(number)
            .map_or_else(|_| number.to_string().as_str().into(), Node::integer))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Node, E> {
        let finite = number
            .is_finite()
            .then_some(Node::Number(Number::Float(number), None));
        finite.ok_or_else(|| E::custom("a number must be finite; quote it if it is text"))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Node, A::Error> {
        self.descend()?;
        let mut items = Vec::new();
        let mut first_repeat = self.reading.repeats.count();
        while let Some(item) = access.next_element_seed(self.inside())? {
            let index = || Segment::Index(items.len());
            self.reading
                .nest_repeats(first_repeat, index)
                .map_err(past_limit)?;
            first_repeat = self.reading.repeats.count();
            items.push(item);
        }
        Ok(Node::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Node, A::Error> {
        // A number can arrive as a map, so only the first key shows whether this adds a level.
        self.reading.check_depth(self.level).map_err(past_limit)?;
        let mut next = access.next_key_seed(self.inside())?;
        match next.as_ref().and_then(Node::text).as_deref() {
            Some(JSON_NUMBER) => {
                return Ok(Node::from_json_number(&access.next_value::<String>()?));
            }
            Some(WRITTEN_NUMBER) if !self.reading.is_data => {
                self.reading.keys_read += 1;
                return match access.next_value_seed(self.inside())?.items() {
                    Some([Node::Number(number, _), Node::Text(text)]) => {
                        Ok(Node::Number(*number, Some(text.to_string().into())))
                    }
                    _ => Err(de::Error::custom("a written number must be [number, text]")),
                };
            }
            _ => self.descend()?,
        }
        let mut entries = Entries::default();
        while let Some(key) = next {
            let key = Entries::key(&key).map_err(de::Error::custom)?;
            let (position, first_repeat) = (self.reading.keys_read, self.reading.repeats.count());
            self.reading.keys_read += 1;
            let value = access.next_value_seed(self.inside())?;
            match self.merges && key == "<<" && Entries::can_merge(&value) {
                true => entries.merge(position, &value, first_repeat, self.reading),
                false => entries.insert(key, position, value, first_repeat, self.reading),
            }
            .map_err(past_limit)?;
            next = access.next_key_seed(self.inside())?;
        }
        Ok(entries.finish())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Node, A::Error> {
        Err(de::Error::custom(super::reader::NO_TAGS))
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Bool(flag) => to.serialize_bool(*flag),
            Self::Number(Number::Float(number), _) if !number.is_finite() => {
                self.written_text().serialize(to)
            }
            Self::Number(number, Some(written)) => {
                to.collect_map([(WRITTEN_NUMBER, (Self::Number(*number, None), written))])
            }
            Self::Number(Number::Unsigned(number), _) => to.serialize_u64(*number),
            Self::Number(Number::Negative(number), _) => to.serialize_i64(*number),
            Self::Number(Number::Float(number), _) => to.serialize_f64(*number),
            Self::Text(text) => to.serialize_str(text),
            Self::List(items) => to.collect_seq(items.iter()),
            Self::Map(entries) => to.collect_map(entries.iter().map(|(key, node)| (key, node))),
        }
    }
}
