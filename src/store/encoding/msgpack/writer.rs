//! Encodes values as MessagePack.

use std::fmt::Display;
use std::ops::Range;

use rmp::{Marker, encode};
use serde::ser::{self, Serialize, SerializeMap, SerializeSeq, Serializer};
use smol_str::ToSmolStr;

use super::error::{CodecError, MAX_DEPTH};
use super::extension::{NEGATIVE, NESTED_NIL, POSITIVE, READABLE};
use super::order::{self, JSON_NUMBER, JsonNumber};

type Written = Result<(), CodecError>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// Sorts only collections that have no order of their own.
    Stored,
    /// Like `Stored`, but each type takes its human-readable form, as in JSON.
    Readable,
    /// Every map is sorted, for a digest.
    Sorted,
    /// Structs are lists, as in a frame's payload.
    Positional,
}

pub(crate) struct ValueWriter<'a> {
    bytes: &'a mut Vec<u8>,
    style: Style,
    depth: usize,
    /// How many options and newtypes wrap the current value. The reader does not count them as
    /// nesting.
    wrappers: usize,
    /// Whether to keep the order of a map of JSON values, and the spelling of a JSON number.
    pub(crate) is_verbatim: bool,
    /// Whether a 128-bit number whose top bit is set gets a byte for its sign.
    pub(crate) marks_signs: bool,
}

impl<'a> ValueWriter<'a> {
    pub(crate) fn new(bytes: &'a mut Vec<u8>, style: Style) -> Self {
        Self {
            bytes,
            style,
            depth: 0,
            wrappers: 0,
            is_verbatim: false,
            marks_signs: true,
        }
    }

    /// Writes a whole value, so that a reader can tell its style.
    pub(crate) fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        let start = self.bytes.len();
        value.serialize(&mut *self)?;
        if self.style == Style::Readable {
            let length = length(self.bytes.len() - start)?.to_be_bytes();
            let header = [Marker::Ext32.to_u8()].into_iter().chain(length);
            self.bytes.splice(start..start, header.chain([READABLE]));
        }
        Ok(())
    }

    /// Writes a nested value. The depth check only prevents a stack overflow; the reader enforces
    /// the exact limit.
    #[inline]
    fn inside<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        if self.depth > MAX_DEPTH {
            return Err(CodecError::TooDeep);
        }
        self.depth += 1;
        let written = value.serialize(&mut *self);
        self.depth -= 1;
        written
    }

    #[inline]
    fn wrapped<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        if self.wrappers > 8 * MAX_DEPTH {
            return Err(CodecError::TooDeep);
        }
        self.wrappers += 1;
        let written = value.serialize(&mut *self);
        self.wrappers -= 1;
        written
    }

    /// Starts a list or a map. Its header is corrected at the end if `expected` was wrong.
    fn open(
        &mut self,
        shape: Shape,
        expected: Option<usize>,
    ) -> Result<ItemWriter<'_, 'a>, CodecError> {
        let (start, is_counted) = (self.bytes.len(), expected.is_some());
        let expected = expected.unwrap_or(0);
        shape.write_header(self.bytes, expected)?;
        Ok(ItemWriter {
            header: start..self.bytes.len(),
            is_sorted: shape == Shape::Map && self.style == Style::Sorted,
            writer: self,
            shape,
            expected,
            is_counted,
            count: 0,
            key: 0..0,
            keys: Vec::new(),
        })
    }

    fn open_struct(&mut self, fields: usize) -> Result<ItemWriter<'_, 'a>, CodecError> {
        let is_list = self.style == Style::Positional;
        self.open(
            if is_list { Shape::List } else { Shape::Struct },
            Some(fields),
        )
    }

    /// Writes a 128-bit number. If its top bit is set, the `sign` byte is prepended to distinguish
    /// a negative number from a large one.
    fn wide(&mut self, sign: u8, number: [u8; 16]) -> Written {
        let mut signed = [sign; 17];
        signed[1..].copy_from_slice(&number);
        let is_marked = self.marks_signs && number[0] >= 0x80;
        self.serialize_bytes(if is_marked { &signed } else { &number })
    }

    fn variant(&mut self, name: &str) -> Written {
        Shape::Map.write_header(self.bytes, 1)?;
        self.serialize_str(name)
    }
}

fn length(count: usize) -> Result<u32, CodecError> {
    count.try_into().map_err(|_| CodecError::TooLarge)
}

