//! What a machine, an application, a unit or a relation is waiting for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::fleet::hook::due_hook;
use crate::fleet::machine::Provision;
use crate::fleet::relation::Membership;
use crate::fleet::{
    Agent, Entity, HOOKS, Hook, HookKind, InstanceId, InstanceStatus, Machine, MachineId,
    RelationId, STARTS, Unit, UnitId,
};
use crate::store::{Timestamp, View};
use crate::work::{Wait, Waiter};

/// One thing that a machine, an application, a unit or a relation is waiting for, from
/// [`View::blockers`].
///
/// ```
/// use orchstate::{Blocker, MachineSpec, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// state.transact(|tx| tx.destroy_machine(&id))?;
/// assert_eq!(state.snapshot().blockers(&id)?, [Blocker::Provisioner]);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Blocker {
    /// A unit or a relation must be removed first. Ask for that entity's blockers to learn why it
    /// has not been.
    Removal(Entity),
    /// A unit must finish leaving the relation.
    InScope(UnitId),
    /// The unit has a hook that nobody has claimed.
    HookDue(HookKind),
    /// The unit's hook has not been reported.
    HookInFlight(Hook),
    /// The unit's hook has failed, and must be retried or skipped.
    HookFailed(Hook),
    /// The machine is empty, and waits for [reconciling](crate::Transaction::reconcile_instances)
    /// to remove it.
    Provisioner,
    /// The machine has no instance, and no provisioner has claimed its start.
    Instance,
    /// The unit's machine, or the container's parent, has no instance. That machine has blockers of
    /// its own.
    Machine(MachineId),
    /// The unit has not been assigned to a machine.
    Assignment,
    /// The unit's hook has failed, and will be retried automatically.
    HookBackingOff {
        /// The hook.
        hook: Hook,
        /// When the hook will be retried.
        until: Timestamp,
    },
    /// A provisioner has claimed the machine's start, and has not answered.
    StartInFlight,
    /// The machine's last start has failed.
    StartFailed {
        /// The reason for the failure.
        reason: String,
        /// When the next start is due. `None` means that the machine is out of attempts, and needs
        /// [`retry_start`](crate::Transaction::retry_start).
        until: Option<Timestamp>,
    },
    /// The cloud no longer lists the machine's instance.
    InstanceMissing(InstanceId),
    /// The agent of the machine, or of the unit's machine, has stopped sending heartbeats.
    Down(MachineId),
    /// The unit's next hook must wait, because the named unit holds their machine's lock.
    MachineBusy(UnitId),
    /// The remote application has new settings, which the unit is not told of until it has joined
    /// one of that application's units.
    Gate {
        /// The relation.
        relation: RelationId,
        /// The remote unit that must be joined, if one exists yet. That unit has blockers of its
        /// own.
        unit: Option<UnitId>,
    },
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Removal(entity) => write!(f, "{entity} has not been removed"),
            Self::InScope(unit) => write!(f, "unit {unit} is still in scope"),
            Self::HookDue(kind) => write!(f, "the hook \"{kind}\" is due"),
            Self::HookInFlight(hook) => write!(f, "the hook \"{}\" is in flight", hook.kind()),
            Self::HookFailed(hook) => {
                let reason = hook.failure().unwrap_or_default();
                write!(f, "the hook \"{}\" has failed: {reason}", hook.kind())
            }
            Self::Provisioner => f.write_str("the provisioner has not removed it"),
            Self::Instance => f.write_str("the provisioner has not recorded an instance for it"),
            Self::StartInFlight => f.write_str("its start is in flight"),
            Self::StartFailed {
                reason,
                until: Some(until),
            } => write!(f, "its start is backing off until {until}: {reason}"),
            Self::StartFailed {
                reason,
                until: None,
            } => write!(f, "its start has failed for good: {reason}"),
            Self::InstanceMissing(instance) => write!(f, "its instance {instance} is missing"),
            Self::Down(id) => write!(f, "the agent of machine {id} is silent"),
            Self::MachineBusy(unit) => write!(f, "unit {unit} is running a hook on its machine"),
            Self::Gate {
                relation,
                unit: Some(unit),
            } => write!(
                f,
                "the gate of relation {relation} is closed until it has joined unit {unit}"
            ),
            Self::Gate {
                relation,
                unit: None,
            } => write!(
                f,
                "the gate of relation {relation} is closed, and there is no unit to join yet"
            ),
            Self::Machine(id) => write!(f, "machine {id} has no instance"),
            Self::Assignment => f.write_str("it has not been assigned to a machine"),
            Self::HookBackingOff { hook, until } => {
                let (kind, reason) = (hook.kind(), hook.failure().unwrap_or_default());
                write!(
                    f,
                    "the hook \"{kind}\" is backing off until {until}: {reason}"
                )
            }
        }
    }
}

impl<T: Into<Entity>> Waiter for T {
    type Blocker = Blocker;

    fn waits(self, view: &View) -> Result<Vec<Wait<Blocker>>, Error> {
        Ok(match self.into() {
            Entity::Machine(id) => of_machine(view, &*view.machine(&id)?),
            Entity::Unit(id) => of_unit(view, &*view.unit(&id)?),
            Entity::Relation(id) => {
                let relation = view.relation(&id)?;
                let members =
                    Membership::of_relation(view, id).take_while(|_| !relation.life.is_alive());
                all_since(
                    relation.life_since,
                    members.map(|member| Blocker::InScope(member.unit.clone())),
                )
            }
            Entity::Application(name) => {
                let application = view.application(&name)?;
                let units = view.units_of(&name).map(|unit| removal(unit.id()));
                let parts = units.chain(view.relations_of(&name).map(|row| removal(row.id())));
                all_since(
                    application.life_since,
                    parts.take_while(|_| !application.life.is_alive()),
                )
            }
        })
    }
}

