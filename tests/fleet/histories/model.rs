//! The manual's table of hooks, written as plainly as can be: every answer comes from a scan.
//! It takes lives, leases and charms from the view, and keeps all else itself.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::fleet::Charm;
use orchstate::testing::FleetOperation;
use orchstate::{
    ApplicationName, Entity, HookKind, Relation, RelationId, Scope, Unit, UnitId, View,
};

#[derive(Clone, Default)]
pub struct Model {
    pub units: BTreeMap<UnitId, Record>,
    /// The version and the one value of each unit's and application's settings.
    pub bags: BTreeMap<(RelationId, String), (u64, String)>,
    /// The one option of each application, under each revision of its charm.
    pub levels: BTreeMap<(ApplicationName, u64), Option<u8>>,
}

/// The hooks that apply, each with its step in the table and whether it is among peers.
pub type Due = Vec<((u8, bool), HookKind)>;

/// The first step of `changed`. Steps count in tens, which leaves room for a charm's hooks.
const CHANGES: u8 = 90;

/// The step of the hooks that secrets call for.
const NOTICES: u8 = 42;

/// Far more than the longest round that so few units can have, and far fewer than a history can run.
pub const LONGEST_WAIT: usize = 100;

#[derive(Clone, Default)]
pub struct Record {
    /// The names of the hooks that it has finished.
    pub finished: BTreeSet<&'static str>,
    /// The hook that is in flight or has failed, with the version or term that it delivers.
    pub claimed: Option<(HookKind, u64)>,
    owed: Option<HookKind>,
    told_term: Option<u64>,
    pub scopes: BTreeMap<RelationId, InScope>,
    pub charm: Option<Charm>,
    is_upgrading: bool,
    /// Whether a hook has failed since the last that it finished.
    has_failed: bool,
    /// The option that it was last told of, and that of its hook in flight while that stands.
    pub told_level: Option<Option<u8>>,
    telling_level: Option<Option<u8>>,
    /// How many hooks it has finished since it last had none.
    busy_for: usize,
    /// How many it has finished while each of these was due.
    waiting: Vec<(HookKind, usize)>,
    /// The hooks that secrets call for, in their order. A test that has secrets keeps this up to date.
    pub notices: Vec<HookKind>,
}

impl Record {
    /// Whether the unit has been busy for so long that its hooks may come by turns.
    pub fn may_take_turns(&self) -> bool {
        self.busy_for >= 16
    }
}

#[derive(Clone, Default)]
pub struct InScope {
    pub created: bool,
    /// The version last delivered for each joined unit.
    pub joined: BTreeMap<UnitId, Option<u64>>,
    pub application_version: u64,
    /// Whether a refresh has ended it, among peers.
    is_dropped: bool,
}

impl Model {
    pub fn version(&self, relation: RelationId, owner: &impl ToString) -> u64 {
        let bag = self.bags.get(&(relation, owner.to_string()));
        bag.map_or(0, |(version, _)| *version)
    }

    pub fn write(&mut self, relation: RelationId, owner: &impl ToString, value: &str) {
        let bag = self.bags.entry((relation, owner.to_string())).or_default();
        if bag.1 != value {
            *bag = (bag.0 + 1, value.into());
        }
    }

    pub fn level_of(&self, unit: &UnitId) -> Option<u8> {
        let revision = self.units[unit].charm.as_ref()?.revision();
        *self.levels.get(&(unit.application().clone(), revision))?
    }

    /// Follows an operation that was applied to `before`. Only options need that.
    pub fn follow(&mut self, before: &View, operation: FleetOperation) {
        let Some(Entity::Application(name)) = operation.target(before) else {
            return;
        };
        let old = before
            .application(&name)
            .unwrap()
            .charm()
            .map(|it| it.revision());
        match operation {
            FleetOperation::Configure { level, .. } => self.configure(&name, old.unwrap(), level),
            FleetOperation::Refresh { revision, .. } => {
                let level = old.and_then(|old| *self.levels.get(&(name.clone(), old))?);
                self.configure(&name, revision.into(), level);
            }
            _ => {}
        }
    }

    fn configure(&mut self, application: &ApplicationName, revision: u64, level: Option<u8>) {
        if self
            .levels
            .insert((application.clone(), revision), level)
            .flatten()
            != level
        {
            let readers = self.units.iter_mut().filter(|(id, record)| {
                id.application() == application
                    && (record.charm.as_ref()).is_some_and(|it| it.revision() == revision)
            });
            readers.for_each(|(_, record)| record.telling_level = None);
        }
    }

