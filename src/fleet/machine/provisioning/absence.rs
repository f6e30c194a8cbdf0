//! The record of an instance that the cloud has stopped listing.

use serde::{Deserialize, Serialize};
use smol_str::ToSmolStr;

use crate::fleet::InstanceStatus;
use crate::fleet::machine::{Machine, MachineId};
use crate::store::{Moment, Record, View};
use crate::work::Due;

/// Marks an Alive machine whose instance was not in the last listing. An absence has a deadline,
/// one listing lag after it began.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Absence {
    pub(in crate::fleet) machine: MachineId,
}

impl Record for Absence {
    const TABLE: &'static str = "orchstate.absent_instances";
    const PRIVATE: bool = true;
    type Key = MachineId;

    fn key(&self) -> MachineId {
        self.machine.clone()
    }
}

impl Absence {
    /// The kind of an absence's deadline. Nothing happens when the deadline passes, since only
    /// another listing can confirm the absence.
    pub(in crate::fleet::machine) const LAG: &str = "listing lag";

    /// Whether an earlier listing lacked a machine's instance. A machine that is not Alive has no
    /// absence row, so this also checks the status.
    pub(in crate::fleet::machine) fn is_noted(view: &View, machine: &Machine) -> bool {
        machine.instance_status.value() == InstanceStatus::Missing
            || view.peek::<Self>(&machine.id).is_some()
    }

    pub(in crate::fleet::machine) fn is_overdue(view: &View, id: &MachineId, now: Moment) -> bool {
        let lag = || Due::of(view, Self::LAG, &id.to_smolstr());
        view.peek::<Self>(id).is_some() && lag().is_none_or(|lag| lag.is_over(now))
    }
}
