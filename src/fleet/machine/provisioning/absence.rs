//! The record of an instance that the cloud has stopped listing.

use serde::{Deserialize, Serialize};
use smol_str::ToSmolStr;

use crate::fleet::InstanceStatus;
use crate::fleet::machine::{Machine, MachineId};
use crate::store::{Moment, Record, View};
use crate::work::Due;

/// An Alive machine whose instance the last listing lacked. It has a deadline for as long as listings can lag.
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
    /// The kind of that deadline. Nothing happens when it comes, since only another listing can tell more.
    pub(in crate::fleet::machine) const LAG: &str = "listing lag";

    /// Whether an earlier listing lacked a machine's instance. Only the status tells that once it is not Alive.
    pub(in crate::fleet::machine) fn is_noted(view: &View, machine: &Machine) -> bool {
        machine.instance_status.value() == InstanceStatus::Missing
            || view.peek::<Self>(&machine.id).is_some()
    }

    pub(in crate::fleet::machine) fn is_overdue(view: &View, id: &MachineId, now: Moment) -> bool {
        let lag = || Due::of(view, Self::LAG, &id.to_smolstr());
        view.peek::<Self>(id).is_some() && lag().is_none_or(|lag| lag.is_over(now))
    }
}
