//! A listing stops only what is surely ours and surely unused.

use orchstate::work::WorkError;
use orchstate::{Blocker, Error, FleetError, InstanceStatus, Life, Machine, Nonce, State};

use super::listed;
use crate::world::{MINUTE, World, assert_error, id, provider, texts, ubuntu};

#[test]
fn an_id_that_the_cloud_gives_to_another_state_is_left_alone() {
    let (world, other) = (World::new(), World::another());
    let (start, _) = world.started("i-1");
    let listing = [other.started("i-1").1];
    world.ok(|tx| tx.force_machine(start.machine()));
    let plan = world.reconcile(&listing);
    assert!(plan.stop().is_empty());
    assert_eq!(
        (plan.unknown(), plan.remove()),
        (&[id("i-1")][..], &[id("0")][..])
    );
}

#[test]
fn a_copy_that_shares_the_cloud_and_its_original_stop_nothing_of_each_other() {
    let (original, copy) = (World::new(), World::another());
    original.add_machine();
    copy.state.restore(&*original.image()).unwrap();
    let listing = [
        original.record(&original.start(), "i-1"),
        copy.record(&copy.start(), "i-2"),
    ];
    for (world, others) in [(original, "i-2"), (copy, "i-1")] {
        let plan = world.reconcile(&listing);
        assert!(plan.is_empty() && plan.unknown() == [others]);
    }
}

#[test]
fn fifty_crashes_between_starting_and_recording_leave_one_instance_that_can_log_in() {
    let mut world = World::new();
    let (machine, mut cloud) = (world.add_machine(), Vec::new());
    for boot in 0..50 {
        // For the first few boots the listing lags.
        let listing = Vec::from_iter(
            cloud
                .iter()
                .map(|start| listed(start, "i-1"))
                .filter(|_| boot > 5),
        );
        assert!(world.reconcile(&listing).stop().is_empty());
        cloud.extend(world.ok(|tx| tx.claim_starts(9)));
        let image = world.image();
        world.advance(MINUTE * 10);
        world.state = world.clock.builder().seed(boot + 2).build().unwrap();
        world.state.restore(&*image).unwrap();
    }
    assert_eq!(cloud.len(), 1);
    world
        .view()
        .authenticate_machine(&machine, cloud[0].nonce())
        .unwrap();
}

#[test]
fn recording_an_adopted_instance_succeeds_and_recording_its_twin_does_not() {
    let world = World::new();
    world.add_machine();
    let start = world.start();
    let listing = [listed(&start, "i-1"), listed(&start, "i-2")];
    let plan = world.reconcile(&listing);
    assert!(plan.adopt() == ["i-1"] && plan.stop().is_empty());
    world.no_op(|tx| tx.set_provisioned(start.machine(), "i-1", start.nonce()));
    let twin = world.refused(|tx| tx.set_provisioned(start.machine(), "i-2", start.nonce()));
    assert_error!(twin, AlreadyProvisioned);
    let plan = world.reconcile(&listing);
    assert_eq!(
        (plan.stop(), plan.label_of(&id("i-2"))),
        (&[id("i-2")][..], start.label())
    );
    assert_ne!(plan.label_of(&id("i-1")), start.label());
}

#[test]
fn an_instance_with_its_machines_own_label_is_never_adopted() {
    let world = World::new();
    let machine = world.add_machine();
    drop(world.start());
    let plan = world.reconcile(&[(id("i-1"), world.label(&machine))]);
    assert!(plan.is_empty() && plan.unknown().is_empty());
}

#[test]
fn an_instance_is_missing_once_listings_have_lacked_it_for_five_minutes_and_until_it_returns() {
    let world = World::new();
    let (start, instance) = world.started("i-1");
    let status = || {
        world
            .view()
            .machine(start.machine())
            .unwrap()
            .instance_status()
            .value()
    };
    world.advance(MINUTE * 60);
    for _ in 0..5 {
        assert!(world.reconcile(&[]).missing().is_empty() && status() == InstanceStatus::Running);
        world.clock.step_forward(MINUTE * 60);
        world.advance(MINUTE);
        world.ok(|tx| tx.expire());
    }
    let plan = world.reconcile(&[]);
    assert!(plan.is_empty() && plan.missing() == [id("0")] && status() == InstanceStatus::Missing);
    assert_eq!(
        world.view().blockers(start.machine()).unwrap(),
        [Blocker::InstanceMissing(id("i-1"))]
    );
    world.no_op(|tx| tx.reconcile_instances([]).map(drop));

    assert!(
        world.reconcile(&[instance]).missing().is_empty() && status() == InstanceStatus::Running
    );
    assert!(world.reconcile(&[]).missing().is_empty() && world.blockers(&start).is_empty());
}

