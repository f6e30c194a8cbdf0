//! Where a bundle's units go.

use orchstate::fleet::Bundle;

use super::bundle;
use crate::world::*;

/// `a` and `b`, each with this many units and these placements.
fn placed(machines: &str, a: (usize, &str), b: (usize, &str)) -> Bundle {
    let application = |(units, to)| {
        format!("{{charm: web, num_units: {units}, to: [{to}], constraints: cores=2}}")
    };
    let (a, b) = (application(a), application(b));
    bundle(&[&format!(
        "machines: {{{machines}}}\napplications: {{a: {a}, b: {b}}}"
    )])
    .unwrap()
}

/// The machines of the Alive units of `a` and then of `b`, once it is deployed.
fn deploy(world: &World, bundle: &Bundle) -> String {
    world.ok(|tx| tx.deploy_bundle(bundle));
    world.no_op(|tx| tx.deploy_bundle(bundle).map(drop));
    texts(world.view().units().map(|it| it.machine().unwrap())).join(" ")
}

#[test]
fn units_take_their_entries_in_order_and_only_some_last_entries_repeat() {
    for (machines, a, b, expected) in [
        ("10: , '9': ", (3, "10, 9"), (0, ""), "1 0 2"),
        ("", (2, "new"), (2, "'lxd:new'"), "0 1 2/lxd/0 3/lxd/0"),
        ("0: ", (2, "'kvm:0'"), (1, "0"), "0/kvm/0 1 0"),
        ("", (3, "b"), (2, ""), "0 1 2 0 1"),
        (
            "",
            (2, "'lxd:new'"),
            (3, "a/1, 'lxd:a/1'"),
            "0/lxd/0 1/lxd/0 1/lxd/0 1/lxd/1 2",
        ),
        ("", (1, ""), (2, "'lxd:a'"), "0 0/lxd/0 1/lxd/0"),
    ] {
        assert_eq!(
            deploy(&World::new(), &placed(machines, a, b)),
            expected,
            "{a:?} {b:?}"
        );
    }
}

#[test]
fn declared_machines_have_their_own_constraints_and_others_the_applications() {
    let world = World::new();
    world.add_machine();
    let machines = "0: {constraints: mem=1G, base: centos@9}";
    deploy(
        &world,
        &placed(machines, (2, "0, 'lxd:0'"), (1, "'lxd:new'")).default_base("debian@13"),
    );
    let view = world.view();
    let shown = view
        .machines()
        .skip(1)
        .map(|it| format!("{} {} {}", it.id(), it.base(), it.constraints()));
    assert_eq!(
        texts(shown),
        [
            "1 centos@9 mem=1024M",
            "1/lxd/0 debian@13 cores=2",
            "2 debian@13 cores=2",
            "2/lxd/0 debian@13 cores=2"
        ]
    );
}

#[test]
fn a_lost_unit_is_replaced_where_it_was() {
    let bundle = placed(
        "0: , 1: , 2: ",
        (3, "0, 1, 2"),
        (3, "'lxd:0', 'lxd:1', 'lxd:2'"),
    );
    let world = World::new();
    deploy(&world, &bundle);
    world.ok(|tx| {
        tx.force_unit(&id("a/0"))
            .and_then(|()| tx.force_unit(&id("b/1")))
    });
    assert_eq!(deploy(&world, &bundle), "1 2 0 0/lxd/0 2/lxd/0 1/lxd/1");
    world.ok(|tx| tx.force_unit(&id("b/0")));
    assert_eq!(deploy(&world, &bundle), "1 2 0 2/lxd/0 1/lxd/1 0/lxd/1");
}

#[test]
fn growing_follows_the_units_that_exist() {
    let world = World::new();
    deploy(&world, &placed("", (2, ""), (1, "a")));
    assert_eq!(
        deploy(&world, &placed("", (3, ""), (3, "a"))),
        "0 1 2 0 1 2"
    );
    world.ok(|tx| tx.force_machine(&id("1")));
    assert_eq!(
        deploy(&world, &placed("", (3, ""), (3, "a"))),
        "0 2 3 0 2 3"
    );
}

