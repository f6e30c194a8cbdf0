//! Which hook a unit runs next.

use super::agent::{CharmHook, LockStanding, UnitStage};
use super::turns::{RoundPosition, RoundStep, Turns};
use super::{Agent, Hook, HookKind, Notice, QueuedHook, Subject};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::charm::{OptionsDigest, StoredCharm};
use crate::fleet::relation::{Counterpart, MemberState, Membership, Pending, Sequence, UnitEvent};
use crate::fleet::{Application, Machine, Relation, RelationId, Unit, UnitId};
use crate::store::View;

impl Cascade<'_, '_> {
    /// Recomputes whether a unit has a hook due, and its standing at its machine's lock.
    pub(in crate::fleet) fn update_due(&mut self, unit: &UnitId) -> Result<(), Error> {
        self.record_due(unit, due_hook(self, unit))
    }

    /// Updates a unit's agent row, given the unit's [`due_hook`].
    pub(super) fn record_due(
        &mut self,
        unit: &UnitId,
        next: Option<HookKind>,
    ) -> Result<(), Error> {
        let Some(agent) = self.peek::<Agent>(unit) else {
            return Ok(());
        };

        let lock = self.lock_standing_for(agent, next.as_ref());
        let is_idle = || agent.task.is_none() && self.peek::<Hook>(unit).is_none();
        let turns = match next.is_none() && is_idle() {
            true => Turns::default(),
            false => agent.turns,
        };
        if agent.is_due() == next.is_some() && agent.turns == turns && agent.lock == lock {
            return Ok(());
        }
        let due = match next {
            None => (None, None),
            Some(_) if agent.is_due() => (agent.due_since, agent.due_at),
            Some(_) => (Some(self.revision().get()), Some(self.now())),
        };
        let left = (agent.lock.clone())
            .filter(|old| old.1 <= LockStanding::Offered && lock.as_ref() != Some(old));
        left.into_iter()
            .for_each(|(machine, _)| self.touch_lock(machine));
        self.modify(unit, |agent: &mut Agent| {
            ((agent.due_since, agent.due_at), agent.turns, agent.lock) = (due, turns, lock);
        })
    }

    /// Makes the changes of scope that need no hook. Between hooks, an installed unit enters the
    /// relations of its implicit endpoint, and leaves the peer relations that a refresh has ended.
    pub(in crate::fleet) fn move_without_hooks(&mut self, unit: &UnitId) -> Result<(), Error> {
        let members = cloned_rows(Membership::needing(self, unit, Pending::Move));
        let is_new = |chooser: Chooser<'_>| chooser.agent.stage == UnitStage::New;
        if members.is_empty() || Chooser::of(self, unit).is_none_or(is_new) {
            return Ok(());
        }
        for member in members {
            if member.is_ending() {
                self.leave(&member)?;
            } else if old_subordinate(self, &member).is_none() {
                self.enter(&member)?;
                self.finish_entering(&member)?;
            }
        }
        Ok(())
    }
}

/// # Hooks: what is due
impl View {
    /// The hook that a unit would get if it claimed one now. There is none while the unit, or
    /// another on its machine, has a hook in flight. While the unit has a failed hook, it gets only
    /// tasks. The answer uses the stored [lease](Self::lease), even if that lease is overdue.
    ///
    /// # Errors
    ///
    /// [`FleetError::NotFound`](crate::FleetError::NotFound) if there is no such unit.
    pub fn next_hook(&self, unit: &UnitId) -> Result<Option<HookKind>, Error> {
        self.unit(unit)?;
        Ok(due_hook(self, unit).filter(|kind| self.locked_by(unit, kind).is_none()))
    }

    /// The units that have a hook to claim, the longest waiting first. Units whose machines are
    /// busy are left out. If many units have waited for one machine, only the first few may be
    /// listed.
    pub fn units_with_hook_due(&self) -> impl Iterator<Item = &UnitId> {
        self.lookup_range(Agent::DUE, ..).map(|agent| &agent.unit)
    }

