//! What must hold after every step, and what must hold at rest.

use std::collections::BTreeSet;

use orchstate::work::Wait;
use orchstate::{ApplicationName, Blocker, Hook, Row, Scope, Unit, UnitId, View, WorkloadStatus};

use super::model::{Model, belongs, gate_is_open, is_implicit, remote};

pub fn always(view: &View, model: &Model) {
    let due: BTreeSet<_> = view.units_with_hook_due().collect();
    for unit in view.units() {
        let (id, record) = (unit.id(), &model.units[unit.id()]);
        let waits = view.blockers_since(id).unwrap();
        let next = waits.iter().find_map(|wait| match &wait.blocker {
            Blocker::HookDue(kind) => Some(kind.clone()),
            _ => None,
        });
        model.check_choice(view, unit, next.as_ref());
        let neighbours = Vec::from_iter(
            view.units()
                .filter(|it| it.machine() == unit.machine())
                .map(|it| it.id()),
        );
        let running = neighbours
            .iter()
            .filter(|it| view.hook_in_flight(it).is_some())
            .count();
        assert!(running <= 1, "the machine of {id} runs {running} hooks");
        let claimable = next.clone().filter(|_| running == 0);
        assert_eq!(view.next_hook(id).unwrap(), claimable);
        if record.charm.is_some() {
            assert_eq!(view.unit_charm(id).unwrap(), record.charm.as_ref());
            let level = view.unit_options(id).unwrap().get("level").cloned();
            assert_eq!(level, model.level_of(id).map(|it| i64::from(it).into()));
        }
        let is_error = unit.workload_status().value() == WorkloadStatus::Error;
        assert_eq!(is_error, view.failed_hook(id).is_some());
        // Of a crowd on one machine, only the first few need be listed.
        let is_crowded_out = neighbours.len() > 4 && neighbours.iter().any(|it| due.contains(it));
        assert!(
            due.contains(id) == claimable.is_some() || (claimable.is_some() && is_crowded_out),
            "whether {id} has work"
        );
        assert!(view.entered_relations(id).eq(record.scopes.keys()));
        for (relation, scope) in &record.scopes {
            assert!(view.joined_units(id, relation).eq(scope.joined.keys()));
            let is_readable = |other| view.unit_settings(id, relation, other).is_ok();
            assert!(scope.joined.keys().all(is_readable));
            let row = view.relation(relation).unwrap();
            let is_gated = record.finished.contains("start")
                && scope.created
                && !is_implicit(unit, &row)
                && unit.life().is_alive()
                && row.life().is_alive()
                && scope.application_version != model.version(*relation, remote(unit, &row))
                && !gate_is_open(view, unit, &row, scope);
            let names_it = |it: &Wait<Blocker>| matches!(it.blocker, Blocker::Gate { relation: own, .. } if own == *relation);
            assert_eq!(waits.iter().any(names_it), is_gated);
        }
        let machine = unit.machine().map(|id| view.machine(id).unwrap());
        let is_at_rest = unit.life().is_alive()
            && machine.is_some_and(|machine| machine.instance().is_some())
            && next.is_none()
            && view.get::<Hook>(id).is_none();
        let is_for_another = |wait: &Wait<Blocker>| {
            matches!(wait.blocker, Blocker::Removal(_) | Blocker::Gate { .. })
        };
        assert_eq!(
            unit.life().is_alive() && waits.iter().all(is_for_another),
            is_at_rest
        );
        assert!(unit.life().is_alive() || !waits.is_empty());
        assert!(waits.iter().all(|wait| wait.since.is_some()));
        assert!(
            !unit.life().is_alive() || has_reason_to_live(view, unit),
            "{id} lives on"
        );
    }
    assert!(due.iter().all(|id| view.unit(id).is_ok()));

    for relation in view.relations() {
        let in_scope =
            (model.units.values()).filter(|unit| unit.scopes.contains_key(relation.id()));
        let alive = relation.life().is_alive();
        let held_by = if alive { 0 } else { in_scope.count() };
        assert_eq!(view.blockers(relation.id()).unwrap().len(), held_by);
        assert!(alive || held_by > 0, "relation {relation:?} lingers");
    }
    for application in view.applications() {
        let name = application.name();
        let alive = view.units_of(name).filter(|unit| unit.life().is_alive());
        assert_eq!(application.alive_units(), alive.count() as u64);
        let worst = view
            .units_of(name)
            .map(|it| it.workload_status().value())
            .max();
        let shown = view.application_status(name).unwrap().value();
        assert_eq!(shown, worst.unwrap_or(WorkloadStatus::Unknown));
        assert_eq!(
            view.blockers(name).unwrap().is_empty(),
            application.life().is_alive()
        );
        assert!(
            view.lease(name)
                .is_none_or(|lease| view.unit(lease.holder()).is_ok())
        );
    }
    for machine in view.machines() {
        assert_eq!(
            machine.unit_count(),
            view.units_on(machine.id()).count() as u64
        );
    }
}

