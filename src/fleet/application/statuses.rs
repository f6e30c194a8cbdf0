//! The statuses of units and applications. Rows store the derived statuses, so a watcher's client
//! does not have to compute them.

use std::cmp::Reverse;

use super::unit::Reported;
use super::{Application, ApplicationName, StatusSource, Unit, UnitId};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{
    Agent, AgentStatus, FleetError, Hook, Machine, MachineId, Status, WorkloadStatus,
};
use crate::store::{Index, Transaction, View};

impl Unit {
    pub(super) const BY_STATUS: Index<Self, (ApplicationName, Reverse<WorkloadStatus>)> =
        Index::new("status", |unit| {
            let application = unit.id().application().clone();
            (application, Reverse(unit.workload_status().value()))
        });

    /// The status of the unit's agent. An agent's error shows in the [workload's
    /// status](Self::workload_status) instead, and the agent then reads as `Idle`.
    #[must_use]
    pub fn agent_status(&self) -> Status<AgentStatus> {
        match self.agent_status.value() {
            AgentStatus::Error => Status::new(AgentStatus::Idle, "", self.agent_status.since()),
            _ => self.agent_status.clone(),
        }
    }

    /// The status of the unit's workload, or `Error` while its agent is in error or its hook has
    /// failed.
    #[must_use]
    pub fn workload_status(&self) -> Status<WorkloadStatus> {
        // Only a row of format 1 stores `Error` in `agent_status`.
        error_of(&self.agent_status).unwrap_or_else(|| self.workload_status.clone())
    }
}

fn error_of(agent: &Status<AgentStatus>) -> Option<Status<WorkloadStatus>> {
    (agent.value() == AgentStatus::Error)
        .then(|| Status::new(WorkloadStatus::Error, agent.message(), agent.since()))
}