#[test]
fn a_listing_that_is_empty_by_mistake_destroys_nothing_and_loses_no_instance_to_stop() {
    let world = World::new();
    let [(alive, kept), (dead, unwanted)] = ["i-1", "i-2"].map(|instance| world.started(instance));
    world.ok(|tx| tx.force_machine(dead.machine()));
    let before = world.view().machine(alive.machine()).unwrap();
    assert!(world.reconcile(&[]).stop().is_empty());
    world.advance(MINUTE * 10);
    let plan = world.reconcile(&[kept, unwanted]);
    assert!(plan.stop() == ["i-2"] && plan.missing().is_empty());
    assert_eq!(
        world
            .view()
            .machine(alive.machine())
            .unwrap()
            .modified_revision(),
        before.modified_revision()
    );
}

#[test]
fn after_going_back_no_instance_of_the_lost_history_or_of_an_unfinished_start_is_stopped() {
    for reconciles_first in [false, true] {
        let world = World::new();
        let (old, old_instance) = world.started("i-old");
        world.add_machine();
        let (unfinished, backup) = (world.start(), world.image());
        let mut listing = vec![old_instance, world.record(&unfinished, "i-unfinished")];
        listing.extend((0..35).map(|number| world.started(&format!("i-{number}")).1));

        world.state.restore_backup(&*backup).unwrap();
        match reconciles_first {
            true => assert_eq!(world.reconcile(&listing).adopt(), ["i-unfinished"]),
            false => listing.push(world.record(&world.start(), "i-again")),
        }
        listing.push(world.started("i-new").1);
        let plan = world.reconcile(&listing);
        assert!(plan.stop().is_empty());
        assert_eq!(plan.unknown().len(), 35 + usize::from(!reconciles_first));

        world.ok(|tx| tx.force_machine(old.machine()));
        assert_eq!(world.reconcile(&listing).stop(), ["i-old"]);
    }
}

#[test]
fn a_start_that_gets_the_id_of_a_vanished_instance_fails_and_its_instance_is_stopped_after_the_next()
 {
    let world = World::new();
    let (vanished, _) = world.started("i-1");
    world.add_machine();
    let clashing = world.start();
    let refusal =
        world.refused(|tx| tx.set_provisioned(clashing.machine(), "i-1", clashing.nonce()));
    assert_error!(refusal, InstanceInUse);
    let mut listing = vec![listed(&clashing, "i-1")];
    assert!(world.reconcile(&listing).is_empty());
    assert!(
        world.blockers(&clashing)[0].ends_with("its instance has the id that machine 0 records")
    );

    world.advance(MINUTE * 5);
    listing.push(world.record(&world.start(), "i-2"));
    let plan = world.reconcile(&listing);
    assert!(plan.stop() == ["i-1"] && plan.label_of(&id("i-1")) == clashing.label());
    assert_eq!(plan.missing(), [vanished.machine().clone()]);
}

#[test]
fn a_machine_that_on_change_refuses_holds_up_no_other() {
    let world = World::built_from(State::builder().on_change::<Machine>(|_, change| {
        let dies = change
            .new
            .is_some_and(|machine| machine.life() == Life::Dead);
        match dies && change.key.to_string() == "0" {
            true => Err(WorkError::refused("it is on loan").into()),
            false => Ok(()),
        }
    }));
    let listing = ["i-1", "i-2"].map(|instance| world.started(instance).1);
    world.ok(|tx| {
        ["0", "1"]
            .into_iter()
            .try_for_each(|it| tx.destroy_machine(&id(it)))
    });
    let plan = world.reconcile(&listing);
    assert_eq!(
        Vec::from_iter(plan.refused()),
        [(&id("0"), "it is on loan")]
    );
    assert_eq!(plan.mark_dead(), [id("1")]);
    assert_eq!(world.reconcile(&listing).stop(), ["i-2"]);
}

