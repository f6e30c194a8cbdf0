//! Machines: ids, provisioning, life, statuses and the provisioner's plan.

use orchstate::{
    FleetError, InstanceId, InstanceStatus, Job, Life, MachineId, MachineSpec, MachineStatus,
    Nonce, ProvisionerPlan, Snapshot,
};

use crate::world::*;

fn add_container(world: &World, parent: &str, kind: &str) -> MachineId {
    world.ok(|tx| tx.add_machine(ubuntu().inside(&id(parent), kind)))
}

/// Each instance has the label that `labelled` gave the machine of this id, if it gave any.
fn plan(world: &World, labelled: &Snapshot, running: &[(&str, &str)]) -> ProvisionerPlan {
    let label = |text: &str| {
        labelled
            .machine(&id(text))
            .map_or(id(text), |row| row.label())
    };
    let running = (running.iter()).map(|(instance, machine)| (id(instance), label(machine)));
    world.view().provisioner_plan(running)
}

fn life(world: &World, machine: &MachineId) -> Life {
    world.view().machine(machine).unwrap().life()
}

#[test]
fn ids_count_without_gaps_and_are_never_reused() {
    let world = World::new();
    let first = world.add_machine();
    world.state.begin().unwrap().add_machine(ubuntu()).unwrap();
    world.ok(|tx| tx.force_machine(&first));
    world.ok(|tx| tx.remove_machine(&first));
    assert_eq!(texts([first, world.add_machine()]), ["0", "1"]);
}

#[test]
fn containers_count_per_parent_and_type_and_sort_after_their_parent() {
    let world = World::new();
    (0..11).for_each(|_| drop(world.add_machine()));
    for (parent, kind) in [("2", "lxd"), ("2", "kvm"), ("2", "lxd"), ("2/lxd/0", "lxd")] {
        add_container(&world, parent, kind);
    }
    let view = world.view();
    let all = texts(view.machines().map(|machine| machine.id()));
    let inside = ["2/kvm/0", "2/lxd/0", "2/lxd/0/lxd/0", "2/lxd/1"];
    assert_eq!(all[2..8], [&["2"], &inside[..], &["3"]].concat());
    assert_eq!(all.last().unwrap(), "10");
    assert_eq!(texts(view.containers(&id("2")).map(|m| m.id())), inside);
}

#[test]
fn a_malformed_id_or_an_empty_nonce_is_refused() {
    let too_deep = format!("0{}", "/lxd/0".repeat(100_000));
    let malformed = [
        "", "01", "+1", "-1", " 1", "1/", "1/lxd", "1/LXD/0", "1//0", "1/lxd/00", "١",
    ];
    for text in [&malformed[..], &["18446744073709551616", &too_deep]].concat() {
        let error = text.parse::<MachineId>().unwrap_err();
        assert!(error.to_string().len() < 500);
        assert_error!(error, Malformed);
    }
    assert_error!("".parse::<Nonce>().unwrap_err(), Empty);
    assert_error!("".parse::<InstanceId>().unwrap_err(), Empty);
}

#[test]
fn a_machine_needs_a_base_and_distinct_jobs() {
    let world = World::new();
    let add = |spec| world.refused(|tx| tx.add_machine(spec));
    assert_error!(
        add(MachineSpec::new("").jobs([])),
        Empty,
        "cannot use an empty base"
    );
    assert_error!(add(ubuntu().jobs([])), NoJobs);
    assert_error!(add(ubuntu().jobs([Job::HostUnits; 2])), RepeatedJob);
}

#[test]
fn a_container_needs_an_alive_parent_that_supports_its_type() {
    let world = World::new();
    let add = |parent, kind| world.refused(|tx| tx.add_machine(ubuntu().inside(&id(parent), kind)));
    let (picky, dying) = (world.add_machine(), world.add_machine());
    world.ok(|tx| tx.set_supported_containers(&picky, &["kvm"]));
    world.ok(|tx| tx.destroy_machine(&dying));

    assert_error!(add("7", "lxd"), NotFound, "cannot find machine 7");
    assert_error!(add("0", ""), Empty);
    assert_error!(add("0", "kvm2"), Malformed);
    assert_error!(add("0", "lxd"), UnsupportedContainer);
    assert_error!(add("1", "lxd"), NotAlive);
    assert_eq!(add_container(&world, "0", "kvm"), id("0/kvm/0"));
}

#[test]
fn containers_nest_sixteen_deep() {
    let world = World::new();
    let nest = |parent: MachineId, _| add_container(&world, &parent.to_string(), "lxd");
    let deepest = (0..16).fold(world.add_machine(), nest);
    assert_eq!(id::<MachineId>(&deepest.to_string()), deepest);
    let error = world.refused(|tx| tx.add_machine(ubuntu().inside(&deepest, "lxd")));
    assert_error!(error, NestedTooDeep);
}

