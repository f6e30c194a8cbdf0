//! The settings that units and applications publish in a relation.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{MemberScope, RelationId};
use crate::fleet::{ApplicationName, UnitId};
use crate::store::{Record, View};

/// What one unit or application has published in a relation: text by key.
///
/// Settings often hold passwords, so `Debug` shows neither keys nor values.
///
/// ```
/// use std::time::Duration;
/// use orchstate::{ApplicationSpec, Endpoint, State};
///
/// let spec = ApplicationSpec::new("db").endpoint(Endpoint::peer("ring", "raft"));
/// let settings = State::new().transact(|tx| {
///     let db = tx.add_application(spec)?;
///     let (unit, ring) = (tx.add_unit(&db)?, "0".parse()?);
///     tx.claim_leadership(&unit, Duration::from_secs(60))?;
///     tx.set_application_settings(&unit, &ring, [("password", "swordfish")])?;
///     tx.application_settings(&unit, &ring, &db)
/// })?;
/// assert_eq!(settings.get("password"), Some("swordfish"));
/// assert_eq!(format!("{settings:?}"), "Settings { version: 1, .. }");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings {
    version: u64,
    values: SettingsMap,
}

type SettingsMap = Arc<BTreeMap<SmolStr, SmolStr>>;

impl Settings {
    /// The value of a key. No value is empty.
    #[must_use]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(SmolStr::as_str)
    }

    /// The keys and their values, in key order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        (self.values.iter()).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Whether there is no key.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// How many writes have changed them.
    #[must_use]
    pub fn version(&self) -> u64 {
        self.version
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Settings").field("version", &self.version)).finish_non_exhaustive()
    }
}

/// Whose settings they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Owner {
    Application(ApplicationName),
    Unit(UnitId),
}

/// Stored settings. A unit's are made when it enters, an application's when they are first
/// written, and both stay until the relation is removed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct StoredSettings {
    relation: RelationId,
    owner: Owner,
    /// A unit's scope, which decides who may read it even after the unit has gone.
    #[serde(rename = "reach")]
    pub(super) scope: Option<MemberScope>,
    pub(super) version: u64,
    pub(super) values: SettingsMap,
}

impl StoredSettings {
    pub(super) fn empty(relation: RelationId, owner: Owner, scope: Option<MemberScope>) -> Self {
        Self {
            relation,
            owner,
            scope,
            version: 0,
            values: SettingsMap::default(),
        }
    }

    pub(super) fn of_unit(relation: RelationId, unit: &UnitId, scope: &MemberScope) -> Self {
        Self::empty(relation, Owner::Unit(unit.clone()), Some(scope.clone()))
    }

    pub(in crate::fleet) fn version(view: &View, relation: RelationId, owner: Owner) -> u64 {
        (view.peek::<Self>(&(relation, owner))).map_or(0, |stored| stored.version)
    }

    pub(super) fn settings(&self) -> Settings {
        Settings {
            version: self.version,
            values: Arc::clone(&self.values),
        }
    }
}

impl Record for StoredSettings {
    const TABLE: &'static str = "relation_settings";
    const PRIVATE: bool = true;
    type Key = (RelationId, Owner);

    fn key(&self) -> Self::Key {
        (self.relation, self.owner.clone())
    }
}

impl fmt::Debug for StoredSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoredSettings")
            .field(&self.key())
            .finish_non_exhaustive()
    }
}

/// Changes to one owner's settings, in which an empty value deletes its key. It has no `Debug` on purpose.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::fleet) struct Writes(pub(super) BTreeMap<SmolStr, SmolStr>);

impl Writes {
    pub(super) fn of(values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut writes = Self::default();
        writes.add(values);
        writes
    }

    pub(in crate::fleet) fn add(
        &mut self,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) {
        let values = values.into_iter();
        (self.0).extend(values.map(|(key, value)| (SmolStr::new(key), SmolStr::new(value))));
    }
}
