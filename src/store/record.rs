//! What a table holds: records, their keys, and the handles that reads return.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::{self, Debug};
use std::ops::Deref;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use super::{Indexes, Measure, Revision, measure};

/// A type that is stored as the rows of one table.
///
/// A stored record is shared by every snapshot and event that shows it, so it must have no
/// interior mutability: a change made through a `Mutex` or an atomic would bypass transactions,
/// indexes, watchers and the journal.
///
/// ```
/// use orchstate::{Index, Indexes, Record, State, Writable};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
/// struct Volume {
///     id: u64,
///     zone: String,
/// }
///
/// impl Volume {
///     const BY_ZONE: Index<Self, String> = Index::new("zone", |volume| volume.zone.clone());
/// }
///
/// impl Record for Volume {
///     const TABLE: &'static str = "volumes";
///     type Key = u64;
///
///     fn key(&self) -> u64 {
///         self.id
///     }
///
///     fn indexes(indexes: &mut Indexes<Self>) {
///         indexes.add(Self::BY_ZONE);
///     }
/// }
///
/// impl Writable for Volume {}
///
/// let state = State::builder().table::<Volume>().build()?;
/// state.transact(|tx| tx.insert(Volume { id: 7, zone: "east".into() }))?;
/// assert_eq!(state.snapshot().find(Volume::BY_ZONE, &"east".into())?.count(), 1);
/// # Ok::<(), orchstate::Error>(())
/// ```
pub trait Record:
    Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + Sized + 'static
{
    /// The table's name, unique in a state. Events and encoded data carry it.
    const TABLE: &'static str;

    /// Whether to keep the table out of [`watch_all`](crate::State::watch_all), because it holds
    /// secrets or bookkeeping. Whoever names the record type can still read and watch it.
    const PRIVATE: bool = false;

    /// The primary key. It is cloned often, so a small one is faster.
    type Key: Key + Serialize + DeserializeOwned;

    /// This record's key.
    fn key(&self) -> Self::Key;

    /// Declares the table's indexes.
    fn indexes(indexes: &mut Indexes<Self>) {
        let _ = indexes;
    }

    /// A copy with its secrets blanked, if it has any. A [`Row`], and so every event, serializes
    /// and prints this in the record's place. Change sets and images hold the whole record.
    fn redacted(&self) -> Option<Self> {
        None
    }
}

/// Marks a record that a host may write directly, with [`put`](crate::Transaction::put) and
/// its kin. Built-in records lack it, so they change only through their own operations.
pub trait Writable: Record {}

/// What primary keys and index values have in common. Every such type implements it.
pub trait Key: Ord + Clone + Debug + Send + Sync + 'static {}

impl<T: Ord + Clone + Debug + Send + Sync + 'static> Key for T {}

/// An `Ord` that panics on some values, such as NaN, must do so in the call that brings one. Its
/// first comparison might otherwise come halfway through a commit.
#[inline]
pub(crate) fn try_out_order<K: Key>(key: &K) {
    let _ = key.cmp(key);
}

/// An owned, cheaply cloned handle to one version of a stored record. It derefs to the record.
pub struct Row<R>(Arc<Stored<R>>);

#[derive(PartialEq, Eq)]
struct Stored<R> {
    created: Revision,
    modified: Revision,
    record: R,
}

impl<R> Row<R> {
    pub(super) fn new(created: Revision, modified: Revision, record: R) -> Self {
        Self(Arc::new(Stored {
            created,
            modified,
            record,
        }))
    }

    /// The revision that created the row. One that is removed and made again has a later one.
    #[must_use]
    pub fn created_revision(&self) -> Revision {
        self.0.created
    }

    /// The revision that last changed the row.
    #[must_use]
    pub fn modified_revision(&self) -> Revision {
        self.0.modified
    }

    /// A row with the same revisions, for another form of the same record.
    pub(crate) fn with_record(&self, record: R) -> Self {
        Self::new(self.0.created, self.0.modified, record)
    }

    /// Brings its reference count and the start of its record into the cache.
    pub(crate) fn read_ahead(&self) {
        std::hint::black_box((Arc::strong_count(&self.0), self.0.modified));
    }

    pub(super) fn is(&self, other: &Self) -> bool {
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

impl<R: Record> Debug for Row<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Row")
            .field("created", &self.0.created.get())
            .field("modified", &self.0.modified.get())
            .field("record", self.redacted().as_ref().unwrap_or(self))
            .finish()
    }
}

/// Serializes as the [redacted](Record::redacted) record alone.
impl<R: Record> Serialize for Row<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        R::serialize(self.redacted().as_ref().unwrap_or(self), serializer)
    }
}

/// A [`Row`] of any table.
pub(crate) trait DynRow: Any + Debug + erased_serde::Serialize + Send + Sync {
    fn created(&self) -> Revision;
    fn modified(&self) -> Revision;
    fn measure(&self) -> Measure;
}

impl<R: Record> DynRow for Row<R> {
    fn created(&self) -> Revision {
        self.0.created
    }

    fn modified(&self) -> Revision {
        self.0.modified
    }

    fn measure(&self) -> Measure {
        measure(&self.0.record)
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