/// Discards the result of a write to a `Vec`, which cannot fail.
fn done<T, E>(_: Result<T, E>) -> Written {
    Ok(())
}

macro_rules! scalars {
    ($($method:ident($type:ty) = $write:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Written {
            done(encode::$write(self.bytes, value.into()))
        }
    )*};
}

impl<'w, 'a> Serializer for &'w mut ValueWriter<'a> {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = ItemWriter<'w, 'a>;
    type SerializeTuple = ItemWriter<'w, 'a>;
    type SerializeTupleStruct = ItemWriter<'w, 'a>;
    type SerializeTupleVariant = ItemWriter<'w, 'a>;
    type SerializeMap = ItemWriter<'w, 'a>;
    type SerializeStruct = ItemWriter<'w, 'a>;
    type SerializeStructVariant = ItemWriter<'w, 'a>;

    fn is_human_readable(&self) -> bool {
        self.style == Style::Readable
    }

    scalars! {
        serialize_bool(bool) = write_bool;
        serialize_i8(i8) = write_sint;
        serialize_i16(i16) = write_sint;
        serialize_i32(i32) = write_sint;
        serialize_i64(i64) = write_sint;
        serialize_u8(u8) = write_uint;
        serialize_u16(u16) = write_uint;
        serialize_u32(u32) = write_uint;
        serialize_u64(u64) = write_uint;
        serialize_f32(f32) = write_f32;
        serialize_f64(f64) = write_f64;
    }

    fn serialize_i128(self, value: i128) -> Written {
        match i64::try_from(value) {
            Ok(small) if self.is_human_readable() => self.serialize_i64(small),
            _ => self.wide(NEGATIVE, value.to_be_bytes()),
        }
    }