#[test]
fn a_machine_that_was_made_for_a_unit_goes_with_its_last_unit_or_container() {
    let world = World::new();
    let hosts = world.add_machine();
    world.ok(|tx| {
        let db = tx.add_application(provider("db"))?;
        let units = [
            tx.add_unit(&db)?,
            tx.add_unit(&db)?,
            tx.add_unit(&db)?,
            tx.add_unit(&db)?,
        ];
        let made = tx.add_machine_for(&units[0], ubuntu())?;
        tx.assign_unit(&units[1], &made)?;
        tx.add_machine_for(&units[2], ubuntu().inside(&made, "lxd"))?;
        tx.assign_unit(&units[3], &hosts)
    });
    let lives = || {
        Vec::from_iter(
            world
                .view()
                .machines()
                .map(|it| format!("{} {}", it.id(), it.life())),
        )
    };
    for unit in ["db/0", "db/1", "db/3"] {
        world.ok(|tx| tx.destroy_unit(&id(unit)));
    }
    assert_eq!(lives(), ["0 alive", "1 alive", "1/lxd/0 alive"]);
    world.ok(|tx| tx.destroy_unit(&id("db/2")));
    assert_eq!(lives(), ["0 alive", "1 alive", "1/lxd/0 dying"]);
    while !world.reconcile(&[]).is_empty() {}
    assert_eq!(texts(world.view().machines().map(|it| it.id())), ["0"]);
}

#[cfg(feature = "yaml")]
#[test]
fn a_bundle_whose_applications_are_removed_at_once_leaves_no_machine_to_start() {
    use orchstate::testing::FleetOperation;

    let world = World::new();
    assert!(world.ok(|tx| FleetOperation::DeployBundle { units: 3 }.apply(tx)));
    assert!(world.view().machines().next().is_some());
    for application in world.view().applications() {
        world.ok(|tx| tx.destroy_application(application.name()));
    }
    assert!(world.ok(|tx| tx.claim_starts(9)).is_empty());
    while !world.reconcile(&[]).is_empty() {}
    assert_eq!(world.view().machines().count(), 0);
}

#[test]
fn a_dead_injected_machine_gives_up_an_id_that_the_cloud_has_given_to_a_start() {
    let world = World::new();
    let injected = world.ok(|tx| tx.inject_machine(ubuntu(), "i-1", &Nonce::random()));
    world.ok(|tx| tx.force_machine(&injected));
    world.add_machine();
    let listing = [listed(&world.start(), "i-1")];
    assert_eq!(world.reconcile(&listing).remove(), [injected]);
    assert_eq!(world.reconcile(&listing).adopt(), ["i-1"]);
}

#[test]
fn a_machine_that_is_destroyed_while_missing_does_not_show_as_missing_once_it_is_listed() {
    let world = World::new();
    let (start, instance) = world.started("i-1");
    drop(world.reconcile(&[]));
    world.advance(MINUTE * 10);
    assert_eq!(world.reconcile(&[]).missing(), [id("0")]);
    world.ok(|tx| tx.destroy_machine(start.machine()));
    drop(world.reconcile(&[instance]));
    let machine = world.view().machine(start.machine()).unwrap();
    assert_ne!(machine.instance_status().value(), InstanceStatus::Missing);
}

#[test]
fn a_machine_that_was_provisioned_by_hand_is_missing_once_its_id_has_gone_to_another_start() {
    let world = World::new();
    let injected = world.ok(|tx| tx.inject_machine(ubuntu(), "i-1", &Nonce::random()));
    world.add_machine();
    let listing = [listed(&world.start(), "i-1")];
    assert!(world.reconcile(&listing).missing().is_empty());
    world.clock.advance(5 * MINUTE);
    let plan = world.reconcile(&listing);
    assert_eq!(plan.missing(), [injected]);
    assert!(plan.stop().is_empty() && plan.unknown() == ["i-1"]);
}

#[test]
fn a_start_of_a_lost_history_or_of_another_machine_provisions_nothing() {
    let world = World::new();
    let backup = world.image();
    world.add_machine();
    let lost = world.start();
    world.state.restore_backup(&*backup).unwrap();
    let machine = world.add_machine();
    let own = world.start();
    world.add_machine();
    for foreign in [lost, world.start()] {
        let refused =
            (world.state).transact(|tx| tx.set_provisioned(&machine, "i-1", foreign.nonce()));
        assert!(matches!(
            refused,
            Err(Error::Fleet(FleetError::ForeignNonce { .. }))
        ));
    }
    world.record(&own, "i-2");
}
