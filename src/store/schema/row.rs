//! The handles that reads return.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::store::Revision;

/// An owned, cheaply cloned handle to one version of a stored record. It derefs to the record.
pub struct Row<R>(Arc<Versioned<R>>);

impl<R> Row<R> {
    pub(in crate::store) fn new(created: Revision, modified: Revision, record: R) -> Self {
        Self(Arc::new(Versioned {
            created,
            modified,
            record,
        }))
    }

    /// The revision that created the row. Removing and recreating a row gives it a later creation
    /// revision.
    #[must_use]
    pub fn created_revision(&self) -> Revision {
        self.0.created
    }

    /// The revision that last changed the row.
    #[must_use]
    pub fn modified_revision(&self) -> Revision {
        self.0.modified
    }

    /// Returns the row in a form that serializes with its revisions, and deserializes as a
    /// `Versioned<R>`. The record is [redacted](crate::Record::redacted), as it is whenever a row
    /// is serialized.
    #[must_use]
    pub fn versioned(&self) -> Versioned<Self> {
        Versioned {
            created: self.0.created,
            modified: self.0.modified,
            record: self.clone(),
        }
    }

    /// A row with the same revisions, for another form of the same record.
    pub(crate) fn with_record(&self, record: R) -> Self {
        Self::new(self.0.created, self.0.modified, record)
    }

    /// Prefetches the row's reference count and the start of its record into the cache.
    pub(crate) fn read_ahead(&self) {
        std::hint::black_box((Arc::strong_count(&self.0), self.0.modified));
    }

    pub(in crate::store) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<R> Deref for Row<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.0.record
    }
}

impl<R> AsRef<R> for Row<R> {
    fn as_ref(&self) -> &R {
        self
    }
}

impl<R> Clone for Row<R> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Rows are equal when their records and both their revisions are.
impl<R: PartialEq> PartialEq for Row<R> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<R: Eq> Eq for Row<R> {}

/// A record with the revisions of its row, from [`Row::versioned`]. A client that receives these
/// revisions can ask for a [compare-and-swap](crate::Transaction::put_if_unchanged) later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Versioned<R> {
    /// The revision that created the row.
    pub created: Revision,
    /// The revision that last changed it.
    pub modified: Revision,
    /// The record.
    pub record: R,
}
