//! Giving equal values equal bytes.
//!
//! Serde does not say whether a collection's order is significant, so this module decides by the
//! name of the collection's type.

use std::any::type_name;
use std::ops::Range;

use rmp::Marker;

/// serde_json's `arbitrary_precision` writes a number as a struct with this name and field.
pub(crate) const JSON_NUMBER: &str = "$serde_json::private::Number";

/// Whether `T` is, or refers to, a type of this name from any module.
fn is_named<T: ?Sized>(name: &str) -> bool {
    let path = type_name::<T>().split('<').next().unwrap_or_default();
    path.rsplit("::").next() == Some(name)
}

pub(super) fn is_hashed<T>() -> bool {
    is_named::<T>("HashMap") || is_named::<T>("HashSet")
}

/// Whether `T` is an iterator over a `HashMap` or a `HashSet`, perhaps inside adapters that take
/// one item at a time.
pub(super) fn iterates_hashed<T>() -> bool {
    const ADAPTERS: [&str; 5] = ["Cloned", "Copied", "Filter", "FilterMap", "Map"];
    let is_adapter = |path: &&str| {
        let name = path.rsplit("::").next().unwrap_or_default();
        path.starts_with("core::iter::") && ADAPTERS.contains(&name)
    };
    let source = type_name::<T>().split('<').find(|path| !is_adapter(path));
    source.is_some_and(|path| {
        path.starts_with("std::collections::hash") || path.starts_with("hashbrown::")
    })
}

pub(super) fn is_sorted_already<T>() -> bool {
    is_named::<T>("BTreeMap")
}

/// Whether `T` is a serde_json type. Its maps need sorting, because their order depends on the
/// `preserve_order` feature.
pub(super) fn is_json_value<T: ?Sized>() -> bool {
    type_name::<T>()
        .trim_start_matches('&')
        .starts_with("serde_json::")
}

/// Sorts the encoded items at the end of `bytes` by key. `keys` gives the byte range of each item's
/// key.
pub(super) fn sort(bytes: &mut Vec<u8>, keys: &[Range<usize>]) {
    let key = |range: &Range<usize>| {
        let encoded = bytes.get(range.clone()).unwrap_or_default();
        let text = text(encoded);
        (text.is_some(), text.unwrap_or(encoded))
    };
    let Some(first) = keys.first().filter(|_| !keys.is_sorted_by_key(key)) else {
        return;
    };
    let ends = keys
        .iter()
        .skip(1)
        .map(|key| key.start)
        .chain([bytes.len()]);
    let mut items: Vec<_> = keys.iter().zip(ends).collect();
    items.sort_by_key(|(range, _)| key(range));
    let items = (items.iter()).filter_map(|(range, end)| bytes.get(range.start..*end));
    let sorted = items.collect::<Vec<_>>().concat();
    bytes.truncate(first.start);
    bytes.extend(sorted);
}

/// The contents of an encoded string.
pub(super) fn text(encoded: &[u8]) -> Option<&[u8]> {
    encoded.get(match Marker::from_u8(*encoded.first()?) {
        Marker::FixStr(_) => 1..,
        Marker::Str8 => 2..,
        Marker::Str16 => 3..,
        Marker::Str32 => 5..,
        _ => return None,
    })
}

/// A number as serde_json holds it without `arbitrary_precision`.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub(crate) enum JsonNumber {
    Unsigned(u64),
    Negative(i64),
    Float(f64),
}

impl JsonNumber {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let negative = || text.parse().ok().filter(|number| *number < 0);
        let float = || text.parse().ok().filter(|number: &f64| number.is_finite());
        (text.parse().ok().map(Self::Unsigned))
            .or_else(|| negative().map(Self::Negative))
            .or_else(|| float().map(Self::Float))
    }

    /// Like [`parse`](Self::parse), but returns `None` if parsing would lose a digit.
    pub(super) fn parse_exactly(text: &str) -> Option<Self> {
        let digits = |text: &str| {
            let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
            mantissa
                .replace(['-', '.'], "")
                .trim_matches('0')
                .to_owned()
        };
        Self::parse(text).filter(|number| match number {
            Self::Float(float) => digits(&format!("{float:e}")) == digits(text),
            _ => true,
        })
    }
}
