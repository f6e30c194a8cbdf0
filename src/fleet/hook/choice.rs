//! Which hook a unit runs next.

use super::agent::Progress;
use super::{Agent, Hook, HookKind};
use crate::fleet::relation::{Counterpart, Errand, Member, Phase, Standing};
use crate::fleet::{Machine, Unit, UnitId};
use crate::store::View;

/// The first hook that applies, in the order of the manual's table. Each line is one look-up, and
/// yields non-peer relations before peer ones, then lower relation ids, then lower unit numbers.
pub(super) fn next_hook(view: &View, id: &UnitId) -> Option<HookKind> {
    if view.peek::<Hook>(id).is_some() {
        return None;
    }
    let (unit, agent) = (view.peek::<Unit>(id)?, view.peek::<Agent>(id)?);
    let it = Chooser { view, unit, agent };
    if agent.progress == Progress::New {
        return it.install();
    }
    it.changed_after_joined()
        .or_else(|| it.created())
        .or_else(|| it.leader_elected())
        .or_else(|| it.start())
        .or_else(|| it.departed())
        .or_else(|| it.broken())
        .or_else(|| it.joined())
        .or_else(|| it.application_changed())
        .or_else(|| it.changed())
        .or_else(|| it.stop_then_remove())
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
        let member = (self.members(Errand::Created)).find(|m| !self.awaits_old_subordinate(m))?;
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
        (self.is_alive() && self.agent.progress == Progress::Installed).then_some(HookKind::Start)
    }

    fn departed(&self) -> Option<HookKind> {
        let gone = self.counterpart(Standing::Gone)?;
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
        let member = self.members(Errand::Broken).next()?;
        Some(HookKind::Broken {
            relation: member.relation,
            application: member.remote.clone(),
        })
    }

    fn joined(&self) -> Option<HookKind> {
        self.counterpart(Standing::New).map(|new| HookKind::Joined {
            relation: new.relation,
            unit: new.remote.clone(),
        })
    }

    /// A member has this errand only while its gate is open.
    fn application_changed(&self) -> Option<HookKind> {
        let member = self.members(Errand::ApplicationChanged).next()?;
        Some(HookKind::ApplicationChanged {
            relation: member.relation,
            application: member.remote.clone(),
        })
    }

    fn changed(&self) -> Option<HookKind> {
        let changed = self.counterpart(Standing::Changed)?;
        Some(HookKind::Changed {
            relation: changed.relation,
            unit: changed.remote.clone(),
        })
    }

    fn stop_then_remove(&self) -> Option<HookKind> {
        match self.agent.progress {
            _ if self.is_alive() => None,
            Progress::Started => Some(HookKind::Stop),
            Progress::Installed | Progress::Stopped => Some(HookKind::Remove),
            Progress::New | Progress::Removed => None,
        }
    }

    /// A principal cannot enter while the subordinate of an earlier relation is still Dying.
    fn awaits_old_subordinate(&self, member: &Member) -> bool {
        let subordinate = || self.view.subordinate_from(&member.unit, &member.remote);
        member.phase == Phase::Invited
            && member.hosts_remote()
            && subordinate().is_some_and(|unit| !unit.life.is_alive())
    }

    fn is_alive(&self) -> bool {
        self.unit.life.is_alive()
    }

    fn members(&self, errand: Errand) -> impl Iterator<Item = &Member> {
        Member::needing(self.view, self.unit.id(), errand).map(|row| &**row)
    }

    fn counterpart(&self, standing: Standing) -> Option<&Counterpart> {
        Counterpart::first(self.view, self.unit.id(), standing).map(|row| &**row)
    }
}
