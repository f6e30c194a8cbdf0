//! The settings that units and applications publish in a relation, and who may see them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Member, Phase, Reach, Relation, RelationId};
use crate::Error;
use crate::fleet::cascade::{Cascade, held};
use crate::fleet::{ApplicationName, FleetError, UnitId};
use crate::store::{Record, Row, Transaction, View};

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
    values: Values,
}

type Values = Arc<BTreeMap<SmolStr, SmolStr>>;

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
pub(in crate::fleet) struct Bag {
    relation: RelationId,
    owner: Owner,
    /// A unit's scope, which decides who may read it even after the unit has gone.
    reach: Option<Reach>,
    version: u64,
    values: Values,
}

impl Bag {
    fn empty(relation: RelationId, owner: Owner, reach: Option<Reach>) -> Self {
        Self {
            relation,
            owner,
            reach,
            version: 0,
            values: Values::default(),
        }
    }

    pub(super) fn of_member(member: &Member) -> Self {
        let owner = Owner::Unit(member.unit.clone());
        Self::empty(member.relation, owner, Some(member.reach.clone()))
    }

    pub(in crate::fleet) fn version(view: &View, relation: RelationId, owner: Owner) -> u64 {
        (view.peek::<Self>(&(relation, owner))).map_or(0, |bag| bag.version)
    }

    fn settings(&self) -> Settings {
        Settings {
            version: self.version,
            values: Arc::clone(&self.values),
        }
    }
}

impl Record for Bag {
    const TABLE: &'static str = "relation_settings";
    const PRIVATE: bool = true;
    type Key = (RelationId, Owner);

    fn key(&self) -> Self::Key {
        (self.relation, self.owner.clone())
    }
}

impl fmt::Debug for Bag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bag")
            .field(&self.key())
            .finish_non_exhaustive()
    }
}

/// Changes to one bag, in which an empty value deletes its key. It has no `Debug` on purpose.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::fleet) struct Writes(BTreeMap<SmolStr, SmolStr>);

