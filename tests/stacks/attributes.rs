//! Attributes that the host has not reported.

use orchstate::{Outcome, Phase, StackSpec};
use serde_json::json;

use crate::world::{World, out_of, spec};

fn reading() -> StackSpec {
    spec(json!({"A": {}, "B": {"v": {"get_attr": ["A", "ip"]}}}))
}

#[test]
fn one_that_is_unknown_is_asked_for_with_a_check() {
    let mut world = World::created(spec(json!({"A": {}, "B": {}})));
    world.update(reading()).run_holding("check A-1");
    assert!(world.in_flight[0].attributes_read().names().eq(["ip"]));
    world.answer("check A-1", Outcome::checked().attribute("ip", "10.0.0.1"));
    assert_eq!(world.run(), ["update B-1"]);
    assert_eq!(world.objects["B-1"].properties["v"], "10.0.0.1");
}

#[test]
fn one_that_stays_unknown_fails_its_reader_and_the_next_request_asks_again() {
    let mut world = World::creating(reading());
    assert_eq!(world.run(), ["create A-1", "check A-1"]);
    assert_eq!(
        world.reason(),
        r#"cannot create resource "B": it reads attribute "ip" of "A", which the host has not reported"#,
    );
    assert_eq!(world.listing(), ["A-1 CHECK_COMPLETE", "B CREATE_FAILED"]);
    world
        .update(reading())
        .answer("check A-1", Outcome::checked().attribute("ip", 1));
    assert_eq!(world.run(), ["create B-1"]);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
fn one_that_the_host_has_set_needs_no_check() {
    let mut world = World::created(spec(json!({"A": {}, "B": {}})));
    let record = world.objects["A-1"].record;
    (world.request(|tx, _| tx.set_resource_attribute(&record, "ip", "10.0.0.1"))).unwrap();
    assert_eq!(world.update(reading()).run(), ["update B-1"]);
}

#[test]
fn one_whose_name_comes_from_another_is_asked_for_once_its_name_is_known() {
    let reader = json!({"v": {"get_attr": ["A", out_of("name")]}});
    let resources = json!({"A": {}, "B": reader, "C": reader, "name": {"v": "ip"}});
    let mut world = World::creating(spec(resources.clone()));
    world.run_holding("check A-1");
    assert!(world.in_flight[0].attributes_read().names().eq(["ip"]));
    world.answer("check A-1", Outcome::checked().attribute("ip", 1));
    assert_eq!(world.run(), ["create B-1", "create C-1"]);

    let mut world = World::creating(spec(resources));
    assert_eq!(world.run().last().unwrap(), "check A-1");
    assert_eq!(world.phase(), Phase::CREATE_FAILED);
}

#[test]
fn reading_them_all_asks_once_for_those_that_were_never_asked_for() {
    let all = || spec(json!({"A": {}, "B": {"v": {"get_attr": ["A"]}}}));
    let mut world = World::created(spec(json!({"A": {}})));
    assert_eq!(world.update(all()).run(), ["check A-1", "create B-1"]);
    assert!(world.update(all()).run().is_empty());
}

#[test]
fn an_object_that_is_missing_as_soon_as_it_is_made_is_made_again_only_once() {
    let mut world = World::creating(reading());
    world
        .answer("check A-1", Outcome::missing())
        .answer("check A-2", Outcome::missing());
    assert_eq!(world.phase(), Phase::CREATE_FAILED);
}

#[test]
fn a_map_that_serde_json_would_take_for_a_number_is_stored_as_a_map() {
    let odd = serde_json::Value::from_iter([("$serde_json::private::Number", "12")]);
    let mut world = World::creating(spec(json!({"A": {}})));
    world.answer(
        "create A-1",
        Outcome::created("A-1").attribute("out", odd.clone()),
    );
    world.restart();
    let view = world.state.snapshot();
    let record = view.resource(&world.stack, "A").unwrap();
    assert_eq!(
        view.resource_values(record.id()).unwrap().attributes()["out"],
        odd
    );
}
