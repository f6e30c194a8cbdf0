//! Failures, the updates that follow them, rollbacks and timeouts.

use std::time::Duration;

use orchstate::{Effect, Outcome, Phase, Timestamp};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, spec};

fn a(v: u32, fixed: u32) -> orchstate::StackSpec {
    spec(json!({"A": {"v": v, "fixed": fixed}}))
}

fn after_a_failed_update() -> World {
    let mut world = World::created(a(1, 1));
    world.update(a(2, 1)).run_failing("update A-1");
    assert_eq!(world.listing(), ["A-1 UPDATE_FAILED"]);
    world
}

#[test]
fn the_first_failure_fails_the_stack_and_withdraws_what_is_unclaimed() {
    let resources = json!({"A": {}, "B": {}, "C": {}, "D": {"depends_on": "B"}});
    let mut world = World::creating(spec(resources));
    world.claim(2);
    world.fail(0, false);
    assert_eq!(world.phase(), Phase::CREATE_FAILED);
    assert_eq!(
        world.reason(),
        r#"cannot create resource "A": the cloud said no"#
    );
    assert_eq!(world.run(), ["create B-1"]);
    assert_eq!(
        world.listing(),
        [
            "A-1 CREATE_FAILED",
            "B-1 CREATE_COMPLETE",
            "C INIT_COMPLETE",
            "D INIT_COMPLETE"
        ],
    );
    assert_eq!(
        (world.phase(), world.rows("actions")),
        (Phase::CREATE_FAILED, 0)
    );
}

#[test]
fn a_failed_create_is_replaced_and_what_it_left_is_deleted() {
    let mut world = World::creating(a(1, 1));
    world.claim(1);
    world.fail(0, true);
    assert_eq!(
        world.update(a(1, 1)).run_holding("delete A-1"),
        ["create A-2"]
    );
    assert_eq!(world.in_flight[0].physical_id(), Some("A-1"));
    world.run();
    assert_eq!(world.alive(), ["A-2"]);
}

/// As happens where an object's id is its name, and a create finishes what an earlier one began.
#[test]
fn an_object_that_its_replacement_took_over_is_not_deleted() {
    let mut world = World::creating(a(1, 1));
    world.claim(1);
    world.fail(0, true);
    world.update(a(1, 1)).claim(1);
    let create = world.in_flight.remove(0);
    world.report(&create, Outcome::created("A-1"));
    assert_eq!(world.run(), NOTHING);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    assert_eq!(world.listing(), ["A-2 CREATE_COMPLETE"]);
    assert_eq!(world.delete().claim(9)[0].physical_id(), Some("A-1"));
}

#[test]
fn a_replacement_that_failed_on_its_original_does_not_take_that_with_it() {
    let mut world = World::created(a(1, 1));
    world.update(a(1, 2)).run_holding("create A-2");
    let create = world.in_flight.remove(0);
    world.report(&create, Outcome::failed("it exists").physical_id("A-1"));
    let snapshot = world.state.snapshot();
    let preview = snapshot.preview_update(&world.stack, &a(1, 1)).unwrap();
    let effects = preview.entries().iter().map(|entry| entry.effect());
    assert!(effects.eq([Effect::Keep, Effect::Retain]));
    assert_eq!(world.update(a(1, 1)).run(), NOTHING);
    assert_eq!(world.listing(), ["A-1 UPDATE_COMPLETE"]);
}

#[test]
fn a_failed_create_without_a_physical_id_is_still_deleted() {
    let mut world = World::creating(a(1, 1));
    let delete = world.run_failing("create A-1").delete().claim(1).remove(0);
    assert_eq!(
        (world.label(&delete), delete.physical_id()),
        ("delete A-1".into(), None)
    );
}

#[test]
fn a_failed_update_is_followed_by_another_even_if_nothing_differs() {
    let mut world = after_a_failed_update();
    let action = world.update(a(1, 1)).claim(9).remove(0);
    assert!(action.follows_failure());
    assert_eq!(action.previous_properties(), Some(action.properties()));
    assert_eq!(world.run(), ["update A-1"]);
    assert_eq!(world.listing(), ["A-1 UPDATE_COMPLETE"]);
    assert_eq!(world.update(a(1, 1)).run(), NOTHING);
}

#[test]
fn updates_can_fail_again_and_again_without_a_replacement() {
    let mut world = after_a_failed_update();
    for _ in 0..3 {
        assert!(world.update(a(2, 1)).claim(9)[0].follows_failure());
        world.fail(0, true);
        assert_eq!(world.listing(), ["A-1 UPDATE_FAILED"]);
    }
}

#[test]
fn an_update_that_follows_a_failure_can_be_withdrawn_or_superseded() {
    let mut world = after_a_failed_update();
    assert!(world.update(a(3, 1)).update(a(4, 2)).claim(9)[0].follows_failure());
    assert_eq!(
        world.update(a(5, 1)).succeed(0),
        "update A-1: needs replacement"
    );
    assert_eq!(world.listing(), ["A-1 UPDATE_FAILED"]);
    assert!(world.claim(9)[0].follows_failure());
    world.update(a(6, 1)).succeed(0);
    assert!(!world.claim(9)[0].follows_failure());
    world.run();
    assert_eq!(world.objects["A-1"].properties["v"], 6);
}

#[test]
fn a_rollback_mends_the_failed_resource_in_place() {
    let mut world = World::created(a(1, 1));
    world.update(a(2, 1).rollback(true)).claim(1);
    world.fail(0, true);
    assert_eq!(world.phase(), Phase::ROLLBACK_IN_PROGRESS);
    assert_eq!(world.run(), ["update A-1"]);
    assert_eq!(world.objects["A-1"].properties["v"], 1);
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
    assert_eq!(
        world.reason(),
        r#"cannot update resource "A": the cloud said no"#
    );
}

