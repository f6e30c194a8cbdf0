//! The manual's table of hooks, written as plainly as can be: every answer comes from a scan.
//! It takes lives and leases from the view, and keeps all else itself.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::{ApplicationName, HookKind, Relation, RelationId, Scope, Unit, UnitId, View};

#[derive(Default)]
pub struct Model {
    pub units: BTreeMap<UnitId, Record>,
    /// The version and the one value of each unit's and application's settings.
    pub bags: BTreeMap<(RelationId, String), (u64, &'static str)>,
}

#[derive(Default)]
pub struct Record {
    /// The names of the hooks that it has finished.
    pub finished: BTreeSet<&'static str>,
    /// The hook that is in flight or has failed, with the version or term that it delivers.
    pub claimed: Option<(HookKind, u64)>,
    owed: Option<HookKind>,
    told_term: Option<u64>,
    pub scopes: BTreeMap<RelationId, InScope>,
}

#[derive(Default)]
pub struct InScope {
    pub created: bool,
    /// The version last delivered for each joined unit.
    pub joined: BTreeMap<UnitId, Option<u64>>,
    pub application_version: u64,
}

impl Model {
    pub fn version(&self, relation: RelationId, owner: &impl ToString) -> u64 {
        let bag = self.bags.get(&(relation, owner.to_string()));
        bag.map_or(0, |(version, _)| *version)
    }

    pub fn write(&mut self, relation: RelationId, owner: &impl ToString, value: &'static str) {
        let bag = self.bags.entry((relation, owner.to_string())).or_default();
        if bag.1 != value {
            *bag = (bag.0 + 1, value);
        }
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
        let record = self.units.get_mut(unit).unwrap();
        if let HookKind::Created { relation, .. } = kind {
            record.scopes.entry(*relation).or_default();
        }
        record.claimed = Some((kind.clone(), delivers));
    }

    pub fn finish(&mut self, unit: &UnitId) {
        let record = self.units.get_mut(unit).unwrap();
        let (kind, delivers) = record.claimed.take().unwrap();
        record.finished.insert(kind.name());
        record.owed = None;
        let Some(relation) = kind.relation().copied() else {
            if kind == HookKind::LeaderElected {
                record.told_term = Some(delivers);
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

    pub fn next_hook(&self, view: &View, unit: &Unit) -> Option<HookKind> {
        let (id, alive) = (unit.id(), unit.life().is_alive());
        let record = &self.units[id];
        let did = |hook| record.finished.contains(hook);
        if record.claimed.is_some() {
            return None;
        }
        if !did("install") {
            view.machine(unit.machine()?).unwrap().instance()?;
            return alive.then_some(HookKind::Install);
        }
        let term = view
            .lease(id.application())
            .filter(|lease| lease.holder() == id);
        let untold = term.is_some_and(|lease| Some(lease.term()) != record.told_term);
        let own = [
            (2, record.owed.clone()),
            (4, (alive && untold).then_some(HookKind::LeaderElected)),
            (5, (alive && !did("start")).then_some(HookKind::Start)),
            (
                11,
                (!alive && did("start") && !did("stop")).then_some(HookKind::Stop),
            ),
            (12, (!alive && !did("remove")).then_some(HookKind::Remove)),
        ];
        let mut due: Vec<_> = (own.into_iter())
            .filter_map(|(step, kind)| Some(((step, false), kind?)))
            .collect();
        for relation in view.relations().filter(|row| belongs(view, unit, row)) {
            let hooks = self.relation_hooks(view, unit, relation);
            due.extend(
                hooks
                    .into_iter()
                    .map(|(step, kind)| ((step, relation.is_peer()), kind)),
            );
        }
        // Relations and units were gone through in order, and the first of equals wins.
        due.into_iter()
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, kind)| kind)
    }

    /// Every hook that applies in one relation, with its step in the table.
    fn relation_hooks(&self, view: &View, me: &Unit, row: &Relation) -> Vec<(u8, HookKind)> {
        let (relation, application) = (row.id(), remote(me, row).clone());
        let (record, alive) = (&self.units[me.id()], me.life().is_alive());
        let ending = !alive || !row.life().is_alive();
        let scope = record.scopes.get(relation);
        let Some(scope) = scope.filter(|scope| scope.created) else {
            let waits = row.scope() == Scope::Container
                && (view.subordinates(me.id()))
                    .any(|old| *old.id().application() == application && !old.life().is_alive());
            let due = scope.is_some() || (!ending && !waits);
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