    fn serialize_u128(self, value: u128) -> Written {
        match u64::try_from(value) {
            Ok(small) if self.is_human_readable() => self.serialize_u64(small),
            _ => self.wide(POSITIVE, value.to_be_bytes()),
        }
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Written {
        done(encode::write_str_len(self.bytes, length(text.len())?))?;
        self.bytes.extend_from_slice(text.as_bytes());
        Ok(())
    }

    /// Unlike serde's default, this method does not allocate for short text, such as an id.
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Written {
        self.serialize_str(&value.to_smolstr())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        done(encode::write_bin_len(self.bytes, length(bytes.len())?))?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn serialize_none(self) -> Written {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        let (start, extension) = (self.bytes.len(), Marker::FixExt1.to_u8());
        self.wrapped(value)?;
        let depth = match *self.bytes.get(start..).unwrap_or_default() {
            [only] if only == Marker::Null.to_u8() => 1,
            [marker, NESTED_NIL, depth] if marker == extension => {
                depth.checked_add(1).ok_or(CodecError::TooDeep)?
            }
            _ => return Ok(()),
        };
        self.bytes.splice(start.., [extension, NESTED_NIL, depth]);
        Ok(())
    }

    fn serialize_unit(self) -> Written {
        done(encode::write_nil(self.bytes))
    }

    fn serialize_unit_struct(self, _: &'static str) -> Written {
        Shape::List.write_header(self.bytes, 0)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Written {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Written {
        self.wrapped(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Written {
        self.variant(variant)?;
        self.inside(value)
    }

    fn serialize_seq(self, items: Option<usize>) -> Result<ItemWriter<'w, 'a>, CodecError> {
        self.open(Shape::List, items)
    }

    fn serialize_tuple(self, items: usize) -> Result<ItemWriter<'w, 'a>, CodecError> {
        self.open(Shape::List, Some(items))
    }

    fn serialize_tuple_struct(
        self,
        _: &'static str,
        items: usize,
    ) -> Result<ItemWriter<'w, 'a>, CodecError> {
        self.open(Shape::List, Some(items))
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        items: usize,
    ) -> Result<ItemWriter<'w, 'a>, CodecError> {
        self.variant(variant)?;
        self.open(Shape::List, Some(items))
    }

    fn serialize_map(self, entries: Option<usize>) -> Result<ItemWriter<'w, 'a>, CodecError> {
        self.open(Shape::Map, entries)
    }

    #[inline]
    fn serialize_struct(
        self,
        name: &'static str,
        fields: usize,
    ) -> Result<ItemWriter<'w, 'a>, CodecError> {
        match name {
            JSON_NUMBER if !self.is_verbatim => self.open(Shape::JsonNumber, Some(fields)),
            _ => self.open_struct(fields),
        }
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        fields: usize,
    ) -> Result<ItemWriter<'w, 'a>, CodecError> {
        self.variant(variant)?;
        self.open_struct(fields)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Written {
        let mut items = items.into_iter();
        let mut list = self.open(Shape::List, Some(items.size_hint().0))?;
        // Stored lists keep an iterator's order, since a map's keys and its values may be two lists
        // side by side.
        list.is_sorted = order::is_hashed::<I>()
            || (list.writer.style == Style::Sorted && order::iterates_hashed::<I>());
        items.try_for_each(|item| list.serialize_element(&item))?;
        list.close()
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Written {
        let mut entries = entries.into_iter();
        let mut map = self.open(Shape::Map, Some(entries.size_hint().0))?;
        map.is_sorted =
            order::is_hashed::<I>() || (map.is_sorted && !order::is_sorted_already::<I>());
        entries.try_for_each(|(key, value)| {
            map.serialize_key(&key)?;
            map.value(&value)
        })?;
        map.close()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    List,
    Map,
    Struct,
    JsonNumber,
}

impl Shape {
    #[inline]
    fn write_header(self, bytes: &mut Vec<u8>, count: usize) -> Written {
        match self {
            Self::List => done(encode::write_array_len(bytes, length(count)?)),
            _ => done(encode::write_map_len(bytes, length(count)?)),
        }
    }
}

/// A list or a map that is being written.
pub(crate) struct ItemWriter<'w, 'a> {
    writer: &'w mut ValueWriter<'a>,
    shape: Shape,
    header: Range<usize>,
    expected: usize,
    /// Whether the length was known in advance. It is for a JSON object, but not for a struct with
    /// flattened fields.
    is_counted: bool,
    count: usize,
    /// Whether the items must be sorted when the collection is closed.
    is_sorted: bool,
    /// The byte range of the latest key. `keys` has the ranges of all keys, if they are to be
    /// sorted.
    key: Range<usize>,
    keys: Vec<Range<usize>>,
}

impl ItemWriter<'_, '_> {
    #[inline]
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        let start = self.writer.bytes.len();
        self.writer.inside(key)?;
        (self.key, self.count) = (start..self.writer.bytes.len(), self.count + 1);
        Ok(())
    }

    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.keys.extend(self.is_sorted.then(|| self.key.clone()));
        self.writer.inside(value)
    }

    /// Writes a list item, which serves as its own sort key.
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, item: &T) -> Written {
        self.key(item)?;
        self.keys.extend(self.is_sorted.then(|| self.key.clone()));
        Ok(())
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Written {
        match self.shape {
            Shape::List => self.item(value),
            _ => self.key(name).and_then(|()| self.value(value)),
        }
    }

    fn close(self) -> Written {
        let bytes = &mut *self.writer.bytes;
        if self.shape == Shape::JsonNumber
            && let Some(text) = bytes.get(self.key.end..).and_then(order::text)
            && let Some(number) = str::from_utf8(text)
                .ok()
                .and_then(JsonNumber::parse_exactly)
        {
            bytes.truncate(self.header.start);
            return number.serialize(self.writer);
        }
        order::sort(bytes, &self.keys);
        if self.count != self.expected {
            let mut header = Vec::new();
            self.shape.write_header(&mut header, self.count)?;
            bytes.splice(self.header, header);
        }
        Ok(())
    }
}

macro_rules! compounds {
    ($($compound:ident::$method:ident($($name:ident)?) = $write:ident;)*) => {$(
        impl ser::$compound for ItemWriter<'_, '_> {
            type Ok = ();
            type Error = CodecError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Written {
                self.$write($($name,)? value)
            }

            fn end(self) -> Written {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() = item;
    SerializeTuple::serialize_element() = item;
    SerializeTupleStruct::serialize_field() = item;
    SerializeTupleVariant::serialize_field() = item;
    SerializeStruct::serialize_field(name) = field;
    SerializeStructVariant::serialize_field(name) = field;
}

impl SerializeMap for ItemWriter<'_, '_> {
    type Ok = ();
    type Error = CodecError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        self.key(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        self.is_sorted |= !self.writer.is_verbatim
            && self.count == 1
            && self.is_counted
            && order::is_json_value::<T>();
        self.value(value)
    }

    fn end(self) -> Written {
        self.close()
    }
}