#[test]
fn provisioning_errors_come_in_order() {
    let world = World::new();
    let machine = world.add_machine();
    let provision = |machine, instance| {
        world.refused(|tx| tx.set_provisioned(&id(machine), instance, &Nonce::random()))
    };
    assert_error!(provision("9", "i"), NotFound);
    world.provision(&machine);
    assert_error!(provision("0", "i"), AlreadyProvisioned);
    world.ok(|tx| tx.destroy_machine(&machine));
    assert_error!(provision("0", ""), Empty);
    assert_error!(provision("0", "i"), NotAlive);
    world.ok(|tx| tx.mark_machine_dead(&machine));
    assert_error!(provision("0", "i"), NotAlive);
    world.ok(|tx| tx.remove_machine(&machine));
    assert_error!(provision("0", "i"), NotAlive);
}

#[test]
fn only_the_recorded_nonce_checks_whatever_the_life() {
    let world = World::new();
    let (machine, nonce) = (world.add_machine(), Nonce::random());
    let checks = |nonce| {
        world
            .view()
            .machine(&machine)
            .unwrap()
            .check_provisioned(nonce)
    };
    assert!(!checks(&nonce));
    world.ok(|tx| tx.set_provisioned(&machine, "i", &nonce));
    world.ok(|tx| tx.force_machine(&machine));
    assert!(checks(&nonce));
    assert!(!checks(&Nonce::bootstrap()));
}

#[test]
fn an_injected_machine_is_provisioned_or_not_added_at_all() {
    let world = World::new();
    let nonce = Nonce::bootstrap();
    assert_eq!(nonce.as_str(), "user-admin:bootstrap");
    let machine = world.ok(|tx| tx.inject_machine(ubuntu(), "i", &nonce));
    assert!(
        world
            .view()
            .machine(&machine)
            .unwrap()
            .check_provisioned(&nonce)
    );
    assert!(plan(&world, &world.view(), &[("i", "0")]).is_empty());

    let inject = |spec, instance| world.refused(|tx| tx.inject_machine(spec, instance, &nonce));
    assert_error!(inject(ubuntu(), ""), Empty);
    assert_error!(inject(ubuntu(), "i"), InstanceInUse);
    assert_error!(
        inject(ubuntu().inside(&machine, "lxd"), "j"),
        InjectedContainer
    );
}

#[test]
fn life_only_advances_and_repeating_a_step_changes_nothing() {
    let world = World::new();
    let machine = world.add_machine();
    assert_error!(world.refused(|tx| tx.remove_machine(&machine)), NotDead);
    world.ok(|tx| tx.destroy_machine(&machine));
    world.no_op(|tx| tx.destroy_machine(&machine));
    assert_eq!(life(&world, &machine), Life::Dying);
    assert_error!(world.refused(|tx| tx.remove_machine(&machine)), NotDead);

    world.ok(|tx| tx.mark_machine_dead(&machine));
    world.no_op(|tx| tx.destroy_machine(&machine));
    assert_eq!(life(&world, &machine), Life::Dead);
    world.ok(|tx| tx.remove_machine(&machine));
    world.no_op(|tx| {
        tx.destroy_machine(&machine)?;
        tx.force_machine(&machine)?;
        tx.mark_machine_dead(&machine)?;
        tx.remove_machine(&machine)
    });
    assert_error!(world.refused(|tx| tx.destroy_machine(&id("1"))), NotFound);
    world.add_machine();
    for never in ["1/lxd/0", "2/lxd/0"] {
        assert_error!(world.refused(|tx| tx.force_machine(&id(never))), NotFound);
    }
}

#[test]
fn a_container_keeps_its_parent_alive_until_it_is_removed() {
    let world = World::new();
    let parent = world.add_machine();
    let container = add_container(&world, "0", "lxd");
    world.ok(|tx| tx.mark_machine_dead(&container));
    assert_error!(
        world.refused(|tx| tx.destroy_machine(&parent)),
        MachineOccupied,
        "cannot destroy machine 0: it still hosts machine 0/lxd/0",
    );
    assert_error!(
        world.refused(|tx| tx.mark_machine_dead(&parent)),
        MachineOccupied
    );
    world.ok(|tx| tx.remove_machine(&container));
    world.ok(|tx| tx.destroy_machine(&parent));
    assert_eq!(life(&world, &parent), Life::Dying);
}

#[test]
fn the_last_alive_controller_cannot_go_even_inside_another_machine() {
    let world = World::new();
    let controller = || ubuntu().jobs([Job::ManageModel]);
    let first = world.ok(|tx| tx.add_machine(controller()));
    assert_error!(
        world.refused(|tx| tx.destroy_machine(&first)),
        LastController
    );
    assert_error!(world.refused(|tx| tx.force_machine(&first)), LastController);
    assert_error!(
        world.refused(|tx| tx.mark_machine_dead(&first)),
        LastController
    );

    let host = world.add_machine();
    world.ok(|tx| tx.add_machine(controller().inside(&host, "lxd")));
    world.ok(|tx| tx.destroy_machine(&first));
    assert_error!(world.refused(|tx| tx.force_machine(&host)), LastController);
    world.ok(|tx| tx.mark_machine_dead(&first));
}

