//! `update-status`, statuses, addresses, ports, the gate's blocker, and a `changed` that is given up.

use orchstate::fleet::{Address, AddressScope, Charm};
use orchstate::{ApplicationSpec, Blocker, Endpoint, RelationId, UnitId, WorkloadStatus};
use serde_json::json;

use super::locks::crowd;
use crate::world::*;

#[test]
fn missed_ticks_give_one_update_status_after_all_else() {
    let (world, relation) = World::with_web_and_db();
    world.ok(|tx| tx.set_update_status_period(Some(MINUTE)));
    world.no_op(|tx| tx.set_update_status_period(Some(MINUTE)));
    world.publish("db/0", relation, "new");
    let failed = world.fail("web/0", "changed db/0");
    (0..1000).for_each(|_| world.pass(MINUTE));
    world.ok(|tx| tx.retry_hook(failed.id()));
    assert_eq!(world.run("web/0"), ["changed db/0", "update-status"]);

    world.pass(MINUTE / 2);
    assert_eq!(world.run("web/0"), [""; 0]);
    world.pass(MINUTE / 2);
    assert_eq!(world.run("web/0"), ["update-status"]);
    world.ok(|tx| tx.set_update_status_period(None));
    assert_eq!(
        (world.settle().len(), world.view().next_deadline()),
        (0, None)
    );
}

#[test]
fn update_status_comes_only_between_start_and_dying() {
    let world = crowd(1);
    world.ok(|tx| tx.set_update_status_period(Some(MINUTE)));
    world.pass(MINUTE);
    assert_eq!(world.run("db/0"), ["install", "start"]);
    world.pass(MINUTE);
    assert_eq!(
        world.view().next_hook(&id("db/0")).unwrap().unwrap().name(),
        "update-status"
    );
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    assert_eq!(world.run("db/0"), ["stop", "remove"]);
    assert_eq!(world.view().next_deadline(), None);
}

#[test]
fn a_started_unit_that_has_set_no_status_is_unknown() {
    let world = crowd(2);
    let status = |unit| {
        world
            .view()
            .unit(&id(unit))
            .unwrap()
            .workload_status()
            .value()
    };
    assert_eq!(status("db/0"), WorkloadStatus::Waiting);
    world.ok(|tx| tx.set_workload_status(&id("db/1"), WorkloadStatus::Waiting, ""));
    world.settle();
    assert_eq!(
        [status("db/0"), status("db/1")],
        [WorkloadStatus::Unknown, WorkloadStatus::Waiting]
    );
}

fn move_machine(world: &World, address: &str) {
    let addresses = [
        Address::new("192.0.2.1", AddressScope::Public),
        Address::new(address, AddressScope::Cloud),
    ];
    world.ok(|tx| tx.set_addresses(&id("0"), addresses));
}

fn addresses_of_db(world: &World, reader: &str) -> [String; 2] {
    let settings = world
        .view()
        .unit_settings(&id(reader), &id::<RelationId>("0"), &id("db/0"))
        .unwrap();
    ["private-address", "ingress-address"].map(|key| settings.get(key).unwrap().into())
}

#[test]
fn settings_start_with_the_addresses_and_follow_them_after_config_changed() {
    let world = World::new();
    let charm = Charm::new("db").endpoint(Endpoint::provider("server", "sql"));
    world.deploy(ApplicationSpec::new("db").charm(charm), 1);
    world.deploy(requirer("web"), 1);
    move_machine(&world, "10.0.0.1");
    world.relate("db", "web");
    world.settle();
    assert_eq!(addresses_of_db(&world, "web/0"), ["10.0.0.1"; 2]);

    move_machine(&world, "10.0.0.2");
    let mut hook = world.enter("db/0", "config-changed");
    assert_eq!(addresses_of_db(&world, "web/0"), ["10.0.0.1"; 2]);
    assert_eq!(
        hook.call("network-get server")["ingress-addresses"],
        json!(["10.0.0.2", "192.0.2.1"])
    );
    assert_eq!(hook.call("unit-get public-address"), "192.0.2.1");
    hook.call("relation-set -r 0 ingress-address=db.example");
    hook.succeed();
    assert_eq!(addresses_of_db(&world, "web/0"), ["10.0.0.2", "db.example"]);
    assert_eq!(world.settle(), ["web/0 changed db/0"]);
}

