//! Decodes MessagePack. No input makes the reader panic, recurse without bound or allocate much.

use rmp::Marker;
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::error::{CodecError, MAX_DEPTH};
use super::extension::{HOST_EXTENSION, HostExtension, NEGATIVE, NESTED_NIL, POSITIVE, READABLE};

type Read<T> = Result<T, CodecError>;

/// The most options and newtypes that may wrap one value. Wrappers consume no input, so a type that
/// recurses only through them would otherwise loop forever.
const MAX_WRAPPERS: u8 = 64;

/// The largest encoded length that is trusted as a size hint.
const MAX_SIZE_HINT: usize = 1024;

pub(crate) struct ValueReader<'de> {
    bytes: &'de [u8],
    is_readable: bool,
    depth: usize,
    wrappers: u8,
    /// Whether a number may be rounded to fit a float, as one that came from JSON text must be.
    pub(super) rounds: bool,
}

/// The start of a value.
enum Head<'de> {
    /// A nil, inside this many `Some`s.
    Nil(u8),
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Single(f32),
    Double(f64),
    Text(&'de [u8]),
    Bytes(&'de [u8]),
    List(usize),
    Map(usize),
    Extension(HostExtension<'de>),
}

impl<'de> ValueReader<'de> {
    pub(crate) fn new(bytes: &'de [u8]) -> Self {
        Self {
            bytes,
            is_readable: false,
            depth: 0,
            wrappers: 0,
            rounds: false,
        }
    }

    /// The input that has not been read yet.
    pub(crate) fn rest(&self) -> &'de [u8] {
        self.bytes
    }

    /// Reads a whole value, in the style that it was written in.
    pub(crate) fn value<T: Deserialize<'de>>(&mut self) -> Read<T> {
        self.is_readable = matches!(self.bytes, [first, _, _, _, _, READABLE, ..] if *first == Marker::Ext32.to_u8());
        if self.is_readable {
            self.array::<6>()?;
        }
        T::deserialize(self)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let (taken, rest) = self
            .bytes
            .split_first_chunk()
            .ok_or(CodecError::Malformed)?;
        self.bytes = rest;
        Ok(*taken)
    }

    #[inline]
    fn slice(&mut self, length: usize) -> Read<&'de [u8]> {
        self.bytes.split_off(..length).ok_or(CodecError::Malformed)
    }

    /// A big-endian length of `width` bytes.
    fn length(&mut self, width: usize) -> Read<usize> {
        let bytes = self.slice(width)?.iter();
        Ok(bytes.fold(0, |high, byte| high << 8 | usize::from(*byte)))
    }

    fn counted(&mut self, width: usize) -> Read<&'de [u8]> {
        self.length(width).and_then(|length| self.slice(length))
    }

    fn peek(&self) -> Option<Marker> {
        self.bytes.first().copied().map(Marker::from_u8)
    }

    fn head(&mut self) -> Read<Head<'de>> {
        let [marker] = self.array()?;
        self.wrappers = 0;
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Head::Nil(0),
            Marker::True => Head::Bool(true),
            Marker::False => Head::Bool(false),
            Marker::FixPos(number) => Head::Unsigned(number.into()),
            Marker::U8 => Head::Unsigned(u8::from_be_bytes(self.array()?).into()),
            Marker::U16 => Head::Unsigned(u16::from_be_bytes(self.array()?).into()),
            Marker::U32 => Head::Unsigned(u32::from_be_bytes(self.array()?).into()),
            Marker::U64 => Head::Unsigned(u64::from_be_bytes(self.array()?)),
            Marker::FixNeg(number) => Head::Signed(number.into()),
            Marker::I8 => Head::Signed(i8::from_be_bytes(self.array()?).into()),
            Marker::I16 => Head::Signed(i16::from_be_bytes(self.array()?).into()),
            Marker::I32 => Head::Signed(i32::from_be_bytes(self.array()?).into()),
            Marker::I64 => Head::Signed(i64::from_be_bytes(self.array()?)),
            Marker::F32 => Head::Single(f32::from_be_bytes(self.array()?)),
            Marker::F64 => Head::Double(f64::from_be_bytes(self.array()?)),
            Marker::FixStr(length) => Head::Text(self.slice(length.into())?),
            Marker::Str8 => Head::Text(self.counted(1)?),
            Marker::Str16 => Head::Text(self.counted(2)?),
            Marker::Str32 => Head::Text(self.counted(4)?),
            Marker::Bin8 => Head::Bytes(self.counted(1)?),
            Marker::Bin16 => Head::Bytes(self.counted(2)?),
            Marker::Bin32 => Head::Bytes(self.counted(4)?),
            Marker::FixArray(length) => Head::List(length.into()),
            Marker::Array16 => Head::List(self.length(2)?),
            Marker::Array32 => Head::List(self.length(4)?),
            Marker::FixMap(length) => Head::Map(length.into()),
            Marker::Map16 => Head::Map(self.length(2)?),
            Marker::Map32 => Head::Map(self.length(4)?),
            Marker::FixExt1 => match self.extension(1)? {
                HostExtension(NESTED_NIL, &[depth]) => Head::Nil(depth),
                other => Head::Extension(other),
            },
            Marker::FixExt2 => Head::Extension(self.extension(2)?),
            Marker::FixExt4 => Head::Extension(self.extension(4)?),
            Marker::FixExt8 => Head::Extension(self.extension(8)?),
            Marker::FixExt16 => Head::Extension(self.extension(16)?),
            Marker::Ext8 => Head::Extension(self.counted_extension(1)?),
            Marker::Ext16 => Head::Extension(self.counted_extension(2)?),
            Marker::Ext32 => Head::Extension(self.counted_extension(4)?),
            Marker::Reserved => return Err(CodecError::Malformed),
        })
    }

    fn extension(&mut self, length: usize) -> Read<HostExtension<'de>> {
        let [kind] = self.array()?;
        Ok(HostExtension(kind, self.slice(length)?))
    }

    fn counted_extension(&mut self, width: usize) -> Read<HostExtension<'de>> {
        self.length(width).and_then(|length| self.extension(length))
    }

    fn visit<V: Visitor<'de>>(&mut self, head: Head<'de>, visitor: V) -> Read<V::Value> {
        match head {
            Head::Nil(depth) => NestedNil(depth).deserialize_any(visitor),
            Head::Bool(flag) => visitor.visit_bool(flag),
            Head::Unsigned(number) => visit_unsigned(number, visitor),
            Head::Signed(number) => visitor.visit_i64(number),
            Head::Single(number) => visitor.visit_f32(number),
            Head::Double(number) => visitor.visit_f64(number),
            Head::Text(text) => {
                visitor.visit_borrowed_str(str::from_utf8(text).map_err(|_| CodecError::Malformed)?)
            }
            Head::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Head::List(left) => self.inside(left, |items| visitor.visit_seq(items)),
            Head::Map(left) => self.inside(left, |items| visitor.visit_map(items)),
            Head::Extension(extension) => extension.visit(visitor),
        }
    }

    fn inside<T>(
        &mut self,
        left: usize,
        visit: impl FnOnce(&mut ItemReader<'_, 'de>) -> Read<T>,
    ) -> Read<T> {
        if self.depth >= MAX_DEPTH {
            return Err(CodecError::TooDeep);
        }
        self.depth += 1;
        let mut items = ItemReader { reader: self, left };
        let (value, left) = (visit(&mut items), items.left);
        self.depth -= 1;
        value.and_then(|value| (left == 0).then_some(value).ok_or(CodecError::Leftover))
    }

    fn wrapped(&mut self) -> Read<&mut Self> {
        self.wrappers = self.wrappers.saturating_add(1);
        (self.wrappers <= MAX_WRAPPERS)
            .then_some(self)
            .ok_or(CodecError::TooDeep)
    }

    /// Reads a 128-bit number. `sign` is the sign byte that the target type accepts before a number
    /// whose top bit is set.
    fn wide<V: Visitor<'de>>(
        &mut self,
        visitor: V,
        sign: u8,
        visit: fn(V, [u8; 16]) -> Read<V::Value>,
    ) -> Read<V::Value> {
        match self.head()? {
            Head::Bytes(bytes) => match bytes.split_last_chunk() {
                Some((mark, number)) if mark.is_empty() || mark == [sign] => {
                    visit(visitor, *number)
                }
                _ => Err(CodecError::Unfit),
            },
            head => self.visit(head, visitor),
        }
    }

    /// Reads a float, and refuses a number that the target type cannot hold exactly. `round` rounds
    /// to that type. Serde alone would round silently.
    fn float<V: Visitor<'de>>(&mut self, visitor: V, round: fn(f64) -> f64) -> Read<V::Value> {
        let head = self.head()?;
        let holds = |number: i128| round(number as f64) as i128 == number;
        let fits = match head {
            Head::Unsigned(number) => holds(number.into()),
            Head::Signed(number) => holds(number.into()),
            Head::Double(number) => number.is_nan() || round(number) == number,
            _ => true,
        };
        match fits || self.rounds {
            true => self.visit(head, visitor),
            false => Err(CodecError::Unfit),
        }
    }
}

