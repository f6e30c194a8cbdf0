//! Objects that must go before their replacements are made.

use orchstate::{Outcome, Phase, StackSpec};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, spec};

fn with(fixed: u32, policy: &str) -> StackSpec {
    spec(json!({"dns": {"fixed": fixed, "deletion_policy": policy}, "web": {"link": id_of("dns")}}))
}

fn asked(spec: StackSpec) -> World {
    let mut world = World::created(with(1, "Delete"));
    world
        .update(spec)
        .answer("update dns-1", Outcome::delete_first());
    world
}

#[test]
fn the_old_object_goes_first_though_it_is_in_use() {
    let mut world = asked(with(2, "Delete"));
    world.restart();
    assert_eq!(world.run_holding("create dns-2"), ["delete dns-1"]);
    assert_eq!(
        world.in_flight[0].replaces().unwrap().physical_id(),
        Some("dns-1")
    );
    assert_eq!(world.run(), ["create dns-2", "update web-1"]);
    assert_eq!(
        world.listing(),
        ["dns-2 CREATE_COMPLETE", "web-1 UPDATE_COMPLETE"]
    );
}

#[test]
fn its_users_are_updated_even_if_the_new_object_has_the_same_id() {
    let mut world = asked(with(2, "Delete"));
    world.answer("create dns-2", Outcome::created("dns-1"));
    assert_eq!(world.run(), ["update web-1"]);
}

#[test]
fn retain_refuses_it() {
    let mut world = asked(with(2, "Retain"));
    assert_eq!(world.run(), NOTHING);
    assert_eq!(
        world.reason(),
        r#"cannot update resource "dns": its object must be deleted first, but it is retained"#,
    );
}

#[test]
fn a_rollback_refuses_it_for_an_older_object_but_not_for_one_of_its_request() {
    let a = |v| spec(json!({"A": {"v": v}}));
    let mut world = World::created(a(1));
    world.update(a(2).rollback(true)).run_failing("update A-1");
    assert_eq!(
        world.answer("update A-1", Outcome::delete_first()).run(),
        NOTHING
    );
    assert!(
        world
            .reason()
            .ends_with("older than the request that is being rolled back")
    );

    let mut world = asked(with(2, "Delete").rollback(true));
    world
        .run_failing("update web-1")
        .answer("update dns-2", Outcome::delete_first());
    assert_eq!(
        world.run(),
        ["delete dns-2", "create dns-3", "update web-1"]
    );
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
}

#[test]
fn the_answer_to_a_superseded_request_deletes_nothing() {
    let mut world = World::created(with(1, "Delete"));
    world.update(with(2, "Delete")).claim(1);
    world
        .update(with(1, "Delete"))
        .answer("update dns-1", Outcome::delete_first());
    assert_eq!(
        (world.run(), world.phase()),
        (vec![], Phase::UPDATE_COMPLETE)
    );
}

#[test]
fn a_create_can_ask_for_the_failed_object_that_it_replaces() {
    let mut world = World::creating(with(1, "Delete"));
    world.claim(1);
    world.fail(0, true);
    world
        .retry()
        .answer("create dns-2", Outcome::delete_first());
    assert_eq!(
        world.run(),
        ["delete dns-1", "create dns-3", "create web-1"]
    );
    assert_eq!(world.alive(), ["dns-3", "web-1"]);
}

#[test]
fn a_create_cannot_ask_for_a_healthy_object_whose_update_did_not() {
    let mut world = World::created(with(1, "Delete"));
    world
        .update(with(2, "Delete"))
        .answer("create dns-2", Outcome::delete_first());
    assert_eq!((world.run(), world.phase()), (vec![], Phase::UPDATE_FAILED));
}

#[test]
fn a_failed_create_that_named_the_healthy_object_does_not_get_that_deleted() {
    let mut world = World::created(with(1, "Delete"));
    let taken = Outcome::failed("the name is taken").physical_id("dns-1");
    world
        .update(with(2, "Delete"))
        .answer("create dns-2", taken);
    world
        .retry()
        .answer("create dns-3", Outcome::delete_first());
    assert_eq!(world.run_holding("create dns-4"), NOTHING);
    assert_eq!(world.alive(), ["dns-1", "web-1"]);
}

#[test]
fn a_delete_that_fails_fails_the_request_and_no_create_follows() {
    let mut world = asked(with(2, "Delete"));
    assert_eq!(world.run_failing("delete dns-1").run(), NOTHING);
    assert_eq!(
        world.listing(),
        ["dns-1 DELETE_FAILED", "web-1 CREATE_COMPLETE"]
    );
    assert_eq!(world.retry().run_holding("update dns-1"), ["check dns-1"]);
    world.answer("update dns-1", Outcome::delete_first());
    assert_eq!(
        world.run(),
        ["delete dns-1", "create dns-2", "update web-1"]
    );
}

#[test]
fn a_literal_id_that_two_types_share_gets_an_update_after_the_later_loss() {
    let chain = |fixed: u32| {
        spec(json!({
            "first": {"type": "A", "fixed": fixed},
            "user": {"target": "shared-id", "v": fixed, "depends_on": "first"},
            "second": {"type": "B", "fixed": fixed, "depends_on": "user"},
        }))
    };
    let shared = || Outcome::created("shared-id");
    let mut world = World::creating(chain(1));
    world.answer("create first-1", shared());
    world.answer("create second-1", shared());
    world.update(chain(2));
    for name in ["first", "second"] {
        world.answer(&format!("update {name}-1"), Outcome::delete_first());
        world.answer(&format!("create {name}-2"), shared());
    }
    // The user was updated between the two losses, so the next request owes it another update.
    world.run();
    assert_eq!(world.repair().run(), ["update user-1"]);
}
