//! A machine's agent: how it proves who it is, and whether it is still there.

use std::time::Duration;

use smol_str::ToSmolStr;

use super::{Machine, MachineId, Nonce};
use crate::Error;
use crate::fleet::cascade::cloned_rows;
use crate::fleet::{FleetError, Life, MachineStatus, Status};
use crate::store::{Row, Transaction, View};

impl Machine {
    /// The kind of the deadline for an agent's next heartbeat. The deadline's subject is the
    /// machine's id.
    pub(crate) const SILENCE: &str = "agent";

    pub(in crate::fleet) fn is_down(&self) -> bool {
        self.reported.is_some()
    }
}

/// # Machines: agents
impl View {
    /// Checks the secret that a machine's agent presents. The secret is the nonce that its instance
    /// was started with or, once the agent has [set one](Transaction::set_credential), its
    /// credential.
    ///
    /// # Errors
    ///
    /// | Error | The agent should |
    /// |---|---|
    /// | [`FleetError::NotProvisioned`] | try again, since it may have booted before it was recorded |
    /// | [`FleetError::WrongInstance`] | stop, since it is not this machine's instance |
    /// | [`FleetError::MachineDead`], [`FleetError::NotFound`] | stop, since the machine is over |
    pub fn authenticate_machine(&self, id: &MachineId, secret: &Nonce) -> Result<(), Error> {
        let machine = self.machine_with_agent(id)?;
        match machine.credential_digest.or(machine.nonce_digest) == Some(secret.digest()) {
            true => Ok(()),
            false => Err(FleetError::WrongInstance {
                machine: id.clone(),
            }
            .into()),
        }
    }

    fn machine_with_agent(&self, id: &MachineId) -> Result<Row<Machine>, Error> {
        let (row, machine) = (self.machine(id)?, id.clone());
        Err(Error::Fleet(match (row.life, &row.instance) {
            (Life::Dead, _) => FleetError::MachineDead { machine },
            (_, Some(_)) => return Ok(row),
            (Life::Alive, None) => FleetError::NotProvisioned { machine },
            (Life::Dying, None) => FleetError::WrongInstance { machine },
        }))
    }
}

/// # Machines: agents
impl Transaction<'_> {
    /// Replaces the secret that an agent has `shown` with a `credential` that the agent generated.
    /// An agent should do this first, because its nonce is in boot data that others can read. The
    /// old secret then stops working.
    ///
    /// The agent should store the credential before it calls this. Repeating the call succeeds, so
    /// a lost answer does no harm.
    ///
    /// # Errors
    ///
    /// The errors of [`authenticate_machine`](View::authenticate_machine), and
    /// [`FleetError::ReusedNonce`] if the credential is the nonce.
    pub fn set_credential(
        &mut self,
        id: &MachineId,
        shown: &Nonce,
        credential: &Nonce,
    ) -> Result<(), Error> {
        let (machine, digest) = (self.machine_with_agent(id)?, Some(credential.digest()));
        if machine.credential_digest != digest {
            self.authenticate_machine(id, shown)?;
        }
        if machine.nonce_digest == digest {
            return Err(FleetError::ReusedNonce {
                machine: id.clone(),
            }
            .into());
        }
        self.modify(id, |machine: &mut Machine| {
            machine.credential_digest = digest
        })
    }

    /// Records a heartbeat from a machine's agent. The next one must come `within` this much of the
    /// [state's own time](crate::work#how-the-state-counts-time). Otherwise the machine shows as
    /// [down](MachineStatus::Down) and its units as [lost](crate::AgentStatus::Lost), until a
    /// heartbeat arrives. A heartbeat changes no public row unless the machine was down.
    ///
    /// # Errors
    ///
    /// As for [`authenticate_machine`](View::authenticate_machine), which the host should have
    /// called.
    pub fn heartbeat(&mut self, id: &MachineId, within: Duration) -> Result<(), Error> {
        let machine = self.machine_with_agent(id)?;
        self.atomically(|tx| {
            tx.await_agent(id, Some(within))?;
            let now = tx.now();
            let back = |said: &Status<_>| Status::new(said.value(), said.message(), now);
            (machine.reported.as_deref().map(back))
                .map_or(Ok(()), |status| tx.set_agent_presence(id, status, None))
        })
    }

    pub(super) fn await_agent(
        &mut self,
        id: &MachineId,
        within: Option<Duration>,
    ) -> Result<(), Error> {
        let end = within.map(|length| self.own_time_after(length));
        self.set_due(Machine::SILENCE, &id.to_smolstr(), end)
    }

    /// Marks a machine as down when its agent's deadline passes.
    pub(crate) fn mark_machine_down(&mut self, subject: &str) -> Result<(), Error> {
        let machine = subject
            .parse()
            .ok()
            .and_then(|id: MachineId| self.get::<Machine>(&id));
        let Some(machine) = machine.filter(|machine| !machine.is_down()) else {
            return Ok(());
        };
        let down = Status::new(MachineStatus::Down, "its agent is silent", self.now());
        self.set_agent_presence(&machine.id, down, Some(machine.status.clone()))
    }

    /// Sets the status that a machine shows, and updates its units' statuses. While the machine is
    /// down, `reported` keeps the agent's own status.
    fn set_agent_presence(
        &mut self,
        id: &MachineId,
        shown: Status<MachineStatus>,
        reported: Option<Status<MachineStatus>>,
    ) -> Result<(), Error> {
        self.cascade(|tx| {
            tx.modify(id, |machine: &mut Machine| {
                (machine.status, machine.reported) = (shown, reported.map(Box::new))
            })?;
            (cloned_rows(tx.units_on(id)).iter())
                .try_for_each(|unit| tx.update_statuses(unit.id(), |_| {}))
        })
    }
}