#[test]
fn the_implicit_side_has_addresses_too() {
    let world = crowd(1);
    let host = Endpoint::requirer("host", "juju-info").container_scoped();
    world.deploy(ApplicationSpec::new("log").subordinate().endpoint(host), 0);
    move_machine(&world, "10.0.0.1");
    world.relate("db", "log");
    world.settle();
    assert_eq!(addresses_of_db(&world, "log/0"), ["10.0.0.1"; 2]);
    move_machine(&world, "10.0.0.2");
    assert_eq!(addresses_of_db(&world, "log/0"), ["10.0.0.2"; 2]);
    assert_eq!(world.settle(), ["log/0 changed db/0"]);
}

#[test]
fn ports_open_and_close_for_endpoints_and_never_overlap_on_a_machine() {
    let world = crowd(2);
    world.settle();
    let mut hook = world.prod("db/0");
    for line in [
        "open-port 8000-8010/udp",
        "open-port icmp",
        "open-port --endpoints server 443",
        "open-port 22",
        "close-port 22/tcp",
    ] {
        hook.call(line);
    }
    assert_eq!(
        hook.call("opened-ports --endpoints"),
        json!(["443/tcp (server)", "8000-8010/udp (*)", "icmp (*)"])
    );
    assert!(
        hook.refuse("close-port 8005/udp")
            .contains("overlaps 8000-8010/udp")
    );
    for line in ["open-port 80", "open-port icmp", "close-port icmp"] {
        let refusal = hook.refuse(&format!("{line} --endpoints gone"));
        assert!(refusal.contains("not declared"), "{refusal}");
    }
    hook.succeed();
    assert!(
        world
            .refuse("db/1", "open-port 400-500")
            .contains("which unit db/0 has open")
    );
    world.call("db/1", "open-port 443/udp");
    assert_eq!(
        world.view().model_status().units[1].ports[0]
            .range()
            .to_string(),
        "443/udp"
    );
}

#[test]
fn a_range_is_refused_if_it_overlaps_any_of_many_and_the_refusal_changes_nothing() {
    let world = crowd(1);
    world.settle();
    let mut hook = world.prod("db/0");
    for first in (100..1000).step_by(100) {
        hook.call(&format!(
            "open-port --endpoints server {first}-{}",
            first + 10
        ));
    }
    let opened = hook.call("opened-ports --endpoints");
    for range in [
        "510-520", "490-500", "505", "450-550", "500-505", "500-520", "1-65535",
    ] {
        for tool in ["open-port", "close-port"] {
            assert!(
                hook.refuse(&format!("{tool} {range}")).contains("overlaps"),
                "{tool} {range}"
            );
        }
    }
    assert_eq!(hook.call("opened-ports --endpoints"), opened);
    for line in [
        "open-port 511-599",
        "open-port 500-510",
        "open-port 505/udp",
    ] {
        hook.call(line);
    }
    hook.succeed();
    assert_eq!(world.view().model_status().units[0].ports.len(), 11);
}

#[test]
fn blockers_name_a_closed_gate_and_the_unit_that_it_waits_for() {
    let world = crowd(1);
    world.deploy(requirer("web"), 1);
    let relation = world.relate("db", "web");
    world.run("web/0");
    world.step("db/0", "install");
    world.step("db/0", "created web");
    world.lead("db/0");
    world.step("db/0", "leader-elected");
    world.announce("db/0", relation, "new");
    world.fail("db/0", "start");
    let blockers = world.view().blockers(&id::<UnitId>("web/0")).unwrap();
    assert_eq!(
        blockers,
        [Blocker::Gate {
            relation,
            unit: Some(id("db/0"))
        }]
    );
    assert_eq!(
        blockers[0].to_string(),
        "the gate of relation 0 is closed until it has joined unit db/0"
    );
}

#[test]
fn the_changed_after_joined_is_not_retried_once_its_relation_is_ending() {
    let (world, relation) = World::with_web_and_db();
    world.add_unit("db");
    world.run("db/1");
    world.step("web/0", "joined db/1");
    let failed = world.fail("web/0", "changed db/1");
    world.ok(|tx| tx.retry_hook(failed.id()));
    let failed = world.fail("web/0", "changed db/1");
    world.ok(|tx| tx.destroy_relation(&relation));
    world.ok(|tx| tx.retry_hook(failed.id()));
    assert_eq!(
        world.run("web/0"),
        ["departed db/0", "departed db/1", "broken db"]
    );
}