impl Writes {
    fn of(values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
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

impl Transaction<'_> {
    /// Merges values into a unit's own settings, outside any hook. An empty value deletes its
    /// key, and a write that changes nothing causes no hook.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::Empty`] for an empty key, and
    /// [`FleetError::NotInScope`] unless the unit has [entered](View::entered_relations).
    pub fn set_unit_settings(
        &mut self,
        unit: &UnitId,
        relation: &RelationId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<(), Error> {
        self.cascade(|tx| tx.write_unit_settings(unit, *relation, Writes::of(values)))
    }

    /// Merges values into the settings of a leader's application, as
    /// [`set_unit_settings`](Self::set_unit_settings) does for a unit.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::Empty`] for an empty key,
    /// [`FleetError::NotLeader`] unless the unit holds an unexpired lease, and
    /// [`FleetError::NotRelated`] if the relation is not its application's.
    pub fn set_application_settings(
        &mut self,
        leader: &UnitId,
        relation: &RelationId,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<(), Error> {
        self.cascade(|tx| tx.write_application_settings(leader, *relation, Writes::of(values)))
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn write_unit_settings(
        &mut self,
        unit: &UnitId,
        relation: RelationId,
        writes: Writes,
    ) -> Result<(), Error> {
        self.unit(unit)?;
        self.relation(&relation)?;
        let member = self.peek::<Member>(&(unit.clone(), relation));
        let Some(member) = member.filter(|member| member.phase != Phase::Invited) else {
            let unit = unit.clone();
            return Err(FleetError::NotInScope { unit, relation }.into());
        };
        if self.merge(Bag::of_member(member), writes)? {
            self.spread_change(relation, unit)?;
        }
        Ok(())
    }

    pub(in crate::fleet) fn write_application_settings(
        &mut self,
        leader: &UnitId,
        relation: RelationId,
        writes: Writes,
    ) -> Result<(), Error> {
        self.require_leader("write the application's settings", leader)?;
        let application = leader.application();
        self.relation_with(relation, application)?;
        let owner = Owner::Application(application.clone());
        if self.merge(Bag::empty(relation, owner, None), writes)? {
            self.spread_news(relation, application)?;
        }
        Ok(())
    }

    /// Writes to the bag that has the key of `empty`, and tells whether it changed.
    fn merge(&mut self, empty: Bag, Writes(writes): Writes) -> Result<bool, Error> {
        if writes.contains_key("") {
            let what = "settings key";
            return Err(FleetError::Empty { what }.into());
        }
        let stored = self.peek::<Bag>(&empty.key());
        let mut bag = stored.map_or(empty, |bag| Bag::clone(bag));
        let mut changed = false;
        for (key, value) in writes {
            if bag.values.get(&key).map_or("", SmolStr::as_str) != value {
                changed = true;
                let values = Arc::make_mut(&mut bag.values);
                match value.is_empty() {
                    true => values.remove(&key),
                    false => values.insert(key, value),
                };
            }
        }
        if changed {
            bag.version = bag.version.wrapping_add(1);
            self.write(bag)?;
        }
        Ok(changed)
    }

    pub(in crate::fleet) fn erase_settings(&mut self, relation: RelationId) -> Result<(), Error> {
        let bags = held(self.prefixed::<Bag, _>(|(relation, _)| relation, &relation));
        (bags.iter()).try_for_each(|bag| self.erase::<Bag>(&bag.key()).map(drop))
    }
}

impl View {
    /// The settings of `owner`, as `reader` may see them: any unit that belongs in the same scope
    /// may, on either side. They outlast their owner, until the relation is removed.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] for the reader or the relation, [`FleetError::NotRelated`] if the
    /// relation is not the reader's application's, and [`FleetError::SettingsNotFound`] if the
    /// owner never entered the reader's scope, as with a unit in another container.
    pub fn unit_settings(
        &self,
        reader: &UnitId,
        relation: &RelationId,
        owner: &UnitId,
    ) -> Result<Settings, Error> {
        let (unit, relation) = (self.unit(reader)?, *relation);
        let reach = (self.relation_with(relation, reader.application())?).reach_of(&unit);
        match self.peek::<Bag>(&(relation, Owner::Unit(owner.clone()))) {
            Some(bag) if reach.is_some() && bag.reach == reach => Ok(bag.settings()),
            _ => Err(Error::Fleet(FleetError::SettingsNotFound {
                reader: reader.clone(),
                relation,
                owner: owner.clone(),
            })),
        }
    }

    /// The settings of an application, as `reader` may see them. Every unit may read the remote
    /// application's, and its own among peers. Otherwise only the holder of the
    /// [lease](Self::lease) may read its own side's.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] for the reader or the relation, [`FleetError::NotRelated`] if
    /// either application takes no part in it, and [`FleetError::NotLeader`].
    pub fn application_settings(
        &self,
        reader: &UnitId,
        relation: &RelationId,
        owner: &ApplicationName,
    ) -> Result<Settings, Error> {
        self.unit(reader)?;
        self.relation_with(*relation, owner)?;
        let row = self.relation_with(*relation, reader.application())?;
        if row.remote_of(reader.application()) != owner && self.lease_held_by(reader).is_none() {
            let (request, unit) = ("read the application's settings", reader.clone());
            return Err(FleetError::NotLeader { request, unit }.into());
        }
        let bag = self.peek::<Bag>(&(*relation, Owner::Application(owner.clone())));
        Ok(bag.map(|bag| bag.settings()).unwrap_or_default())
    }

    fn relation_with(
        &self,
        relation: RelationId,
        application: &ApplicationName,
    ) -> Result<Row<Relation>, Error> {
        let row = self.relation(&relation)?;
        if row.endpoint_of(application).is_some() {
            return Ok(row);
        }
        Err(Error::Fleet(FleetError::NotRelated {
            application: application.clone(),
            relation,
        }))
    }
}
