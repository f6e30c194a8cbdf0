//! Rollbacks, going back by hand, and trying again.

use std::time::Duration;

use orchstate::{Outcome, Phase, StackSpec, View};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, spec};

fn shop(engine: u32, web: u32) -> StackSpec {
    spec(json!({"db": {"fixed": engine}, "web": {"v": web, "link": id_of("db")}}))
}

#[test]
fn a_rollback_after_a_cancelled_mistake_leaves_the_database_alone() {
    let with = |v| spec(json!({"db": {}, "web": {"v": v}}));
    let mut world = World::created(with(1));
    world.update(spec(json!({"web": {"v": 1}}))).cancel();
    world
        .update(with(2).rollback(true))
        .run_failing("update web-1");
    assert_eq!(world.run(), ["update web-1"]);
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
    assert_eq!(world.alive(), ["db-1", "web-1"]);
    assert!(
        !world
            .state
            .snapshot()
            .resource(&world.stack, "db")
            .unwrap()
            .is_current()
    );

    // It stays until a later request, which may want it after all.
    assert_eq!(world.update(with(1)).run(), NOTHING);
    assert_eq!(
        world.listing(),
        ["db-1 CREATE_COMPLETE", "web-1 UPDATE_COMPLETE"]
    );
}

#[test]
fn going_back_after_a_failed_replacement_finds_the_original() {
    let mut world = World::created(shop(15, 1));
    world.update(shop(16, 1)).run_failing("update web-1");
    assert_eq!(
        world.foresee(|view, id| view.preview_update(id, &shop(15, 1))),
        [
            "keep db",
            "delete db: another record serves the name",
            "update web: its last update failed"
        ],
    );
    assert_eq!(
        world.update(shop(15, 1)).run(),
        ["update web-1", "delete db-2"]
    );
    assert_eq!(world.objects["web-1"].properties["link"], "db-1");
}

#[test]
fn every_existing_object_is_offered_an_update_before_a_new_one_is_made() {
    let with =
        |fixed, v| spec(json!({"db": {"fixed": fixed, "v": v}, "web": {"link": id_of("db")}}));
    let mut world = World::created(with(15, 1));
    world.update(with(16, 1)).run_failing("update web-1");
    assert_eq!(
        world.foresee(|view, id| view.preview_update(id, &with(15, 2)))[..2],
        [
            "update db: changes fixed, v",
            "unknown db: it may serve the name instead"
        ],
    );
    assert_eq!(
        world.update(with(15, 2)).run_holding("update web-1"),
        ["update db-2: needs replacement", "update db-1"],
    );
    world.fail(0, false);
    assert_eq!(
        world.update(with(17, 2)).run()[..3],
        [
            "update db-1: needs replacement",
            "update db-2: needs replacement",
            "create db-3"
        ],
    );
}

#[test]
fn a_request_that_fails_or_is_cancelled_early_has_deleted_nothing() {
    let next = || spec(json!({"A": {"fixed": 2}, "C": {"v": 2}}));
    for cancels in [true, false] {
        let mut world = World::created(spec(json!({"A": {"fixed": 1}, "B": {}, "C": {"v": 1}})));
        world.update(next()).run_holding("update C-1");
        match cancels {
            true => drop(world.cancel()),
            false => world.fail(0, false),
        }
        world.run();
        assert_eq!(world.alive(), ["A-1", "A-2", "B-1", "C-1"]);
    }
}

#[test]
fn once_the_template_is_reached_no_failure_or_timeout_rolls_it_back() {
    for times_out in [true, false] {
        let mut world = World::created(shop(15, 1));
        let next = shop(16, 1).rollback(true).timeout(Duration::from_secs(9));
        world.update(next).run_holding("delete db-1");
        match times_out {
            true => assert_eq!(world.wait(9), 1),
            false => world.fail(0, false),
        }
        assert_eq!(world.phase(), Phase::UPDATE_FAILED);
        assert_eq!(world.objects["web-1"].properties["link"], "db-2");
    }
}

#[test]
fn a_rollback_goes_to_the_last_template_that_was_reached() {
    let mut world = World::created(shop(15, 1));
    world.update(shop(15, 2)).run_failing("update web-1");
    world
        .update(shop(15, 3))
        .update(shop(15, 4))
        .roll_back()
        .run();
    assert_eq!(world.objects["web-1"].properties["v"], 1);
}

#[test]
fn a_rollback_keeps_what_an_earlier_request_made_and_what_that_uses() {
    let with = |link| spec(json!({"old": {"link": link}, "new": {}, "web": {"v": 2}}));
    let mut world = World::created(spec(json!({"web": {"v": 1}})));
    world
        .update(spec(json!({"old": {}, "web": {"v": 2}})))
        .run_failing("update web-1");
    world.update(with(id_of("new"))).run_failing("update web-1");
    assert_eq!(
        world.foresee(View::preview_rollback),
        [
            r#"keep new: an object of "old" that stays may use it"#,
            "keep old: it is older than the request that is rolled back",
            "update web: its last update failed",
        ],
    );
    assert_eq!(world.roll_back().run(), ["update web-1"]);
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
    assert_eq!(world.required_by("new"), ["old"]);
    assert_eq!(world.repair().run(), ["delete old-1", "delete new-1"]);
}