#[test]
fn the_caller_can_say_which_machines_exist() {
    let world = World::new();
    let [_, existing] = [(); 2].map(|()| world.add_machine());
    let bundle = placed("0: , 1: ", (2, "0, 1"), (0, ""));
    let refusal = |bundle: Bundle| {
        world
            .view()
            .preview_bundle(&bundle)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(bundle.clone().machine(7, &existing)).contains(r#"the machine "7""#));
    assert!(refusal(bundle.clone().machine(0, &id("9"))).ends_with("cannot find machine 9"));
    assert_eq!(deploy(&world, &bundle.machine(1, &existing)), "2 1");
}

#[test]
fn a_machine_is_known_by_what_its_units_were_placed_for_and_not_by_their_numbers() {
    let world = World::new();
    let bundle = placed("0: {constraints: mem=64G}", (2, "0"), (1, "0"));
    assert_eq!(deploy(&world, &bundle), "0 1 0");
    world.ok(|tx| tx.force_machine(&id("0")));
    assert_eq!(deploy(&world, &bundle), "1 2 2");
    assert_eq!(
        world.view().machine(&id("2")).unwrap().constraints().mem(),
        Some(65536)
    );

    let (world, two) = (World::new(), placed("0: , 1: ", (2, "0, 1"), (0, "")));
    deploy(&world, &two);
    world.ok(|tx| tx.force_machine(&id("0")));
    assert_eq!(deploy(&world, &two), "1 2");
    assert_eq!(
        deploy(
            &world,
            &placed("0: , 1: , 2: ", (3, "0, 1, 2"), (2, "2, 0"))
        ),
        "1 2 3 3 2"
    );
}

#[test]
fn units_that_were_added_by_hand_stand_for_the_machines_in_order() {
    let world = World::new();
    world.add_machine();
    world.deploy(orchstate::ApplicationSpec::new("a"), 2);
    assert_eq!(
        deploy(&world, &placed("0: , 1: ", (2, "0, 1"), (2, "'lxd:1', 0"))),
        "1 2 2/lxd/0 1"
    );
}

#[test]
fn a_container_that_the_caller_named_stays_that_machine_of_the_bundle() {
    let world = World::new();
    let spec = orchstate::MachineSpec::new("ubuntu@24.04").inside(&world.add_machine(), "lxd");
    let container = world.ok(|tx| tx.add_machine(spec));
    deploy(
        &world,
        &placed("0: ", (1, "0"), (0, "")).machine(0, &container),
    );
    assert_eq!(
        deploy(&world, &placed("0: ", (1, "0"), (1, "0"))),
        "0/lxd/0 0/lxd/0"
    );
}

#[test]
fn a_null_in_an_overlay_clears_a_base_and_the_machines() {
    let world = World::new();
    let files = [
        "{default-base: old, machines: {0: }, applications: {a: {charm: web, num_units: 1, to: [0], base: older}}}",
        "{machines: null, default-base: new, applications: {a: {to: null, base: null}}}",
    ];
    assert_eq!(deploy(&world, &bundle(&files).unwrap()), "0");
    assert_eq!(world.view().machine(&id("0")).unwrap().base(), "new");
}

#[test]
fn a_unit_in_a_container_beside_it_does_not_make_the_bundle_forget_that_container() {
    let world = World::new();
    let spec = orchstate::MachineSpec::new("ubuntu@24.04").inside(&world.add_machine(), "lxd");
    let container = world.ok(|tx| tx.add_machine(spec));
    let first = placed("0: ", (1, "'lxd:0'"), (1, "0"));
    deploy(&world, &first.machine(0, &container));
    assert_eq!(
        deploy(&world, &placed("0: ", (1, "'lxd:0'"), (2, "0, 0"))),
        "0/lxd/1 0/lxd/0 0/lxd/0"
    );
}