    /// Does what needs no hook, and notes what each unit is waiting for.
    pub fn catch_up(&mut self, view: &View) {
        (self.levels).retain(|(name, _), _| view.application(name).is_ok());
        for unit in view.units() {
            let record = self.units.get_mut(unit.id()).unwrap();
            record.has_failed |= view.failed_hook(unit.id()).is_some();
            let is_free = record.claimed.is_none() && record.finished.contains("install");
            record.scopes.retain(|id, scope| {
                let Ok(relation) = view.relation(id) else {
                    assert!(scope.created && scope.joined.is_empty());
                    return false;
                };
                let (alive, dying) = (unit.life().is_alive(), !relation.life().is_alive());
                scope.is_dropped |= relation.is_peer() && scope.created && alive && dying;
                !(is_implicit(unit, &relation) && (dying || !alive))
                    && !(scope.is_dropped && is_free && scope.joined.is_empty())
            });
            for relation in view.relations().filter(|it| belongs(view, unit, it)) {
                if is_free && is_implicit(unit, relation) && may_enter(view, unit, relation) {
                    record.scopes.entry(*relation.id()).or_default().created = true;
                }
            }
        }
        for unit in view.units() {
            let due = self.due(view, unit);
            let record = self.units.get_mut(unit.id()).unwrap();
            if record.claimed.is_none() {
                let waited = |kind: &HookKind| {
                    record
                        .waiting
                        .iter()
                        .find(|it| it.0 == *kind)
                        .map_or(0, |it| it.1)
                };
                let news = due.iter().filter(|((step, _), _)| (60..110).contains(step));
                record.waiting = news.map(|(_, kind)| (kind.clone(), waited(kind))).collect();
                record.busy_for *= usize::from(!due.is_empty());
            }
        }
    }

    /// Checks the engine's choice. It is the table's, but for ties among changes and for the turns
    /// of a unit that has been busy for long.
    pub fn check_choice(&self, view: &View, unit: &Unit, chosen: Option<&HookKind>) {
        let (due, record) = (self.due(view, unit), &self.units[unit.id()]);
        // Relations and units were gone through in order, and the first of equals wins.
        let Some(((first_step, _), first)) = due.iter().min_by_key(|(rank, _)| *rank) else {
            return assert_eq!(chosen, None, "the next hook of {}", unit.id());
        };
        let found = due.iter().find(|(_, kind)| Some(kind) == chosen);
        let ((step, _), chosen) = found.unwrap_or_else(|| panic!("{chosen:?} is not in {due:?}"));
        let rivals = due
            .iter()
            .filter(|it| it.0.0 == *step && it.1.relation() == chosen.relation());
        let is_turn = record.may_take_turns()
            && unit.life().is_alive()
            && *first_step > 25
            && (*step >= CHANGES || (*step >= 60 && rivals.map(|it| &it.1).next() == Some(chosen)));
        let is_tie = record.busy_for > 0 && (CHANGES..110).contains(first_step) && *step < 110;
        let is_past_notices = record.may_take_turns() && *first_step == NOTICES;
        assert!(
            chosen == first || is_turn || is_tie || is_past_notices,
            "{chosen:?} goes before {first:?}"
        );
    }

    pub fn claim(&mut self, view: &View, unit: &UnitId, kind: &HookKind) {
        let delivers = match kind {
            HookKind::Changed { relation, unit } => self.version(*relation, unit),
            HookKind::ApplicationChanged {
                relation,
                application,
            } => self.version(*relation, application),
            HookKind::LeaderElected => view.lease(unit.application()).unwrap().term(),
            _ => 0,
        };
        let level = self.level_of(unit);
        let record = self.units.get_mut(unit).unwrap();
        match kind {
            HookKind::Created { relation, .. } => _ = record.scopes.entry(*relation).or_default(),
            HookKind::Install | HookKind::UpgradeCharm => {
                record.charm = view.charm(unit.application()).unwrap().cloned();
                record.is_upgrading = *kind == HookKind::UpgradeCharm;
                record.owed = None;
            }
            HookKind::ConfigChanged => {
                (record.told_level, record.telling_level) = (None, Some(level))
            }
            _ => {}
        }
        record.claimed = Some((kind.clone(), delivers));
    }

