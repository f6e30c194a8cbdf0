//! An application's own row, and adding one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ApplicationName, ApplicationSpec};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{CharmId, Constraints, Endpoint, FleetError, Life, Status, WorkloadStatus};
use crate::store::{Index, Indexes, Record, Row, Timestamp, Transaction, View};

/// A named piece of software, which runs as units and is related to others at its endpoints.
///
/// ```
/// use orchstate::{ApplicationSpec, State};
///
/// let state = State::new();
/// let db = state.transact(|tx| tx.add_application(ApplicationSpec::new("db")))?;
/// let unit = state.transact(|tx| tx.add_unit(&db))?;
/// assert_eq!(unit.to_string(), "db/0");
/// assert_eq!(state.snapshot().application(&db)?.alive_units(), 1);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Application {
    name: ApplicationName,
    pub(in crate::fleet) life: Life,
    /// When the application entered its current stage of life. Format 1 did not store this.
    #[serde(default)]
    pub(in crate::fleet) life_since: Option<Timestamp>,
    pub(super) subordinate: bool,
    pub(in crate::fleet) endpoints: Arc<[Endpoint]>,
    alive_units: u64,
    pub(in crate::fleet) added_at: Timestamp,
    /// The status that the application shows. Format 1 stored it only if a leader had set it.
    pub(in crate::fleet) status: Option<Status<WorkloadStatus>>,
    /// Where `status` comes from. Format 1 did not store this.
    #[serde(default)]
    pub(in crate::fleet) status_from: Option<StatusSource>,
    #[serde(default)]
    pub(in crate::fleet) charm: Option<CharmId>,
    #[serde(default)]
    pub(in crate::fleet) constraints: Constraints,
}

/// An application shows its units' status until a leader sets one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum StatusSource {
    Units,
    Leader,
}

impl Application {
    /// Lists the applications that format 1 stored, until they are converted.
    pub(in crate::fleet) const IN_FORMAT_1: Index<Self, ()> =
        Index::optional("format 1", |application| {
            application.status_from.is_none().then_some(())
        });

    /// The application's name. No other application can use the name until this one is removed.
    #[must_use]
    pub fn name(&self) -> &ApplicationName {
        &self.name
    }

    /// Whether the application is Alive or Dying.
    #[must_use]
    pub fn life(&self) -> Life {
        self.life
    }

    /// Whether the application's units run beside those of other applications.
    #[must_use]
    pub fn is_subordinate(&self) -> bool {
        self.subordinate
    }

    /// The application's endpoints, as they were declared.
    #[must_use]
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// The application's charm, if it has one. A unit may still be on an [earlier
    /// charm](View::unit_charm).
    #[must_use]
    pub fn charm(&self) -> Option<&CharmId> {
        self.charm.as_ref()
    }

    /// The application's own constraints, without the model's.
    #[must_use]
    pub fn constraints(&self) -> &Constraints {
        &self.constraints
    }

    /// How many of the application's units are Alive.
    #[must_use]
    pub fn alive_units(&self) -> u64 {
        self.alive_units
    }
}

impl Record for Application {
    const TABLE: &'static str = "applications";
    type Key = ApplicationName;

    fn key(&self) -> ApplicationName {
        self.name.clone()
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::IN_FORMAT_1);
    }
}

/// # Applications: adding
impl Transaction<'_> {
    /// Adds an application without units, and a relation for each of its peer endpoints.
    ///
    /// # Errors
    ///
    /// A [`FleetError`] for a malformed name, for an endpoint that is malformed, repeated, or both
    /// peer and container-scoped, and [`ApplicationExists`](FleetError::ApplicationExists). A spec
    /// with a charm can also give a [`CharmError`](crate::fleet::CharmError) and the errors of
    /// [`set_options`](Self::set_options).
    pub fn add_application(&mut self, mut spec: ApplicationSpec) -> Result<ApplicationName, Error> {
        (spec.charm.iter()).try_for_each(|charm| charm.check())?;
        let name = spec.complete()?;
        if let Some(existing) = self.peek::<Application>(&name) {
            let (application, life) = (name, existing.life);
            return Err(FleetError::ApplicationExists { application, life }.into());
        }
        self.cascade(|tx| {
            tx.issue(&name.deployment_counter())?;
            let added_at = tx.now();
            let charm = (spec.charm).map(|charm| tx.store_charm(&name, charm));
            tx.write(Application {
                name: name.clone(),
                life: Life::Alive,
                life_since: Some(added_at),
                subordinate: spec.subordinate,
                endpoints: spec.endpoints.into(),
                alive_units: 0,
                added_at,
                status: None,
                status_from: Some(StatusSource::Units),
                charm: charm.transpose()?,
                constraints: spec.constraints,
            })?;
            tx.touch(&name);
            if !spec.options.is_empty() {
                tx.write_options(&name, spec.options.into_iter().map(|(k, v)| (k, Some(v))))?;
            }
            tx.add_peer_relations(&name)?;
            Ok(name)
        })
    }
}

/// # Applications: constraints
impl Transaction<'_> {
    /// Replaces an application's constraints. They apply only to units that are added later.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::NotAlive`], [`FleetError::Subordinate`], and
    /// [`FleetError::OtherArchitecture`] if the constraints name an architecture that differs from
    /// that of the application or of its oldest unit.
    pub fn set_constraints(
        &mut self,
        name: &ApplicationName,
        constraints: Constraints,
    ) -> Result<(), Error> {
        let application = self.application(name)?;
        application.life.require_alive("constrain", name)?;
        if application.is_subordinate() {
            return Err(FleetError::subordinate("constrain", name).into());
        }
        // Units keep their architecture even after the application has dropped the key.
        let oldest = self.units_of(name).find(|unit| unit.life.is_alive());
        let current =
            (application.constraints.get("arch")).or_else(|| oldest?.constraints().get("arch"));
        let architectures = current.zip(constraints.get("arch"));
        if let Some((current, _)) = architectures.filter(|(old, new)| old != new) {
            let (application, current) = (name.clone(), current.into());
            return Err(FleetError::OtherArchitecture {
                application,
                current,
            }
            .into());
        }
        self.modify(name, |application: &mut Application| {
            application.constraints = constraints
        })
    }
}

impl Cascade<'_, '_> {
    /// Adjusts the count of Alive units when a unit is added or stops being Alive.
    pub(in crate::fleet) fn count_alive_units(
        &mut self,
        name: &ApplicationName,
        change: i64,
    ) -> Result<(), Error> {
        let before = self.application(name)?.alive_units;
        let after = before.saturating_add_signed(change);
        self.modify(name, |row: &mut Application| row.alive_units = after)?;
        if before == 0 || after == 0 {
            self.review_deliveries_of(name)?;
        }
        Ok(())
    }
}

/// # Applications
impl View {
    /// The application with this name.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is none.
    pub fn application(&self, name: &ApplicationName) -> Result<Row<Application>, Error> {
        Ok(self.get(name).ok_or_else(|| FleetError::not_found(name))?)
    }

    /// All applications, in the order of their names.
    pub fn applications(&self) -> impl DoubleEndedIterator<Item = &Row<Application>> {
        self.rows()
    }
}
