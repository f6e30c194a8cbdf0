//! The value type.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::size::Size;
use crate::yaml::float_text;

/// A string, list or map that encodes to about this many bytes is [`Large`].
const LARGE_BYTES: usize = 512;

/// An immutable JSON value. It may be a secret, so it has no `Debug`.
///
/// Whether a part is [`Large`] depends only on that part. So equal values have equal trees, and a
/// part that is put into another value stays shared.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Data {
    #[default]
    Null,
    Bool(bool),
    Unsigned(u64),
    Negative(i64),
    Float(f64),
    Text(SmolStr),
    List(Arc<[Data]>),
    /// Sorted by key.
    Map(Arc<[(SmolStr, Data)]>),
    /// A map whose keys were not written in sorted order, which matters to a few functions. Objects
    /// only receive sorted maps, so reordering keys never causes an update.
    Ordered(Arc<Ordered>),
    Large(Arc<Large>),
    /// A value that a check or a preview cannot know yet. It is never stored.
    Unknown,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Ordered {
    /// Always a `Map`.
    pub(super) map: Data,
    /// The index in `map` of each key, in written order.
    pub(super) places: Box<[usize]>,
}

/// A part that is compared by its digest, and that a state stores once however many rows hold it.
pub(crate) struct Large {
    pub(super) id: LargeId,
    pub(super) form: Form,
    /// Never itself `Large`.
    pub(super) value: Data,
    pub(super) bytes: usize,
    pub(super) is_known: bool,
    /// The cached result of [`Data::sorted`], or `None` if the value is already sorted.
    pub(super) sorted: OnceLock<Option<Data>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// The value has no row of its own, and is encoded in place.
    Inline,
    /// The value has its own row, and this handle counts as a use of the row.
    Stored,
    /// A placeholder for a stored value inside an encoded row. It has an id but no contents.
    Reference,
}

/// A large value's depth, followed by its SHA-256 digest. The depth comes first so that a value
/// sorts after its parts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct LargeId(#[serde(with = "serde_bytes")] pub(super) [u8; 33]);

/// Omits the digest, which could be used to confirm a guess at a secret.
impl std::fmt::Debug for LargeId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LargeId(..)")
    }
}

impl PartialEq for Large {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Large {
    pub(super) fn new(id: LargeId, form: Form, value: Data) -> Arc<Self> {
        let bytes = value.size().bytes;
        Arc::new(Self {
            id,
            form,
            is_known: value.is_known(),
            sorted: OnceLock::new(),
            value,
            bytes,
        })
    }
}

impl Data {
    pub(crate) fn text(text: impl Into<SmolStr>) -> Self {
        Self::Text(text.into()).sealed()
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(items.into_iter().collect()).sealed()
    }

    /// The entries must be sorted, with no key repeated.
    pub(crate) fn map(entries: impl IntoIterator<Item = (SmolStr, Self)>) -> Self {
        Self::Map(entries.into_iter().collect()).sealed()
    }

    /// Builds a map from entries in any order. If a key is repeated, the last entry wins.
    pub(crate) fn unsorted_map(mut entries: Vec<(SmolStr, Self)>) -> Self {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        Self::map(entries)
    }

    /// The value must nest no deeper than [`MAX_DEPTH`](super::MAX_DEPTH).
    pub(crate) fn from_json(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => (number.as_u64().map(Self::Unsigned))
                .or_else(|| number.as_i64().map(Self::Negative))
                .or_else(|| number.as_f64().map(Self::Float))
                .unwrap_or_default(),
            Value::String(text) => Self::text(text),
            Value::Array(items) => Self::list(items.iter().map(Self::from_json)),
            Value::Object(entries) => {
                let entries = entries.iter().map(|(k, v)| (k.into(), Self::from_json(v)));
                Self::unsorted_map(entries.collect())
            }
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Null | Self::Unknown => Value::Null,
            Self::Ordered(ordered) => ordered.map.to_json(),
            Self::Bool(flag) => (*flag).into(),
            Self::Unsigned(number) => (*number).into(),
            Self::Negative(number) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => Value::Object(json_map(entries)),
            Self::Large(large) => large.value.to_json(),
        }
    }

