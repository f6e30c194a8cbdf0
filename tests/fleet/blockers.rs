//! What things wait for while they are Alive, and since when.

use orchstate::work::Backoff;
use orchstate::{Entity, State};

use crate::world::{MINUTE, World, id, provider, texts, ubuntu};

/// Then a minute passes.
fn waits(world: &World, entity: impl Into<Entity>) -> String {
    let waits = texts(world.view().blockers_since(entity).unwrap());
    world.advance(MINUTE);
    waits
        .join("; ")
        .replace("1970-01-01T00:", "")
        .replace(":00Z", "")
}

#[test]
fn a_machine_waits_for_its_parent_then_its_instance_and_at_last_the_provisioner() {
    let world = World::new();
    let parent = world.add_machine();
    assert_eq!(
        waits(&world, &parent),
        "since 00, the provisioner has not recorded an instance for it"
    );
    let container = world.ok(|tx| tx.add_machine(ubuntu().inside(&parent, "lxd")));
    assert_eq!(
        waits(&world, &container),
        "since 01, machine 0 has no instance"
    );
    world.provision(&parent);
    world.provision(&container);
    assert_eq!(waits(&world, &container), "");
    world.ok(|tx| tx.destroy_machine(&container));
    assert_eq!(
        waits(&world, &container),
        "since 03, the provisioner has not removed it"
    );
}

#[test]
fn a_unit_waits_for_a_machine_and_then_for_each_hook() {
    let world = World::built_from(State::builder().retry_hooks(Backoff::DEFAULT));
    world.deploy(provider("db"), 0);
    let (unit, machine) = (world.ok(|tx| tx.add_unit(&id("db"))), world.add_machine());
    assert_eq!(
        waits(&world, &unit),
        "since 00, it has not been assigned to a machine"
    );
    world.ok(|tx| tx.assign_unit(&unit, &machine));
    assert_eq!(waits(&world, &unit), "since 00, machine 0 has no instance");
    world.provision(&machine);
    assert_eq!(
        waits(&world, &unit),
        r#"since 02, the hook "install" is due"#
    );
    let hook = world.claim("db/0", "install");
    assert_eq!(
        waits(&world, &unit),
        r#"since 03, the hook "install" is in flight"#
    );
    world.succeed(&hook);
    world.fail("db/0", "start");
    assert!(
        waits(&world, &unit)
            .starts_with(r#"since 04, the hook "start" is backing off until 04:00."#)
    );
    world.run("db/0");
    assert_eq!(waits(&world, &unit), "");
}

#[test]
fn a_principal_waits_for_the_old_subordinate_that_keeps_it_out_of_a_relation() {
    let (world, relation) = World::with_logged_db(1);
    world.advance(MINUTE);
    world.ok(|tx| tx.destroy_relation(&relation));
    world.run("db/0");
    assert_eq!(waits(&world, &id::<orchstate::UnitId>("db/0")), "");
    world.step("log/0", "departed db/0");
    world.step("log/0", "broken db");
    world.relate("db", "log");
    assert_eq!(
        waits(&world, &id::<orchstate::UnitId>("db/0")),
        "since 01, unit log/0 has not been removed"
    );
}