/// # Units: statuses
impl Transaction<'_> {
    /// Sets the status of a unit's agent, whatever the unit's life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::InvalidStatus`] for `Lost`, `Error` without a
    /// message, `Allocating` on an assigned unit, or any other value on an unassigned one.
    pub fn set_agent_status(
        &mut self,
        id: &UnitId,
        status: AgentStatus,
        message: &str,
    ) -> Result<(), Error> {
        let assigned = self.unit(id)?.machine().is_some();
        let refusal = match status {
            AgentStatus::Error => message.is_empty().then_some("it needs a message"),
            AgentStatus::Lost => Some("only a machine that is down shows that"),
            AgentStatus::Allocating => assigned.then_some("the unit is assigned"),
            _ => (!assigned).then_some("the unit is not assigned"),
        };
        if let Some(reason) = refusal {
            return Err(FleetError::invalid_status(id, status.word(), reason).into());
        }
        let now = self.now();
        self.cascade(|tx| {
            tx.update_statuses(id, |reported| reported.agent.set(status, message, now))
        })
    }

    /// Sets the status of a unit's workload, whatever the unit's life.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`], and [`FleetError::InvalidStatus`] for `Error`.
    pub fn set_workload_status(
        &mut self,
        id: &UnitId,
        status: WorkloadStatus,
        message: &str,
    ) -> Result<(), Error> {
        self.unit(id)?;
        status.require_settable(id)?;
        let now = self.now();
        self.cascade(|tx| {
            if status == WorkloadStatus::Waiting && !tx.existing::<Agent>(id)?.has_started() {
                tx.modify(id, |agent: &mut Agent| agent.says_waiting = true)?;
            }
            tx.update_statuses(id, |reported| reported.workload.set(status, message, now))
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
        self.cascade(|tx| {
            tx.modify(leader.application(), |application: &mut Application| {
                let first = || Status::new(status, message, now);
                application
                    .status
                    .get_or_insert_with(first)
                    .set(status, message, now);
                application.status_from = Some(StatusSource::Leader);
            })
        })
    }
}

impl Cascade<'_, '_> {
    /// Applies `change` to a unit's reported statuses, and recomputes the statuses that the unit
    /// shows.
    pub(in crate::fleet) fn update_statuses(
        &mut self,
        id: &UnitId,
        change: impl FnOnce(&mut Reported),
    ) -> Result<(), Error> {
        let failed = |hook: &Hook| {
            let message = format!("hook failed: \"{}\"", hook.kind());
            let since = hook.since.unwrap_or_else(|| self.now());
            Status::new(WorkloadStatus::Error, &message, since)
        };
        let failure = self.failed_hook(id).map(|hook| failed(&hook));
        let machine = self
            .peek::<Unit>(id)
            .and_then(|unit| self.peek::<Machine>(unit.machine()?));
        let lost = (machine.filter(|machine| machine.is_down())).map(|machine| {
            Status::new(
                AgentStatus::Lost,
                "its machine is down",
                machine.status().since(),
            )
        });
        self.touch(id.application());
        self.modify(id, |unit: &mut Unit| {
            let shown = || Reported {
                agent: unit.agent_status.clone(),
                workload: unit.workload_status.clone(),
            };
            let mut reported = unit
                .reported
                .take()
                .map_or_else(shown, |reported| *reported);
            change(&mut reported);
            let error = error_of(&reported.agent).or(failure);
            let idle =
                (error.as_ref()).map(|error| Status::new(AgentStatus::Idle, "", error.since()));
            let agent = lost.or(idle);
            unit.reported = agent.is_some().then(|| Box::new(reported.clone()));
            unit.agent_status = agent.unwrap_or(reported.agent);
            unit.workload_status = error.unwrap_or(reported.workload);
        })
    }

    /// Changes a new unit's initial `Waiting` status to `Unknown`, if the unit has started without
    /// setting a status.
    pub(in crate::fleet) fn show_unknown_if_silent(&mut self, id: &UnitId) -> Result<(), Error> {
        let (says_waiting, now) = (self.existing::<Agent>(id)?.says_waiting, self.now());
        self.update_statuses(id, |Reported { workload, .. }| {
            if workload.value() == WorkloadStatus::Waiting
                && workload.message().is_empty()
                && !says_waiting
            {
                workload.set(WorkloadStatus::Unknown, "", now);
            }
        })
    }

    /// Marks a newly assigned unit as lost if its machine is down.
    pub(in crate::fleet) fn show_if_lost(
        &mut self,
        id: &UnitId,
        machine: Option<&MachineId>,
    ) -> Result<(), Error> {
        match machine
            .and_then(|id| self.peek::<Machine>(id))
            .is_some_and(|machine| machine.is_down())
        {
            true => self.update_statuses(id, |_| {}),
            false => Ok(()),
        }
    }

    /// Sets an application's status to that of its worst unit, unless a leader has set a status.
    pub(in crate::fleet) fn derive_status(&mut self, name: &ApplicationName) -> Result<(), Error> {
        let Some(application) = self.peek::<Application>(name) else {
            return Ok(());
        };
        let status = self.derived_status(application);
        match status.is_some() && status != application.status {
            true => self.modify(name, |application: &mut Application| {
                application.status = status
            }),
            false => Ok(()),
        }
    }
}

/// # Applications: statuses
impl View {
    /// The status that an application's leader has set. Until a leader sets one, this is the status
    /// of the worst unit, or `Unknown` without units. The application's row serializes the same
    /// value as `status`.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`] if there is no such application.
    pub fn application_status(
        &self,
        name: &ApplicationName,
    ) -> Result<Status<WorkloadStatus>, Error> {
        Ok(self.status_of(&*self.application(name)?))
    }

    pub(in crate::fleet) fn status_of(&self, application: &Application) -> Status<WorkloadStatus> {
        (application.status.clone()).unwrap_or_else(|| self.worst_status(application))
    }

    /// The status that an application derives from its units, or `None` if a leader has set one.
    pub(in crate::fleet) fn derived_status(
        &self,
        application: &Application,
    ) -> Option<Status<WorkloadStatus>> {
        (application.status_from == Some(StatusSource::Units))
            .then(|| self.worst_status(application))
    }

    fn worst_status(&self, application: &Application) -> Status<WorkloadStatus> {
        let at = |status| (application.name().clone(), Reverse(status));
        let units = at(WorkloadStatus::Error)..=at(WorkloadStatus::Unknown);
        match self.lookup_range(Unit::BY_STATUS, units).next() {
            Some(worst) => worst.workload_status(),
            None => Status::new(WorkloadStatus::Unknown, "", application.added_at),
        }
    }
}
