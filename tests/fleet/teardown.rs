//! Destroying and forcing, and what a Dying entity waits for.

use orchstate::{Entity, HookOutcome, Life, MachineId, RelationId, UnitId};

use crate::world::*;

fn blockers(world: &World, entity: impl Into<Entity>) -> Vec<String> {
    texts(world.view().blockers(entity).unwrap())
}

#[test]
fn a_dying_unit_undoes_only_what_it_did() {
    let teardowns: [&[&str]; 3] = [&[], &["remove"], &["stop", "remove"]];
    for (steps, teardown) in teardowns.into_iter().enumerate() {
        let world = World::new();
        world.deploy(provider("db"), 1);
        for hook in &["install", "start"][..steps] {
            world.step("db/0", hook);
        }
        world.lead("db/0");
        world.ok(|tx| tx.destroy_unit(&id("db/0")));
        assert_eq!(world.run("db/0"), teardown);
        assert!(!world.has_unit("db/0"));
        assert_eq!(world.view().machine(&id("0")).unwrap().life(), Life::Alive);
    }
}

#[test]
fn a_dying_unit_waits_for_its_hook_in_flight_or_failed() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let hook = world.claim("db/0", "install");
    let unit = hook.unit();
    world.ok(|tx| tx.destroy_unit(unit));
    assert_eq!(
        blockers(&world, unit),
        [r#"the hook "install" is in flight"#]
    );
    world.ok(|tx| tx.report_hook(hook.id(), HookOutcome::failed("no disk")));
    assert_eq!(
        blockers(&world, unit),
        [r#"the hook "install" has failed: no disk"#]
    );
    world.ok(|tx| tx.retry_hook(hook.id()));
    assert_error!(refusal(world.view().blockers(unit)), NotFound);
}

#[test]
fn a_principal_outlasts_its_subordinate() {
    let (world, _) = World::with_logged_db(1);
    let db: UnitId = id("db/0");
    world.ok(|tx| tx.destroy_unit(&db));
    let waiting = [
        r#"the hook "departed log/0" is due"#,
        "unit log/0 has not been removed",
    ];
    assert_eq!(blockers(&world, &db), waiting);
    assert_eq!(
        world.run("db/0"),
        ["departed log/0", "broken log", "stop", "remove"]
    );
    assert_eq!(blockers(&world, &db), waiting[1..]);
    assert_eq!(
        world.run("log/0"),
        ["departed db/0", "broken db", "stop", "remove"]
    );
    assert_eq!(world.units(), [""; 0]);
}

#[test]
fn a_subordinate_is_never_destroyed_directly_and_forced_only_while_dying() {
    let (world, relation) = World::with_logged_db(1);
    let log = id("log/0");
    assert_error!(world.refused(|tx| tx.destroy_unit(&log)), Subordinate);
    assert_error!(world.refused(|tx| tx.force_unit(&log)), Subordinate);
    world.ok(|tx| tx.destroy_relation(&relation));
    world.ok(|tx| tx.force_unit(&log));
    assert_eq!(world.settle(), ["db/0 departed log/0", "db/0 broken log"]);
}

#[test]
fn a_forced_unit_goes_at_once_with_its_subordinate_hook_and_lease() {
    let (world, _) = World::with_logged_db(1);
    world.deploy(requirer("web"), 1);
    world.relate("db", "web");
    world.settle();
    world.lead("db/0");
    let hook = world.claim("db/0", "leader-elected");
    world.ok(|tx| tx.force_unit(hook.unit()));

    assert_eq!(world.units(), ["web/0"]);
    assert_eq!(world.view().lease(&id("db")), None);
    let late = world.refused(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()));
    assert_error!(late, HookNotInFlight);
    assert_eq!(world.settle(), ["web/0 departed db/0"]);
}

