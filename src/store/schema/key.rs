//! The traits of primary keys and index values.

use std::borrow::Cow;
use std::fmt::Debug;

/// What primary keys and index values have in common. Every such type implements it.
pub trait Key: Ord + Clone + Debug + Send + Sync + 'static {}

impl<T: Ord + Clone + Debug + Send + Sync + 'static> Key for T {}

/// Compares a key with itself, so that an `Ord` that panics on some values, such as NaN, panics in
/// the call that supplies the key. Otherwise its first comparison might come halfway through a
/// commit.
#[inline]
pub(crate) fn probe_ord<K: Key>(key: &K) {
    let _ = key.cmp(key);
}

/// A reference that names a key or an index value of type `K`: a `&K`, or a `&str` for a `String`.
pub trait AsKey<K: Clone> {
    /// The key.
    fn as_key(&self) -> Cow<'_, K>;
}

impl<K: Clone> AsKey<K> for &K {
    #[inline]
    fn as_key(&self) -> Cow<'_, K> {
        Cow::Borrowed(self)
    }
}

impl<K: Clone> AsKey<K> for &mut K {
    fn as_key(&self) -> Cow<'_, K> {
        Cow::Borrowed(self)
    }
}

impl AsKey<String> for &str {
    fn as_key(&self) -> Cow<'_, String> {
        Cow::Owned((*self).into())
    }
}

/// A key or an index value that sorts by its first part before any other, as a tuple does.
pub trait Composite {
    /// The type of the first part.
    type First: Key;

    /// The first part.
    fn first(&self) -> &Self::First;
}

macro_rules! tuples {
    ($(($($rest:ident),*))*) => {$(
        impl<A: Key, $($rest),*> Composite for (A, $($rest),*) {
            type First = A;

            fn first(&self) -> &A {
                &self.0
            }
        }
    )*};
}

tuples!((B)(B, C)(B, C, D)(B, C, D, E));
