//! Drift checks, missing objects and marks for replacement.

use orchstate::{Outcome, Phase, StackSpec, View};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, out_of, spec};

fn shop() -> StackSpec {
    spec(json!({"db": {"v": 1}, "web": {"link": id_of("db"), "v": out_of("db")}}))
}

#[test]
fn a_check_finds_a_missing_object_and_the_next_request_makes_it_again() {
    let mut world = World::created(shop());
    world.objects.remove("db-1");
    assert_eq!(world.check().run(), ["check db-1", "check web-1"]);
    assert_eq!(world.phase(), Phase::CHECK_FAILED);
    assert_eq!(
        world.reason(),
        r#"cannot check resource "db": its object is missing"#
    );
    assert!(
        world
            .state
            .snapshot()
            .resource(&world.stack, "db")
            .unwrap()
            .is_missing()
    );
    assert_eq!(
        world.foresee(View::preview_repair),
        [
            "create db: its object is missing",
            "update web: changes link"
        ],
    );
    assert_eq!(world.update(shop()).run(), ["create db-2", "update web-1"]);
    assert_eq!(
        world.listing(),
        ["db-2 CREATE_COMPLETE", "web-1 UPDATE_COMPLETE"]
    );
}

#[test]
fn a_check_refreshes_attributes_and_a_repair_passes_them_on() {
    let mut world = World::created(shop());
    world.objects.get_mut("db-1").unwrap().properties["v"] = 7.into();
    world.check().run();
    assert_eq!(world.phase(), Phase::CHECK_COMPLETE);
    assert_eq!(world.repair().run(), ["update web-1"]);
    assert_eq!(world.objects["web-1"].properties["v"], 7);
}

#[test]
fn a_check_that_fails_stops_no_other_and_replaces_nothing() {
    let mut world = World::created(shop());
    for _ in 0..2 {
        world.request(|tx, id| tx.check_stack(id)).ok();
        world.claim(1);
        world.fail(0, false);
    }
    assert_eq!(
        world.reason(),
        r#"cannot check resource "db": the cloud said no (and 1 more)"#
    );
    assert_eq!(world.update(shop()).run(), NOTHING);
}

#[test]
fn an_object_that_turns_up_again_is_kept() {
    let mut world = World::created(shop());
    world
        .check()
        .answer("check db-1", Outcome::missing())
        .check()
        .run();
    assert_eq!(world.repair().run(), ["update web-1"]);
    assert_eq!(world.alive(), ["db-1", "web-1"]);
}

#[test]
fn a_check_does_not_hide_a_failed_request_or_a_failed_update() {
    let a = |v| spec(json!({"A": {"v": v}}));
    let mut world = World::created(a(1));
    world.update(a(2)).run_failing("update A-1");
    let reason = world.reason();
    assert!(!world.check().claim(1)[0].follows_failure());
    world.run();
    assert_eq!(
        (world.phase(), world.reason()),
        (Phase::UPDATE_FAILED, reason)
    );
    assert!(world.roll_back().claim(1)[0].follows_failure());
}

#[test]
fn a_check_waits_for_actions_in_flight_and_yields_to_a_request() {
    let mut world = World::creating(shop());
    world.claim(1);
    assert!(
        world
            .refusal(|tx, id| tx.check_stack(id))
            .ends_with("CREATE_IN_PROGRESS")
    );
    assert_eq!(
        world.cancel().check().run_holding("check db-1"),
        ["create db-1"]
    );
    assert_eq!(world.retry().run(), ["check db-1", "create web-1"]);
    assert_eq!(world.check().cancel().phase(), Phase::CHECK_FAILED);
    assert_eq!(world.run(), NOTHING);
}

#[test]
fn an_update_can_find_its_object_missing() {
    let a = |v| spec(json!({"A": {"v": v}}));
    let mut world = World::created(a(1));
    world.objects.clear();
    assert_eq!(world.update(a(2)).run(), ["update A-1", "create A-2"]);
    assert_eq!(world.listing(), ["A-2 CREATE_COMPLETE"]);
}

#[test]
fn a_missing_external_object_fails_requests_until_it_is_back() {
    let mut world = World::created(spec(json!({"net": {"external_id": "x"}})));
    world.check().answer("check net", Outcome::missing());
    world.repair().answer("check net", Outcome::missing());
    assert_eq!(world.phase(), Phase::UPDATE_FAILED);
    assert_eq!(world.retry().run(), ["check net"]);
    assert_eq!(world.listing(), ["net CHECK_COMPLETE"]);
}

#[test]
fn a_marked_object_is_replaced_by_the_next_request_unless_the_mark_is_taken_back() {
    let mut world = World::created(shop());
    let db = world.objects["db-1"].record;
    let mark = |world: &World, marked| world.request(|tx, _| tx.mark_for_replacement(&db, marked));
    mark(&world, true).unwrap();
    mark(&world, false).unwrap();
    assert_eq!(world.repair().run(), NOTHING);
    mark(&world, true).unwrap();
    assert_eq!(
        world.foresee(View::preview_repair)[0],
        "replace db: it is marked for replacement"
    );
    assert_eq!(
        world.repair().run(),
        ["create db-2", "update web-1", "delete db-1"]
    );
    assert!(mark(&world, true).is_err());
}

#[test]
fn a_mark_waits_for_the_next_request_whatever_is_running() {
    let with = |v| spec(json!({"A": {"v": v}, "B": {"v": v, "depends_on": "A"}}));
    for rolls_back in [false, true] {
        let mut world = World::created(with(1));
        world.update(with(2)).claim(1);
        for id in world.objects.values().map(|object| object.record) {
            world
                .request(|tx, _| tx.mark_for_replacement(&id, true))
                .unwrap();
        }
        if rolls_back {
            world.roll_back();
        }
        assert_eq!(world.run().len(), 2);
        assert_eq!(world.alive(), ["A-1", "B-1"]);
        world.repair().run();
        assert_eq!(world.alive(), ["A-2", "B-2"]);
    }
}
