//! The values that an expression works on.

use std::rc::Rc;

use indexmap::IndexMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::cost;
use super::fault::{YaqlResult, fail};
use super::syntax::Node;
use crate::stack::data::{Data, MAX_DEPTH};
use crate::stack::template::regex::Regex;

/// A value is cheap to clone. It borrows from the expression, whose parts a context may hold.
#[derive(Clone, Default)]
pub(super) enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Integer(i128),
    /// A float is always finite.
    Float(f64),
    Text(SmolStr),
    List(List<'a>),
    Dict(Dict<'a>),
    /// A lazy collection, which can be read once.
    Stream(StreamId),
    /// A lazy collection that caches its items, so it can be read repeatedly.
    Memo(MemoId),
    Regex(Rc<Regex>),
    /// The scope that `let`, `with`, `def` or `unpack` returns, for use on the left of `->`.
    Context(Scope<'a>),
}

/// A collection whose items are all in memory.
#[derive(Clone)]
pub(super) enum List<'a> {
    Shared(Data),
    Built(Rc<(Vec<Value<'a>>, Shape, Extent)>),
}

/// What kind of collection a [`List`] is to yaql.
#[derive(Clone, PartialEq)]
pub(super) enum Shape {
    Sequence,
    Set,
    /// The keys or items of a dictionary. They compare as a set does, and add as a list does.
    Keys,
    Values,
    /// The result of `orderBy`, with the length of each run of items that are tied so far.
    Sorted(Vec<usize>),
}

#[derive(Clone)]
pub(super) enum Dict<'a> {
    Shared(Data),
    Built(Rc<(Entries<'a>, Extent)>),
}

pub(super) type Entries<'a> = IndexMap<Value<'a>, Value<'a>>;

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct StreamId(pub(super) usize);

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct MemoId(pub(super) usize);

/// A chain of frames. A name resolves in the innermost frame that binds it.
#[derive(Clone, Default)]
pub(super) struct Scope<'a>(pub(super) Option<Rc<Frame<'a>>>);

pub(super) struct Frame<'a> {
    pub(super) bindings: Bindings<'a>,
    pub(super) outer: Scope<'a>,
    pub(super) extent: Extent,
}

#[derive(Default)]
pub(super) struct Bindings<'a> {
    pub(super) positional: SmallVec<[Value<'a>; 2]>,
    pub(super) named: Vec<(SmolStr, Value<'a>)>,
    /// A function that `def` has defined, with its body.
    pub(super) function: Option<(SmolStr, &'a Node)>,
}

/// How large a value is, with every shared part counted each time that it appears.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    /// The nesting depth of the parts that the expression built. Limiting it bounds every recursion
    /// over a value.
    depth: usize,
    pub(super) bytes: usize,
}

impl Extent {
    /// The extent of a container with these parts. Fails if the container would nest too deep.
    pub(super) fn around(parts: impl IntoIterator<Item = Self>) -> YaqlResult<Self> {
        let whole = parts.into_iter().fold(Self::flat(0), |whole, part| Self {
            depth: whole.depth.max(part.depth + 1),
            bytes: whole.bytes.saturating_add(part.bytes),
        });
        match whole.depth <= MAX_DEPTH {
            true => Ok(whole),
            false => fail("a value nests more than 200 deep"),
        }
    }

    fn flat(bytes: usize) -> Self {
        let bytes = bytes.saturating_add(cost::ITEM);
        Self { depth: 0, bytes }
    }
}

impl<'a> Value<'a> {
    pub(super) fn float(number: f64) -> YaqlResult<Self> {
        match number.is_finite() {
            true => Ok(Self::Float(number)),
            false => fail("the result is not a finite number"),
        }
    }

    pub(super) fn extent(&self) -> Extent {
        match self {
            Self::Text(text) => Extent::flat(text.len()),
            Self::List(List::Shared(data)) | Self::Dict(Dict::Shared(data)) => {
                Extent::flat(data.size().bytes)
            }
            Self::List(List::Built(list)) => list.2,
            Self::Dict(Dict::Built(dict)) => dict.1,
            Self::Context(scope) => scope.extent(),
            _ => Extent::flat(0),
        }
    }

    /// As in Python, a lazy collection is true even if it is empty.
    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Bool(flag) => *flag,
            Self::Integer(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(list) => list.len() > 0 || matches!(list.shape(), Shape::Sorted(_)),
            Self::Dict(dict) => dict.len() > 0,
            _ => true,
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn is_lazy(&self) -> bool {
        matches!(self, Self::Stream(_) | Self::Memo(_))
    }

    pub(super) fn as_sequence(&self) -> Option<&List<'a>> {
        match self {
            Self::List(list) if *list.shape() == Shape::Sequence => Some(list),
            _ => None,
        }
    }

    pub(super) fn as_set(&self) -> Option<&List<'a>> {
        match self {
            Self::List(list) if list.is_set() => Some(list),
            _ => None,
        }
    }
}

impl<'a> List<'a> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Shared(data) => data.items().unwrap_or_default().len(),
            Self::Built(list) => list.0.len(),
        }
    }

    pub(super) fn get(&self, index: usize) -> Option<Value<'a>> {
        match self {
            Self::Shared(data) => data.items()?.get(index).map(Value::from),
            Self::Built(list) => list.0.get(index).cloned(),
        }
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = Value<'a>> {
        (0..self.len()).map(|index| self.get(index).unwrap_or_default())
    }

    pub(super) fn shape(&self) -> &Shape {
        match self {
            Self::Shared(_) => &Shape::Sequence,
            Self::Built(list) => &list.1,
        }
    }

    pub(super) fn is_set(&self) -> bool {
        matches!(self.shape(), Shape::Set | Shape::Keys)
    }
}