fn of_machine(view: &View, machine: &Machine) -> Vec<Wait<Blocker>> {
    let since = machine.life_since;
    if machine.life.is_alive() {
        return of_instance(view, machine)
            .into_iter()
            .chain(of_agent(machine))
            .collect();
    }
    match machine.unit_count() {
        0 => all_since(since, [Blocker::Provisioner]),
        _ => all_since(
            since,
            view.units_on(machine.id()).map(|unit| removal(unit.id())),
        ),
    }
}

/// The reason why an Alive machine has no running instance, if it has none.
fn of_instance(view: &View, machine: &Machine) -> Option<Wait<Blocker>> {
    let (id, status) = (machine.id(), machine.instance_status());
    let blocker = match (machine.instance(), machine.provision) {
        (Some(_), _) if status.value() != InstanceStatus::Missing => return None,
        (Some(instance), _) => Blocker::InstanceMissing(instance.clone()),
        (None, Provision::Claimed) => Blocker::StartInFlight,
        (None, Provision::Failed) => {
            let attempts = STARTS.get(view, id);
            let (until, reason) =
                attempts.map_or((None, None), |attempts| (attempts.until, attempts.reason));
            let reason = reason.unwrap_or_else(|| status.message().into());
            Blocker::StartFailed { reason, until }
        }
        (None, _) => {
            let parent = unprovisioned(view, id.parent().as_ref());
            return all_since(machine.life_since, parent.or(Some(Blocker::Instance))).pop();
        }
    };
    all_since(Some(status.since()), [blocker]).pop()
}

fn of_agent(machine: &Machine) -> Option<Wait<Blocker>> {
    let down = machine
        .is_down()
        .then(|| Blocker::Down(machine.id().clone()));
    all_since(Some(machine.status().since()), down).pop()
}

fn of_unit(view: &View, unit: &Unit) -> Vec<Wait<Blocker>> {
    let (id, is_alive) = (unit.id(), unit.life.is_alive());
    let placement = match unit.machine() {
        _ if !is_alive => None,
        None => Some(Blocker::Assignment),
        machine => unprovisioned(view, machine),
    };
    let mut waits = all_since(unit.life_since, placement);
    waits.extend(
        unit.machine()
            .and_then(|id| of_agent(view.peek::<Machine>(id)?)),
    );
    waits.extend(hook_waits(view, id));
    let gates = Membership::of_unit(view, id).filter(|member| member.is_at_gate());
    waits.extend(gates.map(|member| {
        Wait {
            blocker: Blocker::Gate {
                relation: member.relation,
                unit: member.gatekeeper(view).cloned(),
            },
            // The gate has been closed for as long as the unit has belonged in the relation.
            since: (view.relation(&member.relation).ok())
                .and_then(|relation| relation.life_since.max(unit.life_since)),
        }
    }));
    // An Alive unit waits for a Dying subordinate only if it needs a replacement for that
    // subordinate.
    let subordinates = view
        .subordinates(id)
        .filter(|subordinate| !is_alive || view.awaits_removal_of(id, subordinate.id()));
    waits.extend(subordinates.map(|subordinate| Wait {
        blocker: removal(subordinate.id()),
        since: subordinate.life_since.max(unit.life_since),
    }));
    waits
}

/// The blockers for a unit's claimed hook, its running task and its next hook.
fn hook_waits(view: &View, unit: &UnitId) -> Vec<Wait<Blocker>> {
    let task = view.running_task(unit).and_then(|task| task.hook());
    let claimed = view
        .peek::<Hook>(unit)
        .map(|row| &**row)
        .into_iter()
        .chain(task);
    let mut waits = Vec::from_iter(claimed.cloned().map(|hook| {
        let since = hook.since;
        let blocker = match HOOKS.get(view, unit).and_then(|attempts| attempts.until) {
            _ if hook.failure().is_none() => Blocker::HookInFlight(hook),
            Some(until) => Blocker::HookBackingOff { hook, until },
            None => Blocker::HookFailed(hook),
        };
        Wait { blocker, since }
    }));
    if let Some(kind) = due_hook(view, unit) {
        let busy = view
            .locked_by(unit, &kind)
            .cloned()
            .map(Blocker::MachineBusy);
        let since = view.peek::<Agent>(unit).and_then(|agent| agent.due_at);
        waits.extend(all_since(
            since,
            [Blocker::HookDue(kind)].into_iter().chain(busy),
        ));
    }
    waits
}

fn unprovisioned(view: &View, id: Option<&MachineId>) -> Option<Blocker> {
    let machine = view.peek::<Machine>(id?)?;
    (machine.instance().is_none()).then(|| Blocker::Machine(machine.id().clone()))
}

fn all_since(
    since: Option<Timestamp>,
    blockers: impl IntoIterator<Item = Blocker>,
) -> Vec<Wait<Blocker>> {
    (blockers.into_iter().map(|blocker| Wait { blocker, since })).collect()
}

fn removal(entity: impl Into<Entity>) -> Blocker {
    Blocker::Removal(entity.into())
}