    /// Whether a unit cannot enter a relation until one of its subordinates has gone.
    pub(in crate::fleet) fn awaits_removal_of(&self, unit: &UnitId, subordinate: &UnitId) -> bool {
        let needing = |pending| Membership::needing(self, unit, pending);
        let mut entering = needing(Pending::Created).chain(needing(Pending::Move));
        entering.any(|member| old_subordinate(self, member).as_ref() == Some(subordinate))
    }
}

/// The hook that a unit is to run next, once its machine is free.
pub(in crate::fleet) fn due_hook(view: &View, id: &UnitId) -> Option<HookKind> {
    match view.peek::<Hook>(id) {
        None => Chooser::of(view, id)?.next(),
        Some(hook) if hook.failure.is_some() && view.running_task(id).is_none() => {
            first_task(view, id)
        }
        Some(_) => None,
    }
}

fn first_task(view: &View, unit: &UnitId) -> Option<HookKind> {
    Subject::Task(Notice::tasks(view, unit).next()?).hook(view)
}

/// The Dying subordinate, left from an earlier relation, that must be removed before a principal
/// can enter this relation.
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
    /// The least `Pending` of any of the unit's memberships. Searches for anything less are
    /// skipped.
    first_pending: Option<Pending>,
}

impl<'a> Chooser<'a> {
    /// Returns `None` if the unit has been removed, is running a task, or has a hook in flight or
    /// failed.
    fn of(view: &'a View, id: &UnitId) -> Option<Self> {
        if view.peek::<Hook>(id).is_some() {
            return None;
        }
        Some(Self {
            view,
            unit: view.peek::<Unit>(id)?,
            agent: view
                .peek::<Agent>(id)
                .filter(|agent| agent.task.is_none())?,
            first_pending: Membership::first_pending(view, id),
        })
    }

    /// The first hook that applies, in the order of the manual's table of hooks. Within a line of
    /// the table, non-peer relations come before peer ones, then lower relation ids, then lower
    /// unit numbers.
    fn next(&self) -> Option<HookKind> {
        if self.agent.stage == UnitStage::New {
            return self.install();
        }
        let custom_first = || (!self.agent.last_was_custom).then(|| self.custom())?;
        let is_overdue = self.agent.turns.is_overdue() && self.is_alive();
        let notice = self.first_notice();
        let urgent = notice.filter(|subject| *subject != Subject::UpdateStatus);
        let urgent_first = || {
            urgent
                .filter(|_| !self.agent.turns.must_notices_yield())?
                .hook(self.view)
        };
        (self.owed())
            .or_else(|| is_overdue.then(|| self.by_turn(RoundStep::Departed))?)
            .or_else(|| self.created())
            .or_else(|| self.leader_elected())
            .or_else(urgent_first)
            .or_else(|| self.start())
            .or_else(custom_first)
            .or_else(|| self.first(RoundStep::Departed))
            .or_else(|| self.first(RoundStep::Broken))
            .or_else(|| self.first(RoundStep::Charm))
            .or_else(|| self.first(RoundStep::Joined))
            .or_else(|| self.by_turn(RoundStep::ApplicationChanged))
            .or_else(|| self.custom())
            .or_else(|| self.stop_then_remove())
            .or_else(|| notice?.hook(self.view))
    }

    /// The notice that the unit should act on first. A Dying unit acts only on tasks, and a stopped
    /// unit on nothing.
    fn first_notice(&self) -> Option<Subject> {
        let (view, unit) = (self.view, self.unit.id());
        match self.agent.stage {
            UnitStage::New | UnitStage::Stopped | UnitStage::Removed => None,
            _ if !self.is_alive() => Notice::tasks(view, unit).next().map(Subject::Task),
            _ if self.agent.turns.is_oldest_notice_next() => {
                Notice::oldest(view, unit).or_else(|| Notice::first(view, unit))
            }
            _ => Notice::first(view, unit),
        }
    }

    fn install(&self) -> Option<HookKind> {
        self.view
            .peek::<Machine>(self.unit.machine()?)?
            .instance()?;
        self.is_alive().then_some(HookKind::Install)
    }

