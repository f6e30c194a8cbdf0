//! An application's own row: adding one, and its status.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ApplicationName, ApplicationSpec, Endpoint, Role, UnitId};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{FleetError, Life, Status, WorkloadStatus};
use crate::store::{Record, Row, Timestamp, Transaction, View};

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
    /// When it came to that stage of its life. Format 1 did not store it.
    #[serde(default)]
    pub(in crate::fleet) life_since: Option<Timestamp>,
    pub(super) subordinate: bool,
    endpoints: Arc<[Endpoint]>,
    alive_units: u64,
    added_at: Timestamp,
    /// Unset until a leader sets it.
    status: Option<Status<WorkloadStatus>>,
}

impl Application {
    /// Its name, which is taken until it is removed.
    #[must_use]
    pub fn name(&self) -> &ApplicationName {
        &self.name
    }

    /// Whether it is Alive or Dying.
    #[must_use]
    pub fn life(&self) -> Life {
        self.life
    }

    /// Whether its units run beside those of other applications.
    #[must_use]
    pub fn is_subordinate(&self) -> bool {
        self.subordinate
    }

    /// Its endpoints, as they were declared.
    #[must_use]
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// How many of its units are Alive.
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
}

impl Transaction<'_> {
    /// Adds an application without units, and a relation for each of its peer endpoints.
    ///
    /// # Errors
    ///
    /// A [`FleetError`] for a malformed name, for an endpoint that is malformed, repeated, or both
    /// peer and container-scoped, and [`ApplicationExists`](FleetError::ApplicationExists).
    pub fn add_application(&mut self, spec: ApplicationSpec) -> Result<ApplicationName, Error> {
        let name = spec.check()?;
        if let Some(existing) = self.peek::<Application>(&name) {
            let (application, life) = (name, existing.life);
            return Err(FleetError::ApplicationExists { application, life }.into());
        }
        self.cascade(|tx| {
            tx.issue(&name.deployment_counter())?;
            let added_at = tx.now();
            tx.write(Application {
                name: name.clone(),
                life: Life::Alive,
                life_since: Some(added_at),
                subordinate: spec.subordinate,
                endpoints: spec.endpoints.as_slice().into(),
                alive_units: 0,
                added_at,
                status: None,
            })?;
            for peer in spec.endpoints.iter().filter(|e| e.role() == Role::Peer) {
                tx.add_peer_relation(&name, peer)?;
            }
            Ok(name)
        })
    }

    /// Sets the status of a leader's application.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], [`FleetError::NotLeader`] unless the unit holds an unexpired
    /// lease, and [`FleetError::InvalidStatus`] for `Error`.
    pub fn set_application_status(
        &mut self,
        leader: &UnitId,
        status: WorkloadStatus,
        message: &str,
    ) -> Result<(), Error> {
        self.require_leader("set the application's status", leader)?;
        status.require_settable(leader.application())?;
        let now = self.now();
        self.modify(leader.application(), |application: &mut Application| {
            let first = || Status::new(status, message, now);
            (application.status.get_or_insert_with(first)).set(status, message, now);
        })
    }
}

impl Cascade<'_, '_> {
    /// Counts a unit that was added, or has stopped being Alive.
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

    /// The status that an application's leader has set. Until one has, it is that of its worst
    /// unit, or `Unknown` without units.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such application.
    pub fn application_status(
        &self,
        name: &ApplicationName,
    ) -> Result<Status<WorkloadStatus>, Error> {
        let application = self.application(name)?;
        let units = self.units_of(name).map(|unit| unit.workload_status());
        let worst = || units.min_by_key(|status| Reverse(status.value()));
        let unknown = || Status::new(WorkloadStatus::Unknown, "", application.added_at);
        Ok((application.status.clone().or_else(worst)).unwrap_or_else(unknown))
    }
}