#[test]
fn what_nobody_has_entered_goes_at_once() {
    let world = World::new();
    world.deploy(with_peers(provider("db")), 2);
    world.deploy(requirer("web"), 1);
    let relation = world.relate("db", "web");
    world.ok(|tx| tx.destroy_relation(&relation));
    assert!(world.view().relation(&relation).is_err());

    world.relate("db", "web");
    world.ok(|tx| tx.destroy_application(&id("db")));
    let view = world.view();
    assert_eq!(texts(view.applications().map(|row| row.name())), ["web"]);
    assert_eq!((view.relations().count(), view.units().count()), (0, 1));
}

#[test]
fn a_remote_unit_in_scope_holds_even_a_forced_application() {
    let (world, relation) = World::with_web_and_db();
    let db: orchstate::ApplicationName = id("db");
    world.ok(|tx| tx.destroy_application(&db));
    let waiting = [
        "unit db/0 has not been removed",
        "relation 0 has not been removed",
    ];
    assert_eq!(blockers(&world, &db), waiting);

    world.ok(|tx| tx.force_application(&db));
    assert_eq!(blockers(&world, &db), waiting[1..]);
    assert_eq!(
        blockers(&world, &relation),
        ["unit web/0 is still in scope"]
    );
    assert_eq!(world.settle(), ["web/0 departed db/0", "web/0 broken db"]);
    assert!(world.view().application(&db).is_err());
}

#[test]
fn a_machine_waits_for_its_units_and_then_for_the_provisioner() {
    let (world, _) = World::with_logged_db(1);
    let machine: MachineId = id("0");
    assert_error!(
        world.refused(|tx| tx.destroy_machine(&machine)),
        MachineOccupied,
        "cannot destroy machine 0: it still hosts unit db/0",
    );
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    world.ok(|tx| tx.destroy_machine(&machine));
    assert_error!(
        world.refused(|tx| tx.mark_machine_dead(&machine)),
        MachineOccupied
    );
    assert_eq!(blockers(&world, &machine).len(), 2);
    assert!(world.view().provisioner_plan([]).is_empty());

    world.settle();
    assert_eq!(
        blockers(&world, &machine),
        ["the provisioner has not removed it"]
    );
    assert_eq!(world.view().provisioner_plan([]).mark_dead(), [machine]);
}

#[test]
fn forcing_a_machine_forces_its_units_and_those_in_its_containers() {
    let (world, _) = World::with_web_and_db();
    let container = world.ok(|tx| tx.add_machine(ubuntu().inside(&id("0"), "lxd")));
    world.provision(&container);
    world.ok(|tx| {
        tx.add_unit(&id("db"))
            .and_then(|unit| tx.assign_unit(&unit, &container))
    });
    world.settle();

    world.ok(|tx| tx.force_machine(&id("0")));
    let machine = world.view().machine(&id("0")).unwrap();
    assert_eq!((machine.life(), machine.unit_count()), (Life::Dead, 0));
    assert_eq!(
        world.settle(),
        ["web/0 departed db/0", "web/0 departed db/1"]
    );
}

#[test]
fn repeating_changes_nothing_but_what_never_existed_is_not_found() {
    let (world, relation) = World::with_web_and_db();
    let (db, unit) = (id("db"), id("db/0"));
    world.ok(|tx| tx.destroy_application(&db));
    for _while_dying_and_once_removed in 0..2 {
        world.no_op(|tx| {
            tx.destroy_application(&db)?;
            tx.destroy_unit(&unit)?;
            tx.destroy_relation(&relation)
        });
        world.settle();
    }
    world.no_op(|tx| {
        tx.force_unit(&unit)
            .and_then(|()| tx.force_application(&db))
    });

    assert_error!(
        world.refused(|tx| tx.force_application(&id("dbb"))),
        NotFound
    );
    assert_error!(world.refused(|tx| tx.destroy_unit(&id("db/1"))), NotFound);
    assert_error!(
        world.refused(|tx| tx.destroy_relation(&id::<RelationId>("1"))),
        NotFound
    );
}