    /// The hook that must directly follow the unit's last hook, if any.
    fn owed(&self) -> Option<HookKind> {
        // Give up an owed `changed` that has failed once its relation is ending. Otherwise it could
        // block the teardown forever.
        let is_given_up = |(relation, _): &(RelationId, UnitId)| {
            let member = || {
                self.view
                    .peek::<Membership>(&(self.unit.id().clone(), *relation))
            };
            self.agent.has_failed && member().is_none_or(|member| member.is_ending())
        };
        if let Some((relation, unit)) = self
            .agent
            .owed_change
            .clone()
            .filter(|owed| !is_given_up(owed))
        {
            return Some(HookKind::Changed { relation, unit });
        }
        // After a failure, upgrade first. The new charm may fix the failing hook, which would
        // otherwise block the upgrade forever.
        if self.agent.has_failed && self.is_alive() && !self.has_latest_charm() {
            return Some(HookKind::UpgradeCharm);
        }
        match self.agent.charm?.owes? {
            CharmHook::Upgrade => self.is_alive().then_some(HookKind::UpgradeCharm),
            CharmHook::ConfigAfterUpgrade => Some(HookKind::ConfigChanged),
            CharmHook::FirstConfig => None,
        }
    }

    fn created(&self) -> Option<HookKind> {
        let member = (self.members(Pending::Created, FIRST))
            .find(|member| old_subordinate(self.view, member).is_none() && self.serves(member))?;
        Some(HookKind::Created {
            relation: member.relation,
            application: member.remote.clone(),
        })
    }

    /// Whether the unit's own charm has the endpoint of a relation that it is to enter.
    fn serves(&self, member: &Membership) -> bool {
        if member.state != MemberState::Outside || self.has_latest_charm() {
            return true;
        }
        let own = (self.agent.charm).and_then(|charm| self.view.peek::<StoredCharm>(&charm.number));
        let relation = self.view.peek::<Relation>(&member.relation);
        own.zip(relation).is_some_and(|(own, relation)| {
            (relation.served_by(member.unit.application(), own.charm.endpoints())).is_some()
        })
    }

    fn leader_elected(&self) -> Option<HookKind> {
        let term = self.view.lease_held_by(self.unit.id())?.term();
        (self.is_alive() && self.agent.told_term != Some(term)).then_some(HookKind::LeaderElected)
    }

    fn start(&self) -> Option<HookKind> {
        let owes = self.agent.charm.and_then(|charm| charm.owes);
        (self.is_alive() && self.agent.stage == UnitStage::Installed)
            .then(|| owes.map_or(HookKind::Start, |_| HookKind::ConfigChanged))
    }

    /// The first queued custom hook. Custom hooks alternate with relation hooks, so that neither
    /// kind starves the other.
    fn custom(&self) -> Option<HookKind> {
        let may_have_any = self.agent.stage == UnitStage::Started && self.agent.queued > 0;
        let first = may_have_any.then(|| self.view.queued_hooks(self.unit.id()).next());
        first?.map(QueuedHook::kind)
    }

    /// The next hook of the current round, among the steps from `lowest` on. If the round has no
    /// hook left, this is the first hook of a new round.
    fn by_turn(&self, lowest: RoundStep) -> Option<HookKind> {
        use RoundStep::{ApplicationChanged, Broken, Changed, Charm, Departed, Joined};
        let steps = [Departed, Broken, Charm, Joined, ApplicationChanged, Changed];
        let steps = steps.into_iter().filter(|step| *step >= lowest);
        let rest = self.agent.turns.round.and_then(|(last, began)| {
            (steps.clone().filter(|step| *step >= last.step)).find_map(|step| {
                self.in_step(
                    step,
                    Some(last).filter(|position| position.step == step),
                    began,
                )
            })
        });
        rest.or_else(|| steps.clone().find_map(|step| self.first(step)))
    }

    fn first(&self, step: RoundStep) -> Option<HookKind> {
        (self.in_step(step, None, Sequence::END)).or_else(|| {
            let (relation, unit) =
                Counterpart::first_with(self.view, self.unit.id(), step.event()?)?;
            self.hook_about(
                step,
                self.view.peek(&(self.unit.id().clone(), relation))?,
                unit,
            )
        })
    }

