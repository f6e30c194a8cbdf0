//! Comparing and hashing values as Python does: 1, 1.0 and true are equal.
//!
//! Both operations read a whole value, so callers must first charge for that with `Machine::scan`.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::rc::Rc;
use std::sync::LazyLock;

use super::fault::YaqlResult;
use super::machine::Machine;
use super::value::{List, Value};

impl Value<'_> {
    /// The integer that the value equals, if there is one.
    fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Bool(flag) => Some(flag.into()),
            Self::Integer(number) => Some(number),
            Self::Float(number) => {
                (number.fract() == 0.0 && number.abs() < i128::MAX as f64).then_some(number as i128)
            }
            _ => None,
        }
    }

    /// The order of two numbers or two texts. Null comes before anything else.
    pub(super) fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => Some(other.is_null().cmp(&self.is_null())),
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(right)),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(right),
            (Self::Integer(left), Self::Float(right)) => match other.as_integer() {
                Some(right) => Some(left.cmp(&right)),
                // A float with a fraction is small enough that rounding the integer cannot change
                // the order.
                None if right.fract() != 0.0 => (*left as f64).partial_cmp(right),
                // Any other float is beyond every integer, so its sign decides.
                None => 0.0.partial_cmp(right),
            },
            (Self::Float(_), Self::Integer(_)) => other.order(self).map(Ordering::reverse),
            _ => None,
        }
    }
}

impl<'a> Value<'a> {
    /// Whether every two of the values have an [order](Self::order).
    pub(super) fn can_be_sorted<'v>(values: impl IntoIterator<Item = &'v Self>) -> bool
    where
        'a: 'v,
    {
        let mut values = values.into_iter().filter(|value| !value.is_null());
        let kind = |value: &Self| match value {
            Self::Text(_) => Some(0),
            Self::Integer(_) | Self::Float(_) => Some(1),
            _ => None,
        };
        let first = values.next().and_then(kind);
        values.all(|value| first.is_some() && kind(value) == first)
    }
}

impl<'a> Machine<'a> {
    /// Sorts by keys that [can be sorted](Value::can_be_sorted). Items that are tied keep their
    /// order.
    pub(super) fn sort_by<T>(
        &mut self,
        items: &mut [T],
        key: fn(&T) -> &Value<'a>,
        is_descending: bool,
    ) -> YaqlResult<()> {
        let rounds = items.len().max(1).ilog2() as usize;
        let bytes = items.iter().map(|item| key(item).extent().bytes / 4);
        self.spend(bytes.fold(0, usize::saturating_add).saturating_mul(rounds))?;
        items.sort_by(|a, b| {
            let order = key(a).order(key(b)).unwrap_or(Ordering::Equal);
            if is_descending {
                order.reverse()
            } else {
                order
            }
        });
        Ok(())
    }
}

impl List<'_> {
    #[expect(
        clippy::mutable_key_type,
        reason = "a value that can change hashes by its address"
    )]
    pub(super) fn is_subset(&self, other: &Self) -> bool {
        let others = HashSet::<_>::from_iter(other.iter());
        self.iter().all(|item| others.contains(&item))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Text(left), Self::Text(right)) => left == right,
            (Self::Float(left), Self::Float(right)) => left == right,
            (Self::List(left), Self::List(right)) if left.len() == right.len() => {
                match (left.is_set(), right.is_set()) {
                    (true, true) => left.is_subset(right),
                    _ => left.shape() == right.shape() && left.iter().eq(right.iter()),
                }
            }
            (Self::Dict(left), Self::Dict(right)) if left.len() == right.len() => left
                .iter()
                .all(|(key, value)| right.get(&key) == Some(value)),
            (Self::Stream(left), Self::Stream(right)) => left == right,
            (Self::Memo(left), Self::Memo(right)) => left == right,
            (Self::Regex(left), Self::Regex(right)) => Rc::ptr_eq(left, right),
            (Self::Context(left), Self::Context(right)) => left.address() == right.address(),
            _ => self
                .as_integer()
                .is_some_and(|own| other.as_integer() == Some(own)),
        }
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match (self, self.as_integer()) {
            (_, Some(number)) => (0_u8, number).hash(hasher),
            (Self::Float(number), _) => (1_u8, number.to_bits()).hash(hasher),
            (Self::Text(text), _) => (2_u8, text).hash(hasher),
            (Self::List(set), _) if set.is_set() => (3_u8, unordered(set.iter())).hash(hasher),
            (Self::List(list), _) => {
                (4_u8, list.len()).hash(hasher);
                list.iter().for_each(|item| item.hash(hasher));
            }
            (Self::Dict(dict), _) => (5_u8, unordered(dict.iter())).hash(hasher),
            (Self::Stream(id), _) => (6_u8, id).hash(hasher),
            (Self::Memo(id), _) => (7_u8, id).hash(hasher),
            (Self::Regex(regex), _) => (8_u8, Rc::as_ptr(regex)).hash(hasher),
            (Self::Context(scope), _) => (9_u8, scope.address()).hash(hasher),
            _ => 10_u8.hash(hasher),
        }
    }
}

/// Hashes the parts regardless of their order. The hash keys are random, so a template cannot force
/// collisions. No result depends on the keys.
fn unordered(parts: impl Iterator<Item = impl Hash>) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    (parts.map(|part| KEYS.hash_one(part))).fold(0, u64::wrapping_add)
}
