//! Why something that is Dying is still there.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::fleet::relation::Membership;
use crate::fleet::{Entity, Hook, HookKind, Life, UnitId};
use crate::store::View;

/// One thing that a Dying entity is waiting for, from [`View::blockers`].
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
    /// A unit or a relation must be removed first. It has blockers of its own.
    Removal(Entity),
    /// A unit must finish leaving the relation.
    InScope(UnitId),
    /// The unit has a hook that nobody has claimed.
    HookDue(HookKind),
    /// The unit's hook has not been reported.
    HookInFlight(Hook),
    /// The unit's hook has failed, and must be retried or skipped.
    HookFailed(Hook),
    /// The machine is empty, and the rest is in the [provisioner's plan](View::plan_provisioning).
    Provisioner,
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
        }
    }
}

impl View {
    /// What a machine, application, unit or relation is still waiting for on its way out. The list
    /// is empty exactly when it is Alive.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound) if it does not exist.
    pub fn blockers(&self, entity: impl Into<Entity>) -> Result<Vec<Blocker>, Error> {
        let entity = entity.into();
        if self.life_of(&entity)?.is_alive() {
            return Ok(Vec::new());
        }
        Ok(match &entity {
            Entity::Machine(id) if self.units_on(id).next().is_none() => vec![Blocker::Provisioner],
            Entity::Machine(id) => self.units_on(id).map(|unit| removal(unit.id())).collect(),
            Entity::Unit(id) => {
                let subordinates = self.subordinates(id).map(|unit| removal(unit.id()));
                (self.hook_blocker(id)?.into_iter().chain(subordinates)).collect()
            }
            Entity::Relation(id) => Membership::of_relation(self, *id)
                .map(|member| Blocker::InScope(member.unit.clone()))
                .collect(),
            Entity::Application(name) => {
                let units = self.units_of(name).map(|unit| removal(unit.id()));
                let relations = self.relations_of(name).map(|row| removal(row.id()));
                units.chain(relations).collect()
            }
        })
    }

    fn life_of(&self, entity: &Entity) -> Result<Life, Error> {
        Ok(match entity {
            Entity::Machine(id) => self.machine(id)?.life,
            Entity::Unit(id) => self.unit(id)?.life,
            Entity::Relation(id) => self.relation(id)?.life,
            Entity::Application(name) => self.application(name)?.life,
        })
    }

    fn hook_blocker(&self, unit: &UnitId) -> Result<Option<Blocker>, Error> {
        Ok(match self.peek::<Hook>(unit).map(|row| Hook::clone(row)) {
            Some(hook) if hook.failure().is_some() => Some(Blocker::HookFailed(hook)),
            Some(hook) => Some(Blocker::HookInFlight(hook)),
            None => self.next_hook(unit)?.map(Blocker::HookDue),
        })
    }
}

fn removal(entity: impl Into<Entity>) -> Blocker {
    Blocker::Removal(entity.into())
}
