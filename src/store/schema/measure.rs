//! A serializer that writes nothing, and only measures a value's size and shape.

use std::fmt;

use serde::{Serialize, Serializer, ser};

/// The overhead of a string or a list: a pointer, a length, a capacity and the allocator's header.
const ALLOCATION: usize = 40;

/// The overhead of a map, which allocates room for several entries even if it holds few.
const MAP: usize = 256;

/// Stops the recursion before the stack overflows.
const MAX_DEPTH: u16 = 1024;

#[derive(Clone, Copy, Default)]
pub(crate) struct Measure {
    bytes: usize,
    /// Whether the value contains a map whose keys are not scalars.
    pub(crate) has_compound_keys: bool,
    is_human_readable: bool,
    is_in_key: bool,
    depth: u16,
}

/// Measures the form that a value has in a text format such as JSON.
pub(crate) fn measure(value: &impl Serialize) -> Measure {
    let is_human_readable = true;
    Measure {
        is_human_readable,
        ..Measure::default()
    }
    .of(value)
}

/// Roughly how much memory a value takes. Fields that are not serialized do not count.
///
/// The estimate uses the binary form, in which times and ids are numbers and need no formatting.
pub(crate) fn weigh(value: &impl Serialize) -> usize {
    Measure::default().of(value).bytes
}

impl Measure {
    /// Measures `value`. If it fails to serialize or nests too deeply, the result covers only the
    /// part before the failure.
    fn of(mut self, value: &impl Serialize) -> Self {
        let _partial = value.serialize(&mut self);
        self
    }

    #[inline]
    fn inside<T: Serialize + ?Sized>(&mut self, value: &T) -> fmt::Result {
        if self.depth == MAX_DEPTH {
            return Err(fmt::Error);
        }
        self.depth += 1;
        let measured = value.serialize(&mut *self);
        self.depth -= 1;
        measured
    }

    #[inline]
    fn scalar(&mut self, bytes: usize) -> fmt::Result {
        self.bytes = self.bytes.saturating_add(bytes);
        Ok(())
    }

    #[inline]
    fn compound(&mut self, bytes: usize) -> Result<&mut Self, fmt::Error> {
        self.has_compound_keys |= self.is_in_key;
        self.scalar(bytes).map(|()| self)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, _: $type) -> fmt::Result {
            self.scalar(size_of::<$type>())
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($argument:ty),*) = $bytes:expr;)*) => {$(
        #[inline]
        fn $method(self, $(_: $argument),*) -> Result<Self, fmt::Error> {
            self.compound($bytes)
        }
    )*};
}

impl Serializer for &mut Measure {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(bool) serialize_char(char) serialize_f32(f32) serialize_f64(f64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128)
    }

    compounds! {
        serialize_seq(Option<usize>) = ALLOCATION;
        serialize_map(Option<usize>) = MAP;
        serialize_tuple(usize) = 0;
        serialize_struct(&'static str, usize) = 0;
        serialize_tuple_struct(&'static str, usize) = 0;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) = 8;
        serialize_struct_variant(&'static str, u32, &'static str, usize) = 8;
    }

    #[inline]
    fn serialize_str(self, text: &str) -> fmt::Result {
        self.scalar(ALLOCATION + text.len())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> fmt::Result {
        self.compound(ALLOCATION + bytes.len()).map(drop)
    }

    fn serialize_none(self) -> fmt::Result {
        self.compound(8).map(drop)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> fmt::Result {
        self.compound(0)?.inside(value)
    }

    fn serialize_unit(self) -> fmt::Result {
        self.compound(8).map(drop)
    }

    fn serialize_unit_struct(self, _: &'static str) -> fmt::Result {
        self.compound(0).map(drop)
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, _: &'static str) -> fmt::Result {
        self.scalar(1)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> fmt::Result {
        self.inside(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> fmt::Result {
        self.compound(8)?.inside(value)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.is_human_readable
    }

    /// Counts the text's length without allocating it.
    fn collect_str<T: fmt::Display + ?Sized>(self, value: &T) -> fmt::Result {
        struct Length<'a>(&'a mut Measure);

        impl fmt::Write for Length<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.scalar(text.len())
            }
        }

        self.scalar(ALLOCATION)?;
        fmt::write(&mut Length(self), format_args!("{value}"))
    }
}

macro_rules! items {
    ($($compound:ident::$method:ident($($name:ty)?))*) => {$(
        impl ser::$compound for &mut Measure {
            type Ok = ();
            type Error = fmt::Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> fmt::Result {
                self.inside(value)
            }

            fn end(self) -> fmt::Result {
                Ok(())
            }
        }
    )*};
}

items! {
    SerializeSeq::serialize_element()
    SerializeTuple::serialize_element()
    SerializeTupleStruct::serialize_field()
    SerializeTupleVariant::serialize_field()
    SerializeStruct::serialize_field(&'static str)
    SerializeStructVariant::serialize_field(&'static str)
}

impl ser::SerializeMap for &mut Measure {
    type Ok = ();
    type Error = fmt::Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> fmt::Result {
        let outer = std::mem::replace(&mut self.is_in_key, true);
        let measured = self.inside(key);
        self.is_in_key = outer;
        measured
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> fmt::Result {
        self.inside(value)
    }

    fn end(self) -> fmt::Result {
        Ok(())
    }
}