impl<'a> Dict<'a> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Shared(data) => data.entries().unwrap_or_default().len(),
            Self::Built(dict) => dict.0.len(),
        }
    }

    /// Looks up a key. The caller must charge for hashing it.
    pub(super) fn get(&self, key: &Value<'a>) -> Option<Value<'a>> {
        match (self, key) {
            (Self::Shared(data), Value::Text(key)) => data.get(key).map(Value::from),
            (Self::Shared(_), _) => None,
            (Self::Built(dict), _) => dict.0.get(key).cloned(),
        }
    }

    /// The entries in the order in which they were written or added.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let (shared, built) = match self {
            Self::Shared(data) => (Some(data), None),
            Self::Built(dict) => (None, Some(&dict.0)),
        };
        let shared = shared.into_iter().flat_map(Data::written_entries);
        let built = built.into_iter().flatten();
        (shared.map(|(key, value)| (Value::Text(key.clone()), value.into())))
            .chain(built.map(|(key, value)| (key.clone(), value.clone())))
    }
}

impl From<&Data> for Value<'_> {
    fn from(data: &Data) -> Self {
        match data.plain() {
            Data::Bool(flag) => Self::Bool(*flag),
            Data::Unsigned(number) => Self::Integer((*number).into()),
            Data::Negative(number) => Self::Integer((*number).into()),
            Data::Float(number) => Self::Float(*number),
            Data::Text(text) => Self::Text(text.clone()),
            Data::List(_) => Self::List(List::Shared(data.clone())),
            Data::Map(_) => Self::Dict(Dict::Shared(data.clone())),
            _ => Self::Null,
        }
    }
}

macro_rules! values_from {
    ($($type:ty => $make:expr,)*) => {$(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

values_from! {
    bool => Self::Bool,
    i128 => Self::Integer,
    usize => |count| Self::Integer(count as i128),
    SmolStr => Self::Text,
    &str => |text: &str| Self::Text(text.into()),
    String => |text: String| Self::Text(text.into()),
}