    pub fn finish(&mut self, unit: &UnitId) {
        let record = self.units.get_mut(unit).unwrap();
        let (kind, delivers) = record.claimed.take().unwrap();
        record.finished.insert(kind.name());
        record.owed = None;
        (record.busy_for, record.has_failed) = (record.busy_for + 1, false);
        record.waiting.retain(|(waiting, _)| *waiting != kind);
        for (waiting, hooks) in &mut record.waiting {
            *hooks += 1;
            assert!(*hooks < LONGEST_WAIT, "{unit} is starved of {waiting}");
        }
        let Some(relation) = kind.relation().copied() else {
            match kind {
                HookKind::LeaderElected => record.told_term = Some(delivers),
                HookKind::UpgradeCharm => {
                    (record.is_upgrading, record.owed) = (false, Some(HookKind::ConfigChanged));
                }
                HookKind::ConfigChanged => record.told_level = record.telling_level,
                _ => {}
            }
            return;
        };
        let scope = record.scopes.get_mut(&relation).unwrap();
        match kind {
            HookKind::Created { .. } => scope.created = true,
            HookKind::Joined { unit, .. } => {
                scope.joined.insert(unit.clone(), None);
                record.owed = Some(HookKind::Changed { relation, unit });
            }
            HookKind::Changed { unit, .. } => drop(scope.joined.insert(unit, Some(delivers))),
            HookKind::ApplicationChanged { .. } => scope.application_version = delivers,
            HookKind::Departed { unit, .. } => drop(scope.joined.remove(&unit)),
            _ => drop(record.scopes.remove(&relation)),
        }
    }

    pub fn due(&self, view: &View, unit: &Unit) -> Due {
        let (id, alive) = (unit.id(), unit.life().is_alive());
        let record = &self.units[id];
        let did = |hook| record.finished.contains(hook);
        if record.claimed.is_some() {
            return Due::new();
        }
        if !did("install") {
            let machine = unit.machine().map(|id| view.machine(id).unwrap());
            let is_ready = alive && machine.is_some_and(|it| it.instance().is_some());
            return Due::from_iter(is_ready.then_some(((10, false), HookKind::Install)));
        }
        let is_old = record.charm.as_ref() != view.charm(id.application()).unwrap();
        let has_charm = alive && record.charm.is_some();
        let is_untold = has_charm && !is_old && record.told_level != Some(self.level_of(id));
        let term = view
            .lease(id.application())
            .filter(|lease| lease.holder() == id);
        let untold = term.is_some_and(|lease| Some(lease.term()) != record.told_term);
        let is_given_up = |owed: &HookKind| {
            let is_ending = |id| !alive || !view.relation(id).is_ok_and(|it| it.life().is_alive());
            record.has_failed && owed.relation().is_some_and(is_ending)
        };
        let own = [
            (
                if record.owed == Some(HookKind::ConfigChanged) {
                    24
                } else {
                    20
                },
                record.owed.clone().filter(|owed| !is_given_up(owed)),
            ),
            (
                22,
                (alive && is_old && record.has_failed).then_some(HookKind::UpgradeCharm),
            ),
            (
                25,
                (alive && record.is_upgrading).then_some(HookKind::UpgradeCharm),
            ),
            (40, (alive && untold).then_some(HookKind::LeaderElected)),
            (
                45,
                (has_charm && !did("config-changed")).then_some(HookKind::ConfigChanged),
            ),
            (50, (alive && !did("start")).then_some(HookKind::Start)),
            (73, (alive && is_old).then_some(HookKind::UpgradeCharm)),
            (76, is_untold.then_some(HookKind::ConfigChanged)),
            (
                110,
                (!alive && did("start") && !did("stop")).then_some(HookKind::Stop),
            ),
            (120, (!alive && !did("remove")).then_some(HookKind::Remove)),
        ];
        let mut due: Vec<_> = (own.into_iter())
            .filter_map(|(step, kind)| Some(((step, false), kind?)))
            .collect();
        let notices = record.notices.iter().filter(|_| alive);
        due.extend(notices.map(|kind| ((NOTICES, false), kind.clone())));
        for relation in view
            .relations()
            .filter(|row| belongs(view, unit, row) && !is_implicit(unit, row))
        {
            let hooks = self.relation_hooks(view, unit, relation);
            due.extend(
                hooks
                    .into_iter()
                    .map(|(step, kind)| ((10 * step, relation.is_peer()), kind)),
            );
        }
        due
    }

