//! Constraints, from their text to the provisioner.

use orchstate::fleet::Constraints;

use crate::world::*;

#[test]
fn they_have_one_spelling_and_read_back() {
    let read: Constraints =
        id(" spaces=a,^b  root-disk=0.0001T cpu-cores=02 mem=100 allocate-public-ip=T arch= ");
    let spelling = "allocate-public-ip=true arch= cores=2 mem=100M root-disk=105M spaces=a,^b";
    assert_eq!(read.to_string(), spelling);
    assert_eq!((read.root_disk(), read.get("arch")), (Some(105), None));
    assert_eq!(
        serde_json::from_value::<Constraints>(spelling.into()).unwrap(),
        read
    );
    assert!(serde_json::from_value::<Constraints>("mem=1 mem=2".into()).is_err());
}

#[test]
fn what_is_unknown_repeated_or_malformed_is_refused() {
    for text in [
        "ram=4G",
        "mem",
        "cores=1 cpu-cores=2",
        "cores=1.5",
        "mem=-1",
        "mem=4GB",
        "mem=NaN",
        "mem=1e30P",
        "arch=z80",
        "container=jail",
        "zones=a,,b",
        "allocate-public-ip=yes",
    ] {
        assert_error!(text.parse::<Constraints>().unwrap_err(), Malformed);
    }
    assert_error!(
        format!("tags={}", "a".repeat(5000))
            .parse::<Constraints>()
            .unwrap_err(),
        TooLong
    );
}

#[test]
fn a_unit_keeps_its_applications_over_the_models_and_passes_them_to_its_machine() {
    let world = World::new();
    world.ok(|tx| tx.set_model_constraints(id("cores=1 mem=1G zones=a")));
    world.deploy(provider("db").constraints(id("cores=4 zones=")), 0);
    let early = world.ok(|tx| tx.add_unit(&id("db")));
    world.ok(|tx| tx.set_constraints(&id("db"), id("mem=2G")));
    let late = world.ok(|tx| tx.add_unit(&id("db")));
    world.ok(|tx| tx.add_machine_for(&early, ubuntu()));
    let machine = world.ok(|tx| tx.add_machine_for(&late, ubuntu().constraints(id("cores=8"))));
    world.add_machine();
    let starts = world.ok(|tx| tx.claim_starts(9));
    assert_eq!(
        texts(starts.iter().map(|start| start.constraints())),
        [
            "cores=4 mem=1024M",
            "cores=8 mem=2048M zones=a",
            "cores=1 mem=1024M zones=a"
        ]
    );
    assert_eq!(world.view().unit(&late).unwrap().machine(), Some(&machine));
    assert_error!(
        world.refused(|tx| tx.add_machine_for(&late, ubuntu())),
        AlreadyAssigned
    );
}

#[test]
fn a_subordinate_a_dying_application_and_another_architecture_are_refused() {
    let world = World::new();
    let refused = |name| world.refused(|tx| tx.set_constraints(&id(name), id("arch=arm64")));
    world.deploy(provider("db").constraints(id("arch=amd64")), 1);
    world.deploy(subordinate("log"), 0);
    world.settle();
    assert_error!(refused("db"), OtherArchitecture);
    world.ok(|tx| tx.set_constraints(&id("db"), id("")));
    assert_error!(refused("db"), OtherArchitecture);
    assert_error!(refused("log"), Subordinate);
    assert_error!(
        world.refused(|tx| tx.add_application(subordinate("x").constraints(id("mem=1")))),
        Subordinate
    );
    world.ok(|tx| tx.destroy_application(&id("db")));
    assert_error!(refused("db"), NotAlive);
}