    /// The first hook of one step that comes after the position `after`. Only members and remote
    /// units that had arrived by `horizon` count.
    fn in_step(
        &self,
        step: RoundStep,
        after: Option<RoundPosition>,
        horizon: Sequence,
    ) -> Option<HookKind> {
        if step == RoundStep::Charm {
            return after.is_none().then(|| self.charm())?;
        }
        let pending = match step {
            RoundStep::Broken => Pending::Broken,
            _ => (step.event()).map_or(Pending::ApplicationChanged, Pending::Unit),
        };
        let members = self.members(pending, after.map_or(FIRST, |turn| turn.relation));
        members
            .filter(|member| member.arrived <= horizon)
            .find_map(|member| {
                let from = match after.filter(|turn| turn.relation.1 == member.relation) {
                    Some(turn) if step == RoundStep::Changed => turn.unit.checked_add(1)?,
                    Some(_) => return None,
                    None => 0,
                };
                let Some(event) = step.event() else {
                    let (relation, application) = (member.relation, member.remote.clone());
                    return match step {
                        RoundStep::Broken => (member.joined == 0).then_some(HookKind::Broken {
                            relation,
                            application,
                        }),
                        _ => Some(HookKind::ApplicationChanged {
                            relation,
                            application,
                        }),
                    };
                };
                let horizon = if step == RoundStep::Changed {
                    horizon
                } else {
                    Sequence::END
                };
                self.hook_about(
                    step,
                    member,
                    member.first_with(self.view, event, from, horizon)?,
                )
            })
    }

    /// Builds the hook that a step runs for a remote unit.
    fn hook_about(&self, step: RoundStep, member: &Membership, unit: &UnitId) -> Option<HookKind> {
        let (relation, unit) = (member.relation, unit.clone());
        Some(match step.event()? {
            UnitEvent::Arrival => HookKind::Joined { relation, unit },
            UnitEvent::Change => HookKind::Changed { relation, unit },
            UnitEvent::Departure if self.is_alive() => HookKind::Departed {
                relation,
                departing: unit.clone(),
                unit,
            },
            // Depart peers last, since a Dying unit's other teardown hooks may still need them.
            UnitEvent::Departure if member.is_peer() && self.first(RoundStep::Broken).is_some() => {
                return None;
            }
            UnitEvent::Departure => HookKind::Departed {
                relation,
                unit,
                departing: self.unit.id().clone(),
            },
        })
    }

    fn charm(&self) -> Option<HookKind> {
        if !self.is_alive() {
            return None;
        }
        if !self.has_latest_charm() {
            return Some(HookKind::UpgradeCharm);
        }
        let own = self.agent.charm?;
        (own.told != Some(OptionsDigest::of(self.view, own.number)))
            .then_some(HookKind::ConfigChanged)
    }

    fn stop_then_remove(&self) -> Option<HookKind> {
        match self.agent.stage {
            _ if self.is_alive() => None,
            UnitStage::Started => Some(HookKind::Stop),
            UnitStage::Installed | UnitStage::Stopped => Some(HookKind::Remove),
            UnitStage::New | UnitStage::Removed => None,
        }
    }

    fn has_latest_charm(&self) -> bool {
        let application = self.view.peek::<Application>(self.unit.id().application());
        let latest = application.and_then(|application| Some(application.charm()?.number));
        self.agent.charm.map(|own| own.number) == latest
    }

    fn is_alive(&self) -> bool {
        self.unit.life.is_alive()
    }

    fn members(
        &self,
        pending: Pending,
        from: (bool, RelationId),
    ) -> impl Iterator<Item = &Membership> {
        let members = || Membership::needing_from(self.view, self.unit.id(), pending, from);
        let may_have_any = self.first_pending.is_some_and(|first| first <= pending);
        (may_have_any.then(members).into_iter().flatten()).map(|row| &**row)
    }
}

/// The lowest position in the order of relations, as `(is_peer, id)`.
const FIRST: (bool, RelationId) = (false, RelationId(0));