    /// Every hook that applies in one relation, with its step in the table.
    fn relation_hooks(&self, view: &View, me: &Unit, row: &Relation) -> Vec<(u8, HookKind)> {
        let (relation, application) = (row.id(), remote(me, row).clone());
        let (record, alive) = (&self.units[me.id()], me.life().is_alive());
        let ending = !alive || !row.life().is_alive();
        let scope = record.scopes.get(relation);
        let Some(scope) = scope.filter(|scope| scope.created) else {
            let name = row.endpoint_of(me.id().application()).unwrap().name();
            let has_endpoint = match &record.charm {
                Some(own) => own.endpoints().iter().any(|it| it.name() == name),
                None => view.charm(me.id().application()).unwrap().is_none(),
            };
            let due = scope.is_some() || (has_endpoint && may_enter(view, me, row));
            return Vec::from_iter(due.then_some((
                3,
                HookKind::Created {
                    relation: *relation,
                    application,
                },
            )));
        };

        let mut hooks = Vec::new();
        let visible = self.visible_to(view, me, row);
        let is_peer = |id: &RelationId| view.relation(id).unwrap().is_peer();
        let lingers = row.is_peer() && !alive && !record.scopes.keys().all(is_peer);
        for unit in scope.joined.keys().cloned() {
            if (ending || !visible.contains(&unit)) && !lingers {
                let departing = if alive { &unit } else { me.id() }.clone();
                hooks.push((
                    6,
                    HookKind::Departed {
                        relation: *relation,
                        unit,
                        departing,
                    },
                ));
            }
        }
        if ending && !row.is_peer() && scope.joined.is_empty() {
            let application = application.clone();
            hooks.push((
                7,
                HookKind::Broken {
                    relation: *relation,
                    application,
                },
            ));
        }
        if ending || !record.finished.contains("start") {
            return hooks;
        }
        for unit in visible {
            match scope.joined.get(&unit) {
                None => hooks.push((
                    8,
                    HookKind::Joined {
                        relation: *relation,
                        unit,
                    },
                )),
                Some(seen) if *seen == Some(self.version(*relation, &unit)) => {}
                Some(_) => hooks.push((
                    10,
                    HookKind::Changed {
                        relation: *relation,
                        unit,
                    },
                )),
            }
        }
        if scope.application_version != self.version(*relation, &application)
            && gate_is_open(view, me, row, scope)
        {
            hooks.push((
                9,
                HookKind::ApplicationChanged {
                    relation: *relation,
                    application,
                },
            ));
        }
        hooks
    }

    pub fn visible_to(&self, view: &View, me: &Unit, relation: &Relation) -> Vec<UnitId> {
        let is_visible = |other: &Unit| {
            let record = &self.units[other.id()];
            other.id() != me.id()
                && other.life().is_alive()
                && record.finished.contains("start")
                && (record.scopes.get(relation.id())).is_some_and(|scope| scope.created)
                && (relation.scope() == Scope::Global || container(other) == container(me))
        };
        let others = view.units_of(remote(me, relation));
        others
            .filter(|other| is_visible(other))
            .map(|other| other.id().clone())
            .collect()
    }
}

fn may_enter(view: &View, me: &Unit, relation: &Relation) -> bool {
    let is_old = |it: &Unit| it.id().application() == remote(me, relation) && !it.life().is_alive();
    me.life().is_alive()
        && relation.life().is_alive()
        && !(relation.scope() == Scope::Container
            && view.subordinates(me.id()).any(|it| is_old(it)))
}

pub fn is_implicit(unit: &Unit, relation: &Relation) -> bool {
    relation.interface() == "juju-info"
        && relation.endpoints().last().unwrap().application() == unit.id().application()
}

pub fn gate_is_open(view: &View, me: &Unit, relation: &Relation, scope: &InScope) -> bool {
    let deserted = !(view.units_of(remote(me, relation))).any(|unit| unit.life().is_alive());
    relation.is_peer()
        || !scope.joined.is_empty()
        || (relation.scope() == Scope::Global && deserted)
}

pub fn belongs(view: &View, unit: &Unit, relation: &Relation) -> bool {
    let other = remote(unit, relation);
    relation.endpoint_of(unit.id().application()).is_some()
        && (relation.scope() == Scope::Global
            || unit
                .principal()
                .is_none_or(|principal| principal.application() == other)
            || view.application(other).unwrap().is_subordinate())
}

pub fn remote<'a>(unit: &'a Unit, relation: &'a Relation) -> &'a ApplicationName {
    let own = unit.id().application();
    let mut sides = relation.endpoints().map(|endpoint| endpoint.application());
    sides.find(|side| *side != own).unwrap_or(own)
}

fn container(unit: &Unit) -> &UnitId {
    unit.principal().unwrap_or(unit.id())
}