/// Whether all that a unit depends on is Alive.
pub fn has_reason_to_live(view: &View, unit: &Unit) -> bool {
    let application = unit.id().application();
    let is_wanted_by = |principal: &UnitId| {
        view.unit(principal).is_ok_and(|row| row.life().is_alive())
            && related_subordinates(view, principal).contains(application)
    };
    view.application(application)
        .is_ok_and(|row| row.life().is_alive())
        && (unit.machine()).is_none_or(|id| view.machine(id).is_ok_and(|row| row.life().is_alive()))
        && unit.principal().is_none_or(is_wanted_by)
}

fn related_subordinates(view: &View, principal: &UnitId) -> BTreeSet<ApplicationName> {
    (view.relations_of(principal.application()))
        .filter(|relation| relation.life().is_alive() && relation.scope() == Scope::Container)
        .flat_map(|relation| relation.endpoints().map(|end| end.application().clone()))
        .filter(|application| application != principal.application())
        .collect()
}

pub fn at_rest(view: &View, model: &Model) {
    assert!(view.units().all(|row| row.life().is_alive()));
    assert!(view.relations().all(|row| row.life().is_alive()));
    assert!(view.applications().all(|row| row.life().is_alive()));
    for (relation, owner) in model.bags.keys() {
        let Some(owner) = owner.parse().ok().filter(|it| view.unit(it).is_err()) else {
            continue;
        };
        let has_gone = |it: &Row<Unit>| view.unit_settings(it.id(), relation, &owner).is_err();
        assert!(view.units().all(has_gone), "the settings of {owner} stay");
    }
    for unit in view.units() {
        let id = unit.id();
        assert_eq!(view.unit_charm(id), view.charm(id.application()));
        assert_eq!(view.unit_options(id), view.options(id.application()));
        if unit.principal().is_none() {
            let subordinates = view.subordinates(id).map(|row| row.id().application());
            assert!(
                subordinates.eq(&related_subordinates(view, id)),
                "subordinates of {id}"
            );
        }
        for relation in view.relations().filter(|row| belongs(view, unit, row)) {
            let scope = &model.units[id].scopes[relation.id()];
            if is_implicit(unit, relation) {
                continue;
            }
            assert!(
                scope
                    .joined
                    .keys()
                    .eq(&model.visible_to(view, unit, relation))
            );
            for (other, delivered) in &scope.joined {
                let settings = view.unit_settings(id, relation.id(), other).unwrap();
                assert_eq!(*delivered, Some(settings.version()));
                let written = model.bags.get(&(*relation.id(), other.to_string()));
                assert_eq!(
                    settings.get("key").unwrap_or(""),
                    written.map_or("", |bag| &bag.1)
                );
            }
            let settings = view.application_settings(id, relation.id(), remote(unit, relation));
            let is_told = scope.application_version == settings.unwrap().version();
            assert!(is_told || !gate_is_open(view, unit, relation, scope));
        }
    }
}
