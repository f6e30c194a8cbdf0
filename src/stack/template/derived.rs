//! A wrapper for fields that are no part of a value's identity, such as caches.

use std::fmt;
use std::ops::Deref;

/// A field that equality and `Debug` ignore, and that is never stored.
#[derive(Clone, Default)]
pub(crate) struct Derived<T>(T);

impl<T> From<T> for Derived<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for Derived<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> PartialEq for Derived<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> fmt::Debug for Derived<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
