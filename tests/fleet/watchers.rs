//! The ready-made watchers wake for what their readers need, and for little else.

use orchstate::{InstanceStatus, MachineStatus, WorkloadStatus};

use crate::world::*;

#[test]
fn a_machines_watcher_hears_of_that_machine_alone() {
    let world = World::new();
    let mut watcher = world.state.watch_machine(&id("1"));
    assert!(woke(&mut watcher));
    world.add_machine();
    assert!(!woke(&mut watcher));
    let machine = world.add_machine();
    assert!(woke(&mut watcher));
    world.ok(|tx| tx.set_machine_status(&machine, MachineStatus::Started, ""));
    assert!(woke(&mut watcher));
}

#[test]
fn a_provisioner_wakes_for_life_but_not_for_statuses_or_units() {
    let world = World::new();
    let mut watcher = world.state.watch_provisioning();
    let mut wakes = || woke(&mut watcher);
    assert!(wakes());
    world.deploy(provider("db"), 1);
    assert!(wakes());

    let machine = id("0");
    world.ok(|tx| {
        tx.set_machine_status(&machine, MachineStatus::Started, "")?;
        tx.set_instance_status(&machine, InstanceStatus::Running, "")?;
        tx.add_unit(&id("db"))
            .and_then(|unit| tx.assign_unit(&unit, &machine))
    });
    world.settle();
    world.ok(|tx| tx.destroy_application(&id("db")));
    assert!(!wakes());

    world.ok(|tx| tx.destroy_machine(&machine));
    assert!(wakes());
    world.run("db/0");
    assert!(!wakes());
    world.run("db/1");
    assert!(wakes());
    world.ok(|tx| tx.mark_machine_dead(&machine));
    assert!(wakes());
}

#[test]
fn an_agent_wakes_for_its_own_hooks_and_its_removal() {
    let (world, relation) = World::with_web_and_db();
    let web = id("web/0");
    let mut watcher = world.state.watch_hooks_of(&web);
    assert!(woke(&mut watcher));
    world.publish("web/0", relation, "for db");
    world.ok(|tx| tx.set_workload_status(&web, WorkloadStatus::Active, ""));
    world.settle();
    assert!(!woke(&mut watcher));

    world.publish("db/0", relation, "for web");
    assert!(woke(&mut watcher));
    let failed = world.fail("web/0", "changed db/0");
    woke(&mut watcher);
    world.ok(|tx| tx.retry_hook(failed.id()));
    assert!(woke(&mut watcher));

    world.settle();
    woke(&mut watcher);
    world.ok(|tx| tx.force_unit(&web));
    assert!(woke(&mut watcher));
}

#[test]
fn one_worker_hears_when_any_unit_has_work() {
    let (world, relation) = World::with_web_and_db();
    let mut watcher = world.state.watch_hooks();
    assert!(woke(&mut watcher));
    world.add_machine();
    assert!(!woke(&mut watcher));

    world.publish("db/0", relation, "first");
    assert!(woke(&mut watcher));
    let hook = world.claim("web/0", "changed db/0");
    woke(&mut watcher);
    world.publish("db/0", relation, "second");
    assert!(!woke(&mut watcher));
    world.succeed(&hook);
    assert!(woke(&mut watcher));
    assert_eq!(texts(world.view().units_with_hook_due()), ["web/0"]);
}
