//! Addresses, hardware, zones and tags.

use orchstate::Machine;
use orchstate::fleet::{Address, AddressScope, Hardware};
use serde_json::json;

use crate::world::{World, assert_error, texts, ubuntu, woke};

#[test]
fn what_a_provisioner_reports_shows_in_rows_events_and_the_models_status() {
    let world = World::new();
    let (start, _) = world.started("i-1");
    let (machine, mut hardware) = (start.machine(), Hardware::default());
    (hardware.cores, hardware.memory_mib) = (Some(4), Some(8192));
    let report = |tx: &mut orchstate::Transaction<'_>| {
        tx.set_addresses(machine, [Address::new("10.0.0.7", AddressScope::Cloud)])?;
        tx.set_hardware(machine, hardware.clone())?;
        tx.set_zone(machine, "north-1a")
    };
    world.ok(report);
    world.no_op(report);

    let row = world.view().machine(machine).unwrap();
    assert_eq!(row.hardware().unwrap().to_string(), "cores=4 mem=8192M");
    let (json, status) = (json!(row), world.view().model_status());
    assert_eq!(
        json["addresses"],
        json!([{"value": "10.0.0.7", "scope": "local-cloud"}])
    );
    assert_eq!(
        serde_json::from_value::<Machine>(json).unwrap().zone(),
        Some("north-1a")
    );
    assert_eq!(status.machines[0].hardware, Some(hardware));
    assert!(
        status
            .to_string()
            .contains("0        pending  10.0.0.7  i-1       north-1a"),
        "{status}"
    );
}

#[test]
fn a_tenants_machines_are_found_and_watched_by_their_tag() {
    let world = World::new();
    let mut watcher = world.state.watch_machines_tagged("tenant", "north");
    let tagged = || {
        texts(
            world
                .view()
                .machines_tagged("tenant", "north")
                .map(|it| it.id()),
        )
    };
    let ours = world.ok(|tx| tx.add_machine(ubuntu().tag("tenant", "north").tag("role", "db")));
    assert!(world.start().tags()["tenant"] == "north" && woke(&mut watcher));
    let theirs = world.ok(|tx| tx.add_machine(ubuntu().tag("tenant", "south")));
    assert!(!woke(&mut watcher) && tagged() == ["0"]);

    world.ok(|tx| {
        tx.set_tags(&theirs, [("tenant", "north")])
            .and(tx.set_tags(&ours, [("tenant", "")]))
    });
    assert!(woke(&mut watcher) && tagged() == ["1"]);
    assert!(
        world
            .view()
            .machine(&ours)
            .unwrap()
            .tags()
            .keys()
            .eq(["role"])
    );
}

#[test]
fn too_much_or_empty_text_is_refused_and_changes_nothing() {
    let world = World::new();
    let (machine, long) = (world.add_machine(), "x".repeat(256));
    let tags = |count: u32| (0..count).map(|key| (key.to_string(), "v"));
    world.ok(|tx| tx.set_tags(&machine, tags(64)));
    assert_error!(
        world.refused(|tx| tx.set_tags(&machine, tags(65))),
        TooMany,
        "cannot give a machine more than 64 tags"
    );
    let endless = std::iter::repeat(Address::new("::1", AddressScope::Machine));
    assert_error!(
        world.refused(|tx| tx.set_addresses(&machine, endless)),
        TooMany
    );
    assert_error!(
        world.refused(|tx| tx.add_machine(ubuntu().tag("", "v"))),
        Empty
    );
    assert_error!(world.refused(|tx| tx.set_zone(&machine, &long)), TooLong);
    assert_error!(
        world.refused(|tx| tx.set_tags(&machine, [("0", &long)])),
        TooLong
    );
}
