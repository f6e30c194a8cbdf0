//! Rows and keys of any table, for code that does not know their types.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::Debug;

use serde::Serialize;

use super::{Key, Measure, Record, Row, measure};
use crate::store::Revision;

/// A [`Row`] of any table.
pub(crate) trait DynRow: Any + Debug + erased_serde::Serialize + Send + Sync {
    fn created(&self) -> Revision;
    fn modified(&self) -> Revision;
    fn measure(&self) -> Measure;
}

impl<R: Record> DynRow for Row<R> {
    fn created(&self) -> Revision {
        self.created_revision()
    }

    fn modified(&self) -> Revision {
        self.modified_revision()
    }

    fn measure(&self) -> Measure {
        measure(&**self)
    }
}

impl dyn DynRow {
    pub(crate) fn typed<R: Record>(&self) -> Option<&Row<R>> {
        (self as &dyn Any).downcast_ref()
    }
}

/// The primary key of any table.
pub(crate) trait DynKey: Any + Debug + erased_serde::Serialize + Send + Sync {
    /// Orders two keys of one table.
    fn compare(&self, other: &dyn DynKey) -> Ordering;
    fn measure(&self) -> Measure;
}

impl<K: Key + Serialize> DynKey for K {
    fn compare(&self, other: &dyn DynKey) -> Ordering {
        other.typed().map_or(Ordering::Equal, |key| self.cmp(key))
    }

    fn measure(&self) -> Measure {
        measure(self)
    }
}

impl dyn DynKey {
    pub(crate) fn typed<K: Key>(&self) -> Option<&K> {
        (self as &dyn Any).downcast_ref()
    }
}

pub(crate) type DynRows<'a> =
    Box<dyn Iterator<Item = (&'a dyn DynKey, &'a dyn DynRow)> + Send + 'a>;

/// A key with its earlier row and its later one.
pub(crate) type DynDifference<'a> = (
    &'a dyn DynKey,
    Option<&'a dyn DynRow>,
    Option<&'a dyn DynRow>,
);