#[test]
fn a_healthy_original_is_preferred_to_its_failed_replacement() {
    let mut world = World::created(a(1, 1));
    world.update(a(1, 2)).run_failing("create A-2");
    assert_eq!(world.update(a(1, 1)).run(), ["delete A-2"]);
    let kept = world.state.snapshot().resource(&world.stack, "A").unwrap();
    assert_eq!(
        (kept.physical_id(), kept.replaced_by()),
        (Some("A-1"), None)
    );
}

#[test]
fn an_original_whose_update_failed_is_preferred_to_its_failed_replacement() {
    let mut world = after_a_failed_update();
    world.update(a(2, 2)).run_failing("create A-2");
    assert_eq!(world.listing(), ["A-1 UPDATE_FAILED", "A-2 CREATE_FAILED"]);
    assert_eq!(world.update(a(1, 1)).run(), ["update A-1", "delete A-2"]);
}

#[test]
fn an_original_whose_update_failed_is_preferred_to_an_unstarted_replacement() {
    let mut world = after_a_failed_update();
    world.update(a(2, 2)).claim(1);
    world.succeed(0);
    assert_eq!(world.listing(), ["A-1 UPDATE_FAILED", "A INIT_COMPLETE"]);
    assert_eq!(world.update(a(1, 1)).run(), ["update A-1"]);
    assert_eq!(world.listing(), ["A-1 UPDATE_COMPLETE"]);
}

#[test]
fn a_resource_whose_update_failed_is_deleted_before_its_old_and_its_new_dependency() {
    let with = |fixed| spec(json!({"A": {"fixed": fixed}, "B": {"link": id_of("A")}}));
    let mut world = World::created(with(1));
    world.update(with(2)).run_failing("update B-1");
    assert_eq!(world.delete().run_holding("delete B-1"), NOTHING);
    assert_eq!(world.required_by("A"), ["B", "B"]);
    assert_eq!(world.run(), ["delete B-1", "delete A-1", "delete A-2"]);
}

#[test]
fn a_failed_rollback_or_delete_is_not_rolled_back_and_a_delete_can_be_repeated() {
    let mut world = World::created(a(1, 1));
    world
        .update(a(2, 1).rollback(true))
        .run_failing("update A-1");
    assert_eq!(world.run_failing("update A-1").run(), NOTHING);
    assert_eq!(world.phase(), Phase::ROLLBACK_FAILED);
    assert_eq!(world.delete().run_failing("delete A-1").run(), NOTHING);
    assert_eq!(world.phase(), Phase::DELETE_FAILED);
    assert_eq!(world.delete().run(), ["delete A-1"]);
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
}

#[test]
fn a_long_reason_is_cut_short() {
    let mut world = World::creating(a(1, 1));
    let action = world.claim(1).remove(0);
    world.report(&action, Outcome::failed("é".repeat(1 << 20)));
    let record = world.state.snapshot().resource(&world.stack, "A").unwrap();
    assert_eq!(record.reason(), "é".repeat(2048) + "…");
}

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_timeout_fails_the_stack_and_a_late_report_is_still_stored() {
    let resources = json!({"A": {}, "B": {"depends_on": "A"}});
    let mut world = World::creating(spec(resources).timeout(MINUTE));
    world.claim(1);
    let due = world.state.snapshot().next_deadline();
    assert_eq!(due, Some(Timestamp::UNIX_EPOCH + MINUTE));
    assert_eq!(
        (world.wait(59), world.phase()),
        (0, Phase::CREATE_IN_PROGRESS)
    );
    assert_eq!((world.wait(1), world.phase()), (1, Phase::CREATE_FAILED));
    assert_eq!(world.reason(), "it timed out after 1m");
    assert_eq!(world.run(), ["create A-1"]);
    assert_eq!(world.listing(), ["A-1 CREATE_COMPLETE", "B INIT_COMPLETE"]);
}

#[test]
fn a_rollback_after_a_timeout_gets_as_long_again() {
    let mut world = World::created(a(1, 1));
    world
        .update(a(2, 1).rollback(true).timeout(MINUTE))
        .claim(1);
    assert_eq!(
        (world.wait(60), world.phase()),
        (1, Phase::ROLLBACK_IN_PROGRESS)
    );
    assert_eq!(
        (world.wait(59), world.phase()),
        (0, Phase::ROLLBACK_IN_PROGRESS)
    );
    assert_eq!((world.wait(1), world.phase()), (1, Phase::ROLLBACK_FAILED));
}

#[test]
fn a_timeout_ends_with_its_request() {
    let mut world = World::created(a(1, 1).timeout(MINUTE));
    assert_eq!(world.state.snapshot().next_deadline(), None);
    world.update(a(2, 1).timeout(MINUTE)).update(a(3, 1));
    assert_eq!(
        (world.wait(600), world.phase()),
        (0, Phase::UPDATE_IN_PROGRESS)
    );
    world.update(a(2, 1).timeout(Duration::MAX));
    assert_eq!(world.wait(1 << 32), 0);
    (world.request(|tx, id| tx.delete_stack_within(id, MINUTE))).unwrap();
    assert_eq!((world.wait(60), world.phase()), (1, Phase::DELETE_FAILED));
}

#[test]
fn the_update_after_a_failure_goes_on_with_the_replacement_that_exists() {
    let with = |fixed| spec(json!({"A": {"fixed": fixed}, "B": {"link": id_of("A")}}));
    let mut world = World::created(with(1));
    world.update(with(2)).run_failing("update B-1");
    assert_eq!(world.update(with(2)).run(), ["update B-1", "delete A-1"]);
}
