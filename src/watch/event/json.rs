//! Events as a client reads them back from JSON.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::change::ChangeKind;
use crate::store::{PAIRS, Position, Record, Revision, transcode};

/// A serialized [`Event`](crate::Event) or [`Page`](crate::watch::Page), read back by a client that
/// has no state of its own.
///
/// ```
/// # #[cfg(feature = "fleet")] {
/// use orchstate::watch::JsonEvent;
/// use orchstate::{Machine, MachineSpec, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let line = serde_json::to_string(&state.watch_all().recv()?)?;
///
/// let event: JsonEvent = serde_json::from_str(&line)?;
/// assert!(event.is_snapshot() && event.position() == state.snapshot().position());
/// let change = event.rows::<Machine>().next().unwrap()?;
/// assert_eq!((change.key, change.new.unwrap().base()), (id, "ubuntu@24.04"));
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct JsonEvent {
    kind: EventKind,
    position: Position,
    /// Present only in a page.
    more: Option<bool>,
    rows: Vec<JsonChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum EventKind {
    Snapshot,
    Changes,
}

/// One change of a [`JsonEvent`], as plain JSON or with the types of its table. Its rows are
/// [redacted](Record::redacted).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JsonChange<K = Value, R = Value> {
    /// The revision that made the change.
    pub revision: Revision,
    /// What sort of change it is.
    pub kind: ChangeKind,
    /// The table's name.
    pub table: String,
    /// The row's key.
    pub key: K,
    /// The revision that created the row.
    #[serde(default)]
    pub created: Revision,
    /// The revision that last changed the new row, or the old row if there is no new one. Use this
    /// for a [compare-and-swap](crate::Transaction::put_if_unchanged), since the `revision` of a
    /// net change may be later.
    #[serde(default)]
    pub modified: Revision,
    /// The record before.
    pub old: Option<R>,
    /// The record after.
    pub new: Option<R>,
    /// Whether its maps were written as `$pairs`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pairs: bool,
}

impl JsonEvent {
    /// Whether this replaces all earlier events.
    #[must_use]
    pub fn is_snapshot(&self) -> bool {
        self.kind == EventKind::Snapshot
    }

    /// Whether this is a page of a snapshot, and more pages follow.
    #[must_use]
    pub fn has_more(&self) -> bool {
        self.more == Some(true)
    }

    pub(super) fn is_page(&self) -> bool {
        self.more.is_some()
    }

    /// Where to [resume](crate::Watcher::resume) in order to hear what follows.
    #[must_use]
    pub fn position(&self) -> Position {
        self.position
    }

    /// The changes to every table.
    pub fn iter(&self) -> impl Iterator<Item = &JsonChange> {
        self.rows.iter()
    }

    /// The changes to the table of `R`. A change that does not deserialize as `R` yields an error.
    pub fn rows<R: Record>(
        &self,
    ) -> impl Iterator<Item = Result<JsonChange<R::Key, R>, serde_json::Error>> {
        let own = self.iter().filter(|change| change.table == R::TABLE);
        own.map(|change| {
            // A record may itself be null, so only the kind tells which sides there are.
            let side = |json: &Option<Value>, absent_in| {
                (change.kind != absent_in)
                    .then(|| change.read(json.as_ref().unwrap_or(&Value::Null)))
                    .transpose()
            };
            Ok(JsonChange {
                revision: change.revision,
                kind: change.kind,
                table: change.table.clone(),
                key: change.read(&change.key)?,
                created: change.created,
                modified: change.modified,
                old: side(&change.old, ChangeKind::Added)?,
                new: side(&change.new, ChangeKind::Removed)?,
                pairs: false,
            })
        })
    }
}

impl JsonChange {
    fn read<T: DeserializeOwned>(&self, json: &Value) -> Result<T, serde_json::Error> {
        match self.pairs {
            true => transcode(&WithMaps(json)).map_err(de::Error::custom),
            false => T::deserialize(json),
        }
    }
}

/// Serializes `$pairs` as the maps that they stand for.
struct WithMaps<'a>(&'a Value);

impl Serialize for WithMaps<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.0.get(PAIRS).and_then(Value::as_array)) {
            (Value::Object(map), Some(pairs)) if map.len() == 1 => {
                serializer.collect_map(pairs.iter().map(|pair| (Self(&pair[0]), Self(&pair[1]))))
            }
            (Value::Object(map), _) => {
                serializer.collect_map(map.iter().map(|(k, v)| (k, Self(v))))
            }
            (Value::Array(items), _) => serializer.collect_seq(items.iter().map(Self)),
            (scalar, _) => scalar.serialize(serializer),
        }
    }
}