    /// Unwraps `Large` and `Ordered`.
    pub(crate) fn plain(&self) -> &Self {
        match self {
            Self::Large(large) => large.value.plain(),
            Self::Ordered(ordered) => &ordered.map,
            plain => plain,
        }
    }

    /// Unwraps `Large` only.
    pub(super) fn unsealed(&self) -> &Self {
        match self {
            Self::Large(large) => &large.value,
            other => other,
        }
    }

    pub(crate) fn is_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(entries) => entries.iter().all(|(_, value)| value.is_known()),
            Self::Ordered(ordered) => ordered.map.is_known(),
            Self::Large(large) => large.is_known,
            _ => true,
        }
    }

    pub(crate) fn items(&self) -> Option<&[Self]> {
        match self.plain() {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    pub(crate) fn as_str(&self) -> Option<&SmolStr> {
        match self.plain() {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn large_id(&self) -> Option<LargeId> {
        match self {
            Self::Large(large) => Some(large.id),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> Option<&[(SmolStr, Self)]> {
        match self.plain() {
            Self::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let entries = self.entries()?;
        let at = entries
            .binary_search_by(|(k, _)| k.as_str().cmp(key))
            .ok()?;
        entries.get(at).map(|(_, value)| value)
    }

    /// A string, number or boolean as text, as Python prints it.
    pub(crate) fn as_text(&self) -> Option<Cow<'_, str>> {
        Some(match self.plain() {
            Self::Text(text) => text.as_str().into(),
            Self::Bool(flag) => if *flag { "True" } else { "False" }.into(),
            Self::Unsigned(number) => number.to_string().into(),
            Self::Negative(number) => number.to_string().into(),
            Self::Float(number) => float_text(*number).into(),
            _ => return None,
        })
    }

    /// Calls `visit` on every scalar.
    pub(crate) fn for_each_leaf(&self, visit: &mut impl FnMut(&Self)) {
        match self.plain() {
            Self::List(items) => items.iter().for_each(|item| item.for_each_leaf(visit)),
            Self::Map(entries) => entries.iter().for_each(|(_, v)| v.for_each_leaf(visit)),
            scalar => visit(scalar),
        }
    }

    pub(crate) fn size(&self) -> Size {
        match self {
            Self::Text(text) => Size::of_text(text),
            Self::List(items) => (items.iter().map(Self::size)).fold(Size::EMPTY_LIST, Size::with),
            Self::Map(entries) => entries.iter().fold(Size::EMPTY_MAP, |size, (key, value)| {
                size.with(Size::of_text(key)).with(value.size())
            }),
            Self::Ordered(ordered) => ordered.map.size(),
            Self::Large(large) => Size {
                depth: large.id.0[0].into(),
                bytes: large.bytes,
            },
            _ => Size::SCALAR,
        }
    }

    /// Roughly how many bytes the value adds to an encoded row. The stored format depends on these
    /// numbers, since they decide what is large.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Text(text) => 2 + text.len(),
            Self::List(items) => 2 + items.iter().map(Self::weight).sum::<usize>(),
            Self::Map(entries) => {
                let entries = entries.iter().map(|(k, v)| 2 + k.len() + v.weight());
                2 + entries.sum::<usize>()
            }
            Self::Ordered(ordered) => 2 + ordered.map.weight(),
            Self::Large(_) => 36,
            _ => 4,
        }
    }

    /// Calls `visit` on each outermost large part.
    pub(super) fn for_each_large(&self, visit: &mut impl FnMut(&Arc<Large>)) {
        match self {
            Self::List(items) => items.iter().for_each(|item| item.for_each_large(visit)),
            Self::Map(entries) => entries.iter().for_each(|(_, v)| v.for_each_large(visit)),
            Self::Ordered(ordered) => ordered.map.for_each_large(visit),
            Self::Large(large) => visit(large),
            _ => {}
        }
    }

    /// Replaces each outermost large part with another form of the same value.
    pub(super) fn replace_large<E>(
        &mut self,
        replace: &mut impl FnMut(&Arc<Large>) -> Result<Arc<Large>, E>,
    ) -> Result<(), E> {
        let mut has_large = false;
        self.for_each_large(&mut |_| has_large = true);
        match self {
            _ if !has_large => Ok(()),
            Self::List(items) => {
                (Arc::make_mut(items).iter_mut()).try_for_each(|item| item.replace_large(replace))
            }
            Self::Map(entries) => {
                (Arc::make_mut(entries).iter_mut()).try_for_each(|(_, v)| v.replace_large(replace))
            }
            Self::Ordered(ordered) => Arc::make_mut(ordered).map.replace_large(replace),
            Self::Large(large) => replace(large).map(|other| *large = other),
            _ => Ok(()),
        }
    }

    /// Replaces each stored part with a reference to it.
    pub(super) fn pack(&mut self) {
        let Ok(()) = self.replace_large::<Infallible>(&mut |large| {
            Ok(match large.form {
                Form::Stored => Large::new(large.id, Form::Reference, Self::Null),
                Form::Inline | Form::Reference => Arc::clone(large),
            })
        });
    }

    /// Wraps a new string, list or map if it is large.
    pub(super) fn sealed(self) -> Self {
        if self.weight() < LARGE_BYTES {
            return self;
        }
        let mut hash = Sha256::new();
        self.hash_into(&mut hash);
        let mut id = [u8::try_from(self.size().depth).unwrap_or(u8::MAX); 33];
        id[1..].copy_from_slice(&hash.finalize());
        Self::Large(Large::new(LargeId(id), Form::Inline, self))
    }

    fn hash_into(&self, hash: &mut Sha256) {
        fn head(hash: &mut Sha256, tag: u8, number: u64) {
            hash.update([tag]);
            hash.update(number.to_le_bytes());
        }
        fn text(hash: &mut Sha256, text: &str) {
            head(hash, b's', text.len() as u64);
            hash.update(text);
        }
        match self {
            Self::Null => head(hash, b'n', 0),
            Self::Unknown => head(hash, b'?', 0),
            Self::Ordered(ordered) => {
                (ordered.places.iter()).for_each(|place| head(hash, b'o', *place as u64));
                ordered.map.hash_into(hash);
            }
            Self::Bool(flag) => head(hash, b'b', (*flag).into()),
            Self::Unsigned(number) => head(hash, b'u', *number),
            Self::Negative(number) => head(hash, b'i', number.unsigned_abs()),
            Self::Float(number) => head(hash, b'f', number.to_bits()),
            Self::Text(string) => text(hash, string),
            Self::List(items) => {
                head(hash, b'l', items.len() as u64);
                items.iter().for_each(|item| item.hash_into(hash));
            }
            Self::Map(entries) => {
                head(hash, b'm', entries.len() as u64);
                for (key, value) in entries.iter() {
                    text(hash, key);
                    value.hash_into(hash);
                }
            }
            Self::Large(large) => {
                head(hash, b'r', 0);
                hash.update(large.id.0);
            }
        }
    }
}

fn json_map(entries: &[(SmolStr, Data)]) -> Map<String, Value> {
    let entries = entries.iter();
    entries.map(|(k, v)| (k.to_string(), v.to_json())).collect()
}

/// A map that the public API exposes as a [`Map`], which is built on first use. A clone does not
/// copy that cache, so the expanded JSON never ends up in a stored row.
pub(crate) struct DataMap {
    pub(super) data: Data,
    json: OnceLock<Box<Map<String, Value>>>,
}

impl DataMap {
    pub(crate) fn new(data: Data) -> Self {
        let json = OnceLock::new();
        Self { data, json }
    }

    pub(crate) fn data(&self) -> &Data {
        &self.data
    }

    pub(crate) fn entries(&self) -> &[(SmolStr, Data)] {
        self.data.entries().unwrap_or_default()
    }

    pub(crate) fn json(&self) -> &Map<String, Value> {
        self.json.get_or_init(|| json_map(self.entries()).into())
    }

    /// Adds entries, replacing any that have the same keys.
    pub(crate) fn extend(&mut self, entries: Vec<(SmolStr, Data)>) {
        if !entries.is_empty() {
            let all = self.entries().iter().cloned().chain(entries);
            *self = Self::new(Data::unsorted_map(all.collect()));
        }
    }
}

impl Default for DataMap {
    fn default() -> Self {
        Self::new(Data::Map(Arc::default()))
    }
}

impl Clone for DataMap {
    fn clone(&self) -> Self {
        Self::new(self.data.clone())
    }
}

impl PartialEq for DataMap {
    fn eq(&self, other: &Self) -> bool {
        self.data == other.data
    }
}
