//! Requests that arrive while another is in progress.

use orchstate::Phase;
use serde_json::json;

use crate::world::{NOTHING, World, id_of, spec};

#[test]
fn an_unstarted_resource_is_created_from_the_newest_template() {
    let with = |v, kind| spec(json!({"A": {}, "B": {"v": v, "type": kind, "depends_on": "A"}}));
    let mut world = World::creating(with(1, "Old"));
    world.run_holding("create A-1");
    assert_eq!(
        world.update(with(2, "New")).run(),
        ["create A-1", "create B-1"]
    );
    assert_eq!(world.objects["B-1"].properties["v"], 2);
    let b = world.state.snapshot().resource(&world.stack, "B").unwrap();
    assert_eq!((b.resource_type(), b.replaces()), ("New", None));
}

#[test]
fn only_what_depends_on_an_action_in_flight_waits_for_it() {
    let with = |v| spec(json!({"A": {"v": v}, "B": {"v": v, "depends_on": "A"}, "C": {"v": v}}));
    let mut world = World::created(with(1));
    world.update(with(2)).run_holding("update A-1");
    assert_eq!(
        world.update(with(3)).run_holding("update A-1"),
        ["update C-1"]
    );
    assert_eq!(world.run(), ["update A-1", "update A-1", "update B-1"]);
    assert_eq!(world.objects["A-1"].properties["v"], 3);
}

#[test]
fn unclaimed_actions_are_withdrawn_and_leave_no_trace() {
    let mut world = World::created(spec(json!({"A": {"v": 1}, "B": {}})));
    world.update(spec(json!({"A": {"v": 2}, "C": {}})));
    assert!(world.state.snapshot().has_actions_to_claim());
    assert_eq!(
        world.update(spec(json!({"A": {"v": 1}, "B": {}}))).run(),
        NOTHING
    );
    assert_eq!(
        world.listing(),
        ["A-1 CREATE_COMPLETE", "B-1 CREATE_COMPLETE"]
    );
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
fn a_superseded_failure_does_not_fail_the_newer_request() {
    let mut world = World::creating(spec(json!({"A": {}})));
    world.claim(1);
    world.update(spec(json!({"A": {}}))).fail(0, false);
    assert_eq!(world.run(), ["create A-2", "delete A-1"]);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

/// Heat once hung here, with a second object.
#[test]
fn a_superseded_needs_replacement_replaces_nothing() {
    let mut world = World::created(spec(json!({"A": {"fixed": 1}})));
    world.update(spec(json!({"A": {"fixed": 2}}))).claim(1);
    assert_eq!(world.roll_back().run(), ["update A-1: needs replacement"]);
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
    assert_eq!(world.listing(), ["A-1 UPDATE_COMPLETE"]);
}

/// Heat can create B twice and keep both.
#[test]
fn a_resource_deleted_during_a_rollback_is_created_once() {
    for delete_ends_first in [true, false] {
        let mut world = World::created(spec(json!({"A": {"v": 1}, "B": {"depends_on": "A"}})));
        world
            .update(spec(json!({"A": {"v": 2}})))
            .run_holding("delete B-1");
        world.roll_back().claim(9);
        world.succeed(usize::from(!delete_ends_first));
        assert_eq!(world.run().last().unwrap(), "create B-2");
        assert_eq!(world.alive(), ["A-1", "B-2"]);
        assert_eq!(
            world.listing(),
            ["A-1 UPDATE_COMPLETE", "B-2 CREATE_COMPLETE"]
        );
    }
}

#[test]
fn a_delete_waits_for_a_create_in_flight_and_then_deletes_its_object() {
    let resources = json!({"A": {}, "B": {"link": id_of("A")}, "C": {"depends_on": "B"}});
    let mut world = World::creating(spec(resources));
    world.run_holding("create B-1");
    assert_eq!(world.delete().run_holding("create B-1"), NOTHING);
    assert_eq!(world.run(), ["create B-1", "delete B-1", "delete A-1"]);
    assert_eq!(
        (world.phase(), world.objects.len()),
        (Phase::DELETE_COMPLETE, 0)
    );
}

#[test]
fn a_cancelled_request_starts_nothing_more_and_is_not_rolled_back() {
    let with = |fixed| spec(json!({"A": {"fixed": fixed}, "B": {"fixed": fixed}}));
    let mut world = World::created(with(1));
    world.update(with(2).rollback(true)).claim(1);
    world.request(|tx, id| tx.cancel_stack(id)).unwrap();
    assert_eq!(world.run(), ["update A-1: needs replacement"]);
    assert_eq!(world.phase(), Phase::UPDATE_FAILED);
    assert_eq!(world.reason(), "it was cancelled");
    assert_eq!(
        world.listing(),
        ["A-1 UPDATE_COMPLETE", "B-1 CREATE_COMPLETE"]
    );
}

#[test]
fn a_stack_keeps_only_its_current_template_and_the_last_that_it_reached() {
    let with = |v| spec(json!({"A": {"v": v}}));
    let mut world = World::created(with(0));
    world.update(with(1)).claim(1);
    for v in 2..20 {
        world.update(with(v));
    }
    let kept = |world: &World| {
        ["templates", "members", "previous_members"].map(|t| world.rows(&format!("orchstate.{t}")))
    };
    assert_eq!(kept(&world), [2, 1, 1]);
    world.succeed(0);
    assert_eq!(world.listing(), ["A-1 UPDATE_COMPLETE"]);
    world.run();
    assert_eq!(kept(&world), [1, 1, 0]);
}

#[test]
fn a_cancelled_request_still_lists_what_it_has_deleted_as_heat_does() {
    let mut world = World::created(spec(json!({"A": {}, "B": {"depends_on": "A"}})));
    assert_eq!(
        world.update(spec(json!({}))).run_holding("delete A-1"),
        ["delete B-1"]
    );
    assert_eq!(
        world.cancel().listing(),
        ["A-1 DELETE_IN_PROGRESS", "B-1 DELETE_COMPLETE"]
    );
}
