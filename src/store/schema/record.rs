//! What a table holds.

use std::fmt::{self, Debug};

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use super::{Index, Key, Row};
use crate::store::table::{AnyIndex, IndexTree};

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
    /// secrets or bookkeeping. Code that names the record type can still read and watch it.
    const PRIVATE: bool = false;

    /// The primary key. It is cloned often, so a small one is faster.
    type Key: Key + Serialize + DeserializeOwned;

    /// This record's key.
    fn key(&self) -> Self::Key;

    /// Declares the table's indexes.
    fn indexes(indexes: &mut Indexes<Self>) {
        let _ = indexes;
    }

    /// Returns a copy with the secrets blanked, or `None` if the record has no secrets. A [`Row`],
    /// and so every event, serializes and prints this copy instead of the record. Change sets and
    /// images hold the whole record.
    fn redacted(&self) -> Option<Self> {
        None
    }

    /// Roughly how many bytes the record holds on the heap, for the
    /// [bound](crate::StateBuilder::log_bytes) on its table's log. By default the size is estimated
    /// from what the record serializes. Override this method if serde skips a large field, or to
    /// spare each commit the estimate.
    fn heap_bytes(&self) -> Option<usize> {
        None
    }
}

/// Marks a record that a host may write directly, with [`put`](crate::Transaction::put) and similar
/// methods. Built-in records do not implement this trait, so they change only through their own
/// operations.
pub trait Writable: Record {}

/// The indexes of one table, as [`Record::indexes`] declares them.
pub struct Indexes<R: Record>(pub(in crate::store) Vec<Box<dyn AnyIndex<R::Key, R>>>);

impl<R: Record> Indexes<R> {
    /// Declares one more index.
    pub fn add<V: Key>(&mut self, index: Index<R, V>) -> &mut Self {
        self.0.push(Box::new(IndexTree::new(index)));
        self
    }
}

impl<R: Record> fmt::Debug for Indexes<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.0.iter().map(|index| index.name());
        f.debug_list().entries(names).finish()
    }
}

impl<R: Record> Debug for Row<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Row")
            .field("created", &self.created_revision().get())
            .field("modified", &self.modified_revision().get())
            .field("record", self.redacted().as_ref().unwrap_or(self))
            .finish()
    }
}

/// Serializes as the [redacted](Record::redacted) record alone. [`Row::versioned`] adds its
/// revisions.
impl<R: Record> Serialize for Row<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        R::serialize(self.redacted().as_ref().unwrap_or(self), serializer)
    }
}
