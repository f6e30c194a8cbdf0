//! Faults that people have met in other orchestrators, each reduced to a short sequence.

use std::sync::Barrier;

use orchstate::{
    Error, FleetError, HookOutcome, InstanceStatus, Life, Machine, MachineStatus, Nonce,
};

use crate::world::*;

#[test]
fn of_racing_provisioners_exactly_one_wins() {
    let world = World::new();
    let machine = world.add_machine();
    let barrier = Barrier::new(4);
    let race = |instance: &'static str| {
        let nonce = Nonce::random();
        barrier.wait();
        let result = (world.state).transact(|tx| tx.set_provisioned(&machine, instance, &nonce));
        (instance, nonce, result)
    };
    let attempts = std::thread::scope(|scope| {
        (["i-1", "i-2", "i-3", "i-4"].map(|instance| scope.spawn(move || race(instance))))
            .map(|thread| thread.join().unwrap())
    });

    let row = world.view().machine(&machine).unwrap();
    assert_eq!(attempts.iter().filter(|(.., r)| r.is_ok()).count(), 1);
    for (instance, nonce, result) in attempts {
        assert_eq!(row.check_provisioned(&nonce), result.is_ok());
        assert_eq!(*row.instance().unwrap() == instance, result.is_ok());
        if let Err(error) = result {
            let (machine, instance) = (machine.clone(), row.instance().unwrap().clone());
            let expected = FleetError::AlreadyProvisioned { machine, instance };
            assert_eq!(error, Error::Fleet(expected));
        }
    }
}

#[test]
fn a_delayed_retry_of_provisioning_changes_nothing() {
    let world = World::new();
    let (machine, nonce) = (world.add_machine(), Nonce::random());
    world.ok(|tx| tx.set_provisioned(&machine, "i-1", &nonce));
    assert_error!(
        world.refused(|tx| tx.set_provisioned(&machine, "i-1", &nonce)),
        AlreadyProvisioned,
        "cannot provision machine 0: it is already provisioned with instance i-1",
    );
}

// Launchpad 1866828.
#[test]
fn application_settings_wait_for_the_principals_own_subordinate() {
    let (world, relation) = World::with_logged_db(1);
    world.lead("log/0");
    world.announce("log/0", relation, "ready");
    world.settle();

    world.add_unit("db");
    assert_eq!(world.run("db/1"), ["install", "created log", "start"]);
    for hook in ["install", "created db"] {
        world.step("log/1", hook);
        world.announce("log/0", relation, hook);
        assert_eq!(world.run("db/1"), [""; 0]);
    }
    world.step("log/1", "start");
    let hooks = ["joined log/1", "changed log/1", "changed log"];
    assert_eq!(world.run("db/1"), hooks);
}

// Launchpad 1695335.
#[test]
fn an_instance_status_reaches_watchers() {
    let world = World::new();
    let machine = world.add_machine();
    let mut watcher = world.state.watch_all();
    assert!(woke(&mut watcher));
    world.ok(|tx| tx.set_instance_status(&machine, InstanceStatus::Running, ""));

    let event = watcher.try_recv().unwrap().unwrap();
    assert_eq!(event.iter().count(), 1);
    let row = event.rows::<Machine>().next().unwrap().new.unwrap();
    assert_eq!(row.instance_status().value(), InstanceStatus::Running);
    assert_eq!(row.status().value(), MachineStatus::Pending);
    assert_eq!(*row, world.view().machine(&machine).unwrap());
}

// Launchpad 1612836.
#[test]
fn an_agent_that_boots_before_its_nonce_is_recorded_can_retry() {
    let world = World::new();
    let (machine, nonce) = (world.add_machine(), Nonce::random());
    let early = world.refused(|tx| tx.authenticate_machine(&machine, &nonce));
    assert_error!(early, NotProvisioned);

    world.ok(|tx| tx.set_provisioned(&machine, "i-1", &nonce));
    assert_eq!(world.view().authenticate_machine(&machine, &nonce), Ok(()));
    let impostor = world.refused(|tx| tx.authenticate_machine(&machine, &Nonce::random()));
    assert_error!(impostor, WrongInstance);
}

// Launchpad 1671588.
#[test]
fn removing_a_machine_never_stops_an_instance_that_another_uses() {
    let world = World::new();
    let (failed, healthy) = (world.add_machine(), world.add_machine());
    world.ok(|tx| tx.set_provisioned(&healthy, "i", &Nonce::random()));
    assert_error!(
        world.refused(|tx| tx.set_provisioned(&failed, "i", &Nonce::random())),
        InstanceInUse,
        "cannot record instance i: it belongs to machine 1",
    );

    // The cloud still labels the instance with the machine that it was first started for.
    let label = world.label(&failed);
    let plan = || world.view().provisioner_plan([(id("i"), label.clone())]);
    world.ok(|tx| tx.force_machine(&failed));
    assert!(plan().stop().is_empty());
    world.ok(|tx| tx.remove_machine(&failed));
    assert!(plan().is_empty());
}

