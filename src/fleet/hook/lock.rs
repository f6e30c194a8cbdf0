//! A machine's lock, which lets one hook at a time run there.
//!
//! The lock has no row of its own. Each unit that holds or wants the lock records that in its
//! agent's row, and one index lists those rows by machine. A change to the row also wakes the
//! unit's agent.

use super::agent::LockStanding;
use super::{Agent, Hook, HookKind};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{MachineId, Task, Unit, UnitId};
use crate::store::{Index, Row, View};

/// The number of waiting units to which a free lock is offered, besides those that have asked for
/// it. The limit keeps the cost of a hook independent of how many units share the machine.
const OFFERS: usize = 4;

impl Agent {
    pub(super) const BY_LOCK: Index<Self, (MachineId, LockStanding, Option<u64>)> =
        Index::optional("lock", |agent| {
            let (machine, standing) = agent.lock.clone()?;
            Some((machine, standing, agent.due_since))
        });

    /// The agents that formats 1 and 2 stored, until they are converted.
    pub(in crate::fleet) const WITHOUT_LOCK: Index<Self, ()> =
        Index::optional("without lock", |agent| (!agent.knows_lock).then_some(()));

    pub(super) fn standing(&self) -> Option<LockStanding> {
        self.lock.as_ref().map(|(_, standing)| *standing)
    }

    pub(in crate::fleet) fn holds_lock(&self) -> bool {
        self.standing() == Some(LockStanding::Holding)
    }
}

impl View {
    /// The agents on a machine whose standings lie in a range. They come by standing, and then the
    /// longest waiting first.
    fn at_lock<'v>(
        &'v self,
        machine: &MachineId,
        (first, last): (LockStanding, LockStanding),
    ) -> impl Iterator<Item = &'v Row<Agent>> + use<'v> {
        let range = (machine.clone(), first, None)..=(machine.clone(), last, Some(u64::MAX));
        self.lookup_range(Agent::BY_LOCK, range)
    }

    /// The machine whose lock a unit needs for a hook.
    pub(super) fn lock_for(&self, unit: &UnitId, kind: &HookKind) -> Option<&MachineId> {
        if let HookKind::Task { task, .. } = kind
            && self.peek::<Task>(task)?.is_parallel()
        {
            return None;
        }
        self.peek::<Unit>(unit)?.machine()
    }

    fn holder_besides(&self, unit: &UnitId, machine: &MachineId) -> Option<&UnitId> {
        let holders = self.at_lock(machine, (LockStanding::Holding, LockStanding::Holding));
        holders
            .map(|agent| &agent.unit)
            .find(|holder| *holder != unit)
    }

    /// The other unit whose hook must end before `unit` can claim a hook of this kind.
    pub(in crate::fleet) fn locked_by(&self, unit: &UnitId, kind: &HookKind) -> Option<&UnitId> {
        let agent = self.peek::<Agent>(unit)?;
        if agent.standing() == Some(LockStanding::Offered) {
            return None;
        }
        let machine = self.lock_for(unit, kind)?;
        if !agent.knows_lock {
            let mut others = self
                .units_on(machine)
                .map(|other| other.id())
                .filter(|other| *other != unit);
            return others.find(|other| self.hook_in_flight(other).is_some());
        }
        self.holder_besides(unit, machine)
    }

    /// The standing that a unit should have at its machine's lock, given the hook that it has due.
    pub(super) fn lock_standing_for(
        &self,
        agent: &Agent,
        due: Option<&HookKind>,
    ) -> Option<(MachineId, LockStanding)> {
        let Some(due) = due else {
            let is_running = || {
                let hook = self.peek::<Hook>(&agent.unit);
                agent.task.is_some() || hook.is_some_and(|hook| hook.failure.is_none())
            };
            return (agent.lock.clone()).filter(|_| agent.holds_lock() && is_running());
        };
        let machine = self.lock_for(&agent.unit, due)?;
        let standing = match agent.standing() {
            None if self.holder_besides(&agent.unit, machine).is_some() => LockStanding::Waiting,
            None | Some(LockStanding::Holding) => LockStanding::Offered,
            Some(standing) => standing,
        };
        Some((machine.clone(), standing))
    }

    /// Checks a lock's invariant: it is held or on offer whenever a unit waits for it, and never
    /// both.
    pub(in crate::fleet) fn is_lock_sound(&self, machine: &MachineId) -> bool {
        let has = |first, last| self.at_lock(machine, (first, last)).next().is_some();
        match (
            has(LockStanding::Holding, LockStanding::Holding),
            has(LockStanding::Offered, LockStanding::Offered),
        ) {
            (true, is_offered) => !is_offered,
            (false, true) => !has(LockStanding::Asking, LockStanding::Asking),
            (false, false) => !has(LockStanding::Asking, LockStanding::Waiting),
        }
    }
}

impl Cascade<'_, '_> {
    /// Withdraws the offers of a machine's lock if it is held. Otherwise offers the lock to the
    /// next units in line.
    pub(in crate::fleet) fn review_lock(&mut self, machine: &MachineId) -> Result<(), Error> {
        use LockStanding::{Asking, Holding, Offered, Waiting};
        let mut all = self.at_lock(machine, (Holding, Waiting)).peekable();
        let (moved, standing) = match all.peek().and_then(|first| first.standing()) {
            None => return Ok(()),
            Some(Holding) => {
                let others = all.by_ref().skip_while(|agent| agent.holds_lock());
                (
                    cloned_rows(others.take_while(|agent| agent.standing() == Some(Offered))),
                    Waiting,
                )
            }
            Some(_) => {
                let mut waiting = 0;
                let next = self
                    .at_lock(machine, (Asking, Waiting))
                    .take_while(|agent| {
                        waiting += usize::from(agent.standing() == Some(Waiting));
                        waiting <= OFFERS
                    });
                (cloned_rows(next), Offered)
            }
        };
        drop(all);
        (moved.iter()).try_for_each(|agent| self.set_standing(&agent.unit, standing))
    }

    /// Gives its machine's lock to the hook that a unit has in flight, if it has one.
    pub(in crate::fleet) fn grant_lock_to_hook_in_flight(
        &mut self,
        unit: &UnitId,
    ) -> Result<(), Error> {
        let hook = self.hook_in_flight(unit);
        let machine = hook.and_then(|hook| self.lock_for(unit, &hook.kind).cloned());
        self.modify(unit, |agent: &mut Agent| {
            agent.lock = machine.map(|machine| (machine, LockStanding::Holding));
        })
    }

    pub(super) fn set_standing(
        &mut self,
        unit: &UnitId,
        standing: LockStanding,
    ) -> Result<(), Error> {
        self.modify(unit, |agent: &mut Agent| {
            agent.lock.iter_mut().for_each(|lock| lock.1 = standing);
        })
    }
}
