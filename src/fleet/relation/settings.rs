//! The settings that units and applications publish in a relation.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{MemberScope, Presence, RelationId};
use crate::Error;
use crate::fleet::{ApplicationName, FleetError, UnitId};
use crate::store::{Index, Indexes, Record, Transaction, View};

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
    /// In key order.
    values: Arc<[(SmolStr, SmolStr)]>,
}

impl Settings {
    /// The values must be in key order.
    pub(in crate::fleet) fn new<'a>(
        version: u64,
        values: impl Iterator<Item = (&'a SmolStr, &'a SmolStr)>,
    ) -> Self {
        let values = values
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        Self { version, values }
    }

    /// The value of a key. No value is empty.
    #[must_use]
    pub fn get(&self, key: &str) -> Option<&str> {
        let at = (self.values).binary_search_by(|(own, _)| own.as_str().cmp(key));
        Some(&self.values.get(at.ok()?)?.1)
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

    /// How many writes have changed the settings.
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

/// The owner of a set of settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Owner {
    Application(ApplicationName),
    Unit(UnitId),
}

/// The version of one owner's settings. A unit's row is created when the unit enters, and erased
/// once the unit is removed and departed. An application's row is created by the first write, and
/// erased with the relation.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct StoredSettings {
    pub(in crate::fleet) relation: RelationId,
    pub(in crate::fleet) owner: Owner,
    /// The owning unit's scope, which decides who may read the settings even after the unit is
    /// removed.
    #[serde(rename = "reach")]
    pub(in crate::fleet) scope: Option<MemberScope>,
    pub(super) version: u64,
    /// The values of format 1, which kept them in this row. The conversion moves them to `Setting`
    /// rows.
    #[serde(default)]
    pub(in crate::fleet) values: BTreeMap<SmolStr, SmolStr>,
}

impl StoredSettings {
    pub(super) const BY_UNIT: Index<Self, UnitId> =
        Index::optional("unit", |stored| match &stored.owner {
            Owner::Unit(unit) => Some(unit.clone()),
            Owner::Application(_) => None,
        });

    pub(super) fn empty(relation: RelationId, owner: Owner, scope: Option<MemberScope>) -> Self {
        Self {
            relation,
            owner,
            scope,
            version: 0,
            values: BTreeMap::new(),
        }
    }

    pub(super) fn of_unit(relation: RelationId, unit: &UnitId, scope: &MemberScope) -> Self {
        Self::empty(relation, Owner::Unit(unit.clone()), Some(scope.clone()))
    }

    pub(in crate::fleet) fn version(view: &View, relation: RelationId, owner: Owner) -> u64 {
        (view.peek::<Self>(&(relation, owner))).map_or(0, |stored| stored.version)
    }

    /// Whether the owning unit is still visible, or some unit has yet to depart it.
    pub(in crate::fleet) fn is_read(&self, view: &View, unit: &UnitId) -> bool {
        let presence = |scope| view.peek::<Presence>(&(self.relation, scope, unit.clone()));
        self.scope.clone().and_then(presence).is_some()
    }

    /// The owner's settings, or with `only` just that key of them.
    pub(super) fn settings(&self, view: &View, only: Option<&str>) -> Settings {
        let Some(key) = only else {
            let rows = view.prefixed::<Setting, _>(|(of, _)| of, &self.key());
            let values = (self.values.iter()).chain(rows.map(|row| (&row.key, &row.value)));
            return Settings::new(self.version, values);
        };
        let row = view.peek::<Setting>(&(self.key(), key.into()));
        let entry = (self.values.get_key_value(key)).or(row.map(|row| (&row.key, &row.value)));
        Settings::new(self.version, entry.into_iter())
    }
}

impl Record for StoredSettings {
    const TABLE: &'static str = "relation_settings";
    const PRIVATE: bool = true;
    type Key = (RelationId, Owner);

    fn key(&self) -> Self::Key {
        (self.relation, self.owner.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_UNIT);
    }
}

impl fmt::Debug for StoredSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoredSettings")
            .field(&self.key())
            .finish_non_exhaustive()
    }
}

/// One key of one owner's settings.
#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Setting {
    pub(in crate::fleet) of: (RelationId, Owner),
    pub(in crate::fleet) key: SmolStr,
    pub(in crate::fleet) value: SmolStr,
}

impl Record for Setting {
    const TABLE: &'static str = "orchstate.relation_values";
    const PRIVATE: bool = true;
    type Key = ((RelationId, Owner), SmolStr);

    fn key(&self) -> Self::Key {
        (self.of.clone(), self.key.clone())
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_tuple("Setting").field(&self.of)).finish_non_exhaustive()
    }
}

/// Changes to one owner's settings. An empty value deletes its key. The type has no `Debug`, since
/// the values may be passwords.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::fleet) struct Writes(pub(in crate::fleet) BTreeMap<SmolStr, SmolStr>);

impl Writes {
    pub(in crate::fleet) fn of(
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let mut writes = Self::default();
        writes.add(values);
        writes
    }

    pub(in crate::fleet) fn check(&self) -> Result<(), FleetError> {
        let what = "settings key";
        (!self.0.contains_key(""))
            .then_some(())
            .ok_or(FleetError::Empty { what })
    }

    /// Writes one row for each key, or erases the row if the value is empty. Returns whether any
    /// value changed.
    pub(in crate::fleet) fn apply<R: Record + PartialEq>(
        self,
        tx: &mut Transaction<'_>,
        make_row: impl Fn(SmolStr, SmolStr) -> R,
        value_of: impl Fn(&R) -> &str,
    ) -> Result<bool, Error> {
        let mut is_changed = false;
        for (key, value) in self.0 {
            let row = make_row(key, value);
            if tx.peek::<R>(&row.key()).map_or("", |old| value_of(old)) == value_of(&row) {
                continue;
            }
            is_changed = true;
            match value_of(&row).is_empty() {
                true => tx.erase::<R>(&row.key()).map(drop)?,
                false => tx.write(row)?,
            }
        }
        Ok(is_changed)
    }

    pub(in crate::fleet) fn add(
        &mut self,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) {
        let values = values.into_iter();
        (self.0).extend(values.map(|(key, value)| (SmolStr::new(key), SmolStr::new(value))));
    }
}