#[test]
fn statuses_follow_their_rules_and_a_repeat_makes_no_commit() {
    let world = World::new();
    let machine = world.add_machine();
    let refused = |status| world.refused(|tx| tx.set_machine_status(&machine, status, ""));
    assert_error!(
        refused(MachineStatus::Error),
        InvalidStatus,
        "cannot set the status of machine 0 to error: it needs a message",
    );
    world.ok(|tx| tx.set_machine_status(&machine, MachineStatus::Pending, "queued"));
    world.provision(&machine);
    assert_error!(refused(MachineStatus::Pending), InvalidStatus);

    world.ok(|tx| tx.force_machine(&machine));
    world.advance(MINUTE);
    world.ok(|tx| tx.set_machine_status(&machine, MachineStatus::Stopped, "bye"));
    world.advance(MINUTE);
    world.no_op(|tx| tx.set_machine_status(&machine, MachineStatus::Stopped, "bye"));
    let row = world.view().machine(&machine).unwrap();
    assert_eq!(
        (row.status().message(), row.status().since()),
        ("bye", at(60))
    );
    let unknown = world.refused(|tx| tx.set_instance_status(&id("5"), InstanceStatus::Running, ""));
    assert_error!(unknown, NotFound);
}

#[test]
fn the_plan_takes_a_machine_from_start_to_removal() {
    let world = World::new();
    let machine = world.add_machine();
    world.ok(|tx| tx.set_instance_status(&machine, InstanceStatus::ProvisioningError, "quota"));
    let starts = world.ok(|tx| tx.claim_starts(9));
    assert_eq!(texts(starts.iter().map(|start| start.machine())), ["0"]);

    let running = [("i-0", "0")];
    world.ok(|tx| tx.set_provisioned(&machine, "i-0", starts[0].nonce()));
    assert!(plan(&world, &world.view(), &running).is_empty());
    world.ok(|tx| tx.destroy_machine(&machine));
    assert_eq!(
        texts(plan(&world, &world.view(), &running).mark_dead()),
        ["0"]
    );
    assert!(plan(&world, &world.view(), &running).stop().is_empty());

    world.ok(|tx| tx.mark_machine_dead(&machine));
    assert_eq!(plan(&world, &world.view(), &running).stop(), ["i-0"]);
    assert!(plan(&world, &world.view(), &running).remove().is_empty());
    assert_eq!(texts(plan(&world, &world.view(), &[]).remove()), ["0"]);
}

#[test]
fn the_plan_stops_strays_and_leaves_strangers_alone() {
    let world = World::new();
    let [dead, removed, dying] = [(); 3].map(|()| world.add_machine());
    world.provision(&dead);
    let labelled = world.view();
    world.ok(|tx| {
        tx.force_machine(&dead)?;
        tx.force_machine(&removed)?;
        tx.remove_machine(&removed)?;
        tx.destroy_machine(&dying)
    });
    let running = [
        ("i-0", "99"),
        ("of-dead", "0"),
        ("of-removed", "1"),
        ("in-flight", "2"),
        ("foreign", "99"),
        ("foreign-container", "0/lxd/0"),
    ];
    // The cloud has given the Dead machine's instance id to a stranger.
    let found = plan(&world, &labelled, &running);
    assert_eq!(found.stop(), ["of-dead", "of-removed"]);
    assert_eq!(found.unknown(), ["foreign", "foreign-container", "i-0"]);
    assert_eq!(plan(&world, &labelled, &[("i-0", "0")]).stop(), ["i-0"]);
}

#[test]
fn the_instances_of_forced_containers_are_stopped_after_their_parent_is_gone() {
    let world = World::new();
    let parent = world.add_machine();
    world.provision(&add_container(&world, "0", "lxd"));
    let labelled = world.view();
    world.ok(|tx| tx.force_machine(&parent));
    assert_eq!(texts(world.view().machines().map(|m| m.id())), ["0"]);
    world.ok(|tx| tx.remove_machine(&parent));
    assert_eq!(
        plan(&world, &labelled, &[("i-0/lxd/0", "0/lxd/0")]).stop(),
        ["i-0/lxd/0"]
    );
}

#[test]
fn injecting_checks_the_base_then_the_instance_then_the_jobs_then_the_parent() {
    let world = World::new();
    let parent = world.add_machine();
    let inject = |base, instance, jobs: &[Job]| {
        let spec = MachineSpec::new(base).jobs(jobs.iter().copied());
        let spec = spec.inside(&parent, "lxd");
        world.refused(|tx| tx.inject_machine(spec, instance, &Nonce::random()))
    };
    let empty = |what| FleetError::Empty { what };
    assert_eq!(inject("", "", &[]), empty("base"));
    assert_eq!(inject("ubuntu", "", &[]), empty("instance id"));
    assert_error!(inject("ubuntu", "i", &[]), NoJobs);
    assert_error!(inject("ubuntu", "i", &[Job::HostUnits]), InjectedContainer);
}