#[test]
fn a_rollback_that_has_to_replace_an_older_object_keeps_that() {
    let mut world = World::created(shop(15, 1));
    world
        .update(shop(15, 2).rollback(true))
        .run_failing("update web-1");
    world
        .answer("update web-1", Outcome::needs_replacement())
        .run();
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
    assert_eq!(world.alive(), ["db-1", "web-1", "web-2"]);
}

#[test]
fn a_rollback_that_is_asked_for_after_deletes_makes_those_objects_again() {
    let mut world = World::created(spec(json!({"A": {}, "B": {}})));
    world.update(spec(json!({}))).run_failing("delete A-1");
    assert_eq!(world.roll_back().run(), ["create A-2", "create B-2"]);
    assert_eq!(
        world.listing(),
        [
            "A-1 DELETE_FAILED",
            "A-2 CREATE_COMPLETE",
            "B-2 CREATE_COMPLETE"
        ]
    );
}

#[test]
fn a_create_can_be_rolled_back_while_it_runs_and_after_it_failed() {
    let resources = || spec(json!({"A": {}, "B": {"depends_on": "A"}, "C": {"depends_on": "B"}}));
    let mut world = World::creating(resources());
    world.run_holding("create B-1");
    assert_eq!(
        world.roll_back().run(),
        ["create B-1", "delete B-1", "delete A-1"]
    );
    assert_eq!(
        (world.phase(), world.listing()),
        (Phase::ROLLBACK_COMPLETE, vec![])
    );

    assert_eq!(world.retry().phase(), Phase::CREATE_IN_PROGRESS);
    world.run_failing("create B-2");
    assert_eq!(world.roll_back().run(), ["delete B-2", "delete A-2"]);
    assert_eq!(world.update(spec(json!({"A": {}}))).run(), ["create A-3"]);
}

#[test]
fn a_failed_rollback_goes_on_and_still_deletes_what_its_request_made() {
    for again in [World::roll_back, World::retry] {
        let mut world = World::created(shop(15, 1));
        world
            .update(shop(16, 1).rollback(true))
            .run_failing("update web-1");
        assert_eq!(
            world.run_failing("update web-1").phase(),
            Phase::ROLLBACK_FAILED
        );
        assert_eq!(again(&mut world).run(), ["update web-1", "delete db-2"]);
    }
}

#[test]
fn a_failed_request_is_tried_again_with_its_parameters_and_its_rollback() {
    let sections = json!({"parameters": {"v": {"type": "number"}}});
    let with = |v: u32| {
        crate::world::spec_with(sections.clone(), json!({"A": {"v": {"get_param": "v"}}}))
            .parameter("v", v)
    };
    let mut world = World::created(with(1));
    world
        .update(with(2).rollback(true))
        .run_failing("update A-1")
        .run();
    world.restart();
    assert_eq!(world.foresee(View::preview_retry), ["update A: changes v"]);
    assert_eq!(
        world.retry().run_failing("update A-1").phase(),
        Phase::ROLLBACK_IN_PROGRESS
    );
    world.run();
    assert_eq!(world.retry().run(), ["update A-1"]);
    assert_eq!(
        world
            .state
            .snapshot()
            .stack_parameter(&world.stack, "v")
            .unwrap(),
        2
    );
    assert_eq!(world.objects["A-1"].properties["v"], 2);

    assert_eq!(
        world.delete().run_failing("delete A-1").retry().run(),
        ["delete A-1"]
    );
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
}

#[test]
fn there_is_nothing_to_undo_or_retry_after_success_and_nothing_to_repair_before_it() {
    let mut world = World::created(shop(15, 1));
    assert_eq!(
        world.refusal(|tx, id| tx.retry_stack(id)),
        r#"cannot retry stack "test": it is CREATE_COMPLETE"#,
    );
    assert!(
        world
            .refusal(|tx, id| tx.roll_back_stack(id))
            .starts_with("cannot roll back")
    );
    world.update(shop(15, 2));
    assert!(
        world
            .refusal(|tx, id| tx.retry_stack(id))
            .ends_with("UPDATE_IN_PROGRESS")
    );
    assert!(
        world
            .cancel()
            .refusal(|tx, id| tx.repair_stack(id))
            .ends_with("UPDATE_FAILED")
    );
    world.delete().run_failing("delete web-1");
    assert!(
        world
            .refusal(|tx, id| tx.roll_back_stack(id))
            .ends_with("DELETE_FAILED")
    );
    world.delete().run();
    assert!(
        world
            .refusal(|tx, id| tx.retry_stack(id))
            .ends_with("DELETE_COMPLETE")
    );
}
