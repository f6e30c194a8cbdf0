//! Which hook a unit runs next.

use super::agent::UnitStage;
use super::{Agent, Hook, HookKind, QueuedHook};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::relation::{Counterpart, CounterpartState, MemberState, Membership, PendingHook};
use crate::fleet::{Machine, Unit, UnitId};
use crate::store::View;

impl Cascade<'_, '_> {
    /// Brings the list of units with work up to date for one unit.
    pub(in crate::fleet) fn update_due(&mut self, unit: &UnitId) -> Result<(), Error> {
        let due_since = next_hook(self, unit).map(|_| self.revision().get());
        match self.peek::<Agent>(unit) {
            Some(agent) if agent.due_since.is_some() != due_since.is_some() => {
                let due = (due_since, due_since.map(|_| self.now()));
                self.modify(unit, |agent: &mut Agent| {
                    (agent.due_since, agent.due_at) = due
                })
            }
            _ => Ok(()),
        }
    }
}

impl View {
    /// The hook that a unit would get if it claimed one now. There is none while one is in flight
    /// or has failed. It goes by the [lease](Self::lease) that is stored, even if that is overdue.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound) if there is no such unit.
    pub fn next_hook(&self, unit: &UnitId) -> Result<Option<HookKind>, Error> {
        self.unit(unit)?;
        Ok(next_hook(self, unit))
    }

    /// The units that have a hook to claim, the longest waiting first. It passes over no others.
    pub fn units_with_hook_due(&self) -> impl Iterator<Item = &UnitId> {
        self.lookup_range(Agent::DUE, ..).map(|agent| &agent.unit)
    }

    /// Whether a unit cannot enter a relation until one of its subordinates has gone.
    pub(in crate::fleet) fn awaits_removal_of(&self, unit: &UnitId, subordinate: &UnitId) -> bool {
        let mut entering = Membership::needing(self, unit, PendingHook::Created);
        entering.any(|member| old_subordinate(self, member).as_ref() == Some(subordinate))
    }
}

/// The first hook that applies, in the order of the manual's table. Each line is one look-up, and
/// yields non-peer relations before peer ones, then lower relation ids, then lower unit numbers.
pub(super) fn next_hook(view: &View, id: &UnitId) -> Option<HookKind> {
    if view.peek::<Hook>(id).is_some() {
        return None;
    }
    let (unit, agent) = (view.peek::<Unit>(id)?, view.peek::<Agent>(id)?);
    let it = Chooser { view, unit, agent };
    if agent.stage == UnitStage::New {
        return it.install();
    }
    it.changed_after_joined()
        .or_else(|| it.created())
        .or_else(|| it.leader_elected())
        .or_else(|| it.start())
        .or_else(|| (!agent.last_was_custom).then(|| it.custom())?)
        .or_else(|| it.departed())
        .or_else(|| it.broken())
        .or_else(|| it.joined())
        .or_else(|| it.application_changed())
        .or_else(|| it.changed())
        .or_else(|| it.custom())
        .or_else(|| it.stop_then_remove())
}

/// A principal cannot enter while the subordinate of an earlier relation is still Dying.
fn old_subordinate(view: &View, member: &Membership) -> Option<UnitId> {
    let is_entering = member.state == MemberState::Outside && member.hosts_remote();
    let subordinate =
        is_entering.then(|| view.subordinate_from(&member.unit, &member.remote))??;
    (!subordinate.life.is_alive()).then(|| subordinate.id().clone())
}

struct Chooser<'a> {
    view: &'a View,
    unit: &'a Unit,
    agent: &'a Agent,
}

impl Chooser<'_> {
    fn install(&self) -> Option<HookKind> {
        self.view
            .peek::<Machine>(self.unit.machine()?)?
            .instance()?;
        self.is_alive().then_some(HookKind::Install)
    }

    fn changed_after_joined(&self) -> Option<HookKind> {
        let (relation, unit) = self.agent.owed_change.clone()?;
        Some(HookKind::Changed { relation, unit })
    }

    fn created(&self) -> Option<HookKind> {
        let member = (self.members(PendingHook::Created))
            .find(|m| old_subordinate(self.view, m).is_none())?;
        Some(HookKind::Created {
            relation: member.relation,
            application: member.remote.clone(),
        })
    }

    fn leader_elected(&self) -> Option<HookKind> {
        let term = self.view.lease_held_by(self.unit.id())?.term();
        (self.is_alive() && self.agent.told_term != Some(term)).then_some(HookKind::LeaderElected)
    }

    fn start(&self) -> Option<HookKind> {
        (self.is_alive() && self.agent.stage == UnitStage::Installed).then_some(HookKind::Start)
    }

    /// It takes turns with the relations' hooks, so that neither starves the other.
    fn custom(&self) -> Option<HookKind> {
        let may_have_any = self.agent.stage == UnitStage::Started && self.agent.queued > 0;
        let first = may_have_any.then(|| self.view.queued_hooks(self.unit.id()).next());
        first?.map(QueuedHook::kind)
    }

    fn departed(&self) -> Option<HookKind> {
        let gone = self.counterpart(CounterpartState::Gone)?;
        // A Dying unit's other teardown hooks may still need its peers.
        if gone.peer && !self.is_alive() && self.broken().is_some() {
            return None;
        }
        let departing = match self.is_alive() {
            true => &gone.remote,
            false => self.unit.id(),
        };
        Some(HookKind::Departed {
            relation: gone.relation,
            unit: gone.remote.clone(),
            departing: departing.clone(),
        })
    }

    /// Nobody joined is left by now, or `departed` would have applied.
    fn broken(&self) -> Option<HookKind> {
        let member = self.members(PendingHook::Broken).next()?;
        Some(HookKind::Broken {
            relation: member.relation,
            application: member.remote.clone(),
        })
    }

    fn joined(&self) -> Option<HookKind> {
        self.counterpart(CounterpartState::New)
            .map(|new| HookKind::Joined {
                relation: new.relation,
                unit: new.remote.clone(),
            })
    }

    /// This is pending only once it need not be held back.
    fn application_changed(&self) -> Option<HookKind> {
        let member = self.members(PendingHook::ApplicationChanged).next()?;
        Some(HookKind::ApplicationChanged {
            relation: member.relation,
            application: member.remote.clone(),
        })
    }

    fn changed(&self) -> Option<HookKind> {
        let changed = self.counterpart(CounterpartState::Changed)?;
        Some(HookKind::Changed {
            relation: changed.relation,
            unit: changed.remote.clone(),
        })
    }

    fn stop_then_remove(&self) -> Option<HookKind> {
        match self.agent.stage {
            _ if self.is_alive() => None,
            UnitStage::Started => Some(HookKind::Stop),
            UnitStage::Installed | UnitStage::Stopped => Some(HookKind::Remove),
            UnitStage::New | UnitStage::Removed => None,
        }
    }

    fn is_alive(&self) -> bool {
        self.unit.life.is_alive()
    }

    fn members(&self, pending: PendingHook) -> impl Iterator<Item = &Membership> {
        Membership::needing(self.view, self.unit.id(), pending).map(|row| &**row)
    }

    fn counterpart(&self, state: CounterpartState) -> Option<&Counterpart> {
        Counterpart::first(self.view, self.unit.id(), state).map(|row| &**row)
    }
}