/// Visits a number as the narrowest type that holds it, as format 1 did. A visitor may implement
/// only the narrow methods, and serde widens for the visitors that do not.
fn visit_unsigned<'de, V: Visitor<'de>>(number: u64, visitor: V) -> Read<V::Value> {
    match (
        u8::try_from(number),
        u16::try_from(number),
        u32::try_from(number),
    ) {
        (Ok(number), ..) => visitor.visit_u8(number),
        (_, Ok(number), _) => visitor.visit_u16(number),
        (.., Ok(number)) => visitor.visit_u32(number),
        _ => visitor.visit_u64(number),
    }
}

impl<'de> Deserializer<'de> for &mut ValueReader<'de> {
    type Error = CodecError;

    fn is_human_readable(&self) -> bool {
        self.is_readable
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let head = self.head()?;
        self.visit(head, visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let nested_nil = [Marker::FixExt1.to_u8(), NESTED_NIL];
        if self.peek() != Some(Marker::Null) && !self.bytes.starts_with(&nested_nil) {
            return visitor.visit_some(self.wrapped()?);
        }
        match self.head()? {
            Head::Nil(depth) => NestedNil(depth).deserialize_option(visitor),
            _ => Err(CodecError::Malformed),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Read<V::Value> {
        if name != HOST_EXTENSION || matches!(self.peek(), Some(Marker::FixArray(_))) {
            return visitor.visit_newtype_struct(self.wrapped()?);
        }
        match self.head()? {
            Head::Nil(depth @ 1..) => HostExtension(NESTED_NIL, &[depth]).visit(visitor),
            head => self.visit(head, visitor),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Read<V::Value> {
        match self.head()? {
            Head::List(0) => visitor.visit_unit(),
            head => self.visit(head, visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.head()? {
            Head::Bytes(bytes) => {
                let mut items = SeqDeserializer::<_, CodecError>::new(bytes.iter().copied());
                let value = visitor.visit_seq(&mut items)?;
                items
                    .end()
                    .map_or(Err(CodecError::Leftover), |()| Ok(value))
            }
            head => self.visit(head, visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        if self.peek() != Some(Marker::FixMap(1)) {
            return visitor.visit_enum(Variant {
                reader: self,
                has_value: false,
            });
        }
        self.head()?;
        self.inside(0, |ItemReader { reader, .. }| {
            visitor.visit_enum(Variant {
                reader,
                has_value: true,
            })
        })
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.wide(visitor, NEGATIVE, |visitor, bytes| {
            visitor.visit_i128(i128::from_be_bytes(bytes))
        })
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.wide(visitor, POSITIVE, |visitor, bytes| {
            visitor.visit_u128(u128::from_be_bytes(bytes))
        })
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.float(visitor, |number| f64::from(number as f32))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.float(visitor, |number| number)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str string bytes byte_buf unit
        tuple_struct map struct identifier ignored_any
    }
}

struct ItemReader<'r, 'de> {
    reader: &'r mut ValueReader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for ItemReader<'_, 'de> {
    type Error = CodecError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Read<Option<T::Value>> {
        let Some(left) = self.left.checked_sub(1) else {
            return Ok(None);
        };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left).filter(|left| *left <= MAX_SIZE_HINT)
    }
}

impl<'de> de::MapAccess<'de> for ItemReader<'_, 'de> {
    type Error = CodecError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Read<Option<K::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Read<V::Value> {
        seed.deserialize(&mut *self.reader)
    }

    fn size_hint(&self) -> Option<usize> {
        de::SeqAccess::size_hint(self)
    }
}

/// A variant's name, alone or as the one key of a map.
struct Variant<'r, 'de> {
    reader: &'r mut ValueReader<'de>,
    has_value: bool,
}

impl<'r, 'de> Variant<'r, 'de> {
    fn value(self) -> Read<&'r mut ValueReader<'de>> {
        let missing =
            || de::Error::invalid_type(de::Unexpected::UnitVariant, &"a variant with data");
        self.has_value.then_some(self.reader).ok_or_else(missing)
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Read<(V::Value, Self)> {
        Ok((seed.deserialize(&mut *self.reader)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;

    fn unit_variant(self) -> Read<()> {
        match self.has_value {
            true => <()>::deserialize(self.reader),
            false => Ok(()),
        }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Read<T::Value> {
        seed.deserialize(self.value()?)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.value()?.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        self.value()?.deserialize_any(visitor)
    }
}

/// A nil, inside this many `Some`s.
struct NestedNil(u8);

impl<'de> Deserializer<'de> for NestedNil {
    type Error = CodecError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.0 {
            0 => visitor.visit_unit(),
            _ => self.deserialize_option(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.0.checked_sub(1) {
            Some(depth) => visitor.visit_some(Self(depth)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