// Launchpad 1914829.
#[test]
fn a_start_that_was_retried_leaks_no_instance() {
    let world = World::new();
    let machine = world.add_machine();
    let running = ["i1", "i2"].map(|instance| (id(instance), world.label(&machine)));
    assert!(
        world
            .view()
            .provisioner_plan(running.clone())
            .stop()
            .is_empty()
    );
    world.ok(|tx| tx.set_provisioned(&machine, "i2", &Nonce::random()));
    assert_eq!(world.view().provisioner_plan(running).stop(), ["i1"]);
}

// Launchpad 1686696.
#[test]
fn a_relation_to_another_principal_does_not_keep_a_subordinate_alive() {
    let (world, with_db) = World::with_logged_db(1);
    world.deploy(provider("web"), 1);
    let with_web = world.relate("web", "log");
    let mut ran = world.settle();
    assert_eq!(world.units(), ["db/0", "log/0", "log/1", "web/0"]);

    world.ok(|tx| tx.destroy_relation(&with_web));
    ran.extend(world.settle());
    assert_eq!(world.units(), ["db/0", "log/0", "web/0"]);
    let view = world.view();
    assert!(view.relation(&with_web).is_err());
    assert_eq!(view.unit(&id("log/0")).unwrap().life(), Life::Alive);
    assert!(view.entered_relations(&id("log/0")).eq([&with_db]));
    assert!(!ran.iter().any(|hook| hook.starts_with("log/0")), "{ran:?}");
}

// Launchpad 1902544.
#[test]
fn adding_a_relation_again_says_that_the_old_one_is_still_dying() {
    let (world, old) = World::with_web_and_db();
    world.lead("db/0");
    world.publish("db/0", old, "stale");
    world.announce("db/0", old, "stale");
    world.ok(|tx| tx.destroy_relation(&old));
    let failed = world.fail("web/0", "departed db/0");
    world.settle();
    assert_error!(
        world.refused(|tx| tx.add_relation("web", "db")),
        RelationExists,
        r#"cannot add the relation "web:client db:server": the old one is still dying, as relation 0"#,
    );

    world.ok(|tx| tx.retry_hook(failed.id()));
    world.settle();
    let new = world.relate("web", "db");
    world.settle();
    assert_ne!(new, old);
    let (view, web) = (world.view(), id("web/0"));
    assert!(
        view.unit_settings(&web, &new, &id("db/0"))
            .unwrap()
            .is_empty()
    );
    assert!(
        view.application_settings(&web, &new, &id("db"))
            .unwrap()
            .is_empty()
    );
}

// Launchpad 1998282.
#[test]
fn a_dying_unit_leaves_its_peers_last() {
    let world = World::new();
    world.deploy(with_peers(provider("db")), 2);
    world.deploy(requirer("app"), 1);
    world.relate("db", "app");
    world.settle();
    let ring = id("0");
    world.publish("db/0", ring, "address");
    world.ok(|tx| tx.destroy_application(&id("db")));

    let teardown = |peer| ["departed app/0", "broken app", peer, "stop", "remove"];
    assert_eq!(world.run("db/0"), teardown("departed db/1"));
    for hook in &teardown("departed db/0")[..3] {
        let claimed = world.claim("db/1", hook);
        let settings = world.view().unit_settings(&id("db/1"), &ring, &id("db/0"));
        assert_eq!(settings.unwrap().get("key"), Some("address"));
        world.succeed(&claimed);
    }
    assert_eq!(world.run("db/1"), ["stop", "remove"]);
}

// Launchpad 1469731.
#[test]
fn a_removed_leader_gives_up_its_lease() {
    let world = World::new();
    world.deploy(provider("a"), 2);
    world.lead("a/0");
    world.settle();
    world.ok(|tx| tx.destroy_unit(&id("a/0")));
    let while_dying = world.refused(|tx| tx.claim_leadership(&id("a/1"), MINUTE));
    assert_error!(while_dying, LeadershipHeld);

    world.settle();
    assert_eq!(world.view().next_deadline(), None);
    assert_eq!(*world.lead("a/1").holder(), id("a/1"));
}

// Launchpad 1723184.
#[test]
fn a_unit_that_lost_its_lease_is_not_told_that_it_leads() {
    let (world, relation) = World::with_web_and_db();
    world.add_unit("db");
    world.settle();
    world.lead("db/0");
    world.advance(MINUTE);
    world.lead("db/1");

    assert_eq!(world.settle(), ["db/1 leader-elected"]);
    world.publish("web/0", relation, "hello");
    let hook = world.claim("db/0", "changed web/0");
    let outcome = HookOutcome::succeeded().application_settings(&relation, [("key", "late")]);
    assert_error!(
        world.refused(|tx| tx.report_hook(hook.id(), outcome)),
        NotLeader,
        "cannot write the application's settings: unit db/0 is not the leader",
    );
}
