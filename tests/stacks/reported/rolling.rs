//! A rolling update keeps its group in service, and a large tree keeps its events.

use orchstate::stack::ActionStage;
use orchstate::{Phase, StackSpec};
use serde_json::{Value, json};

use super::{group_of, thing};
use crate::world::{NOTHING, World, spec};

/// Three members with the property `v`, which are updated by this policy.
fn rolling(v: u32, policy: Value) -> StackSpec {
    let member = json!({"type": "Thing", "properties": {"v": v}});
    let policy = json!({"update_policy": {"rolling_update": policy}});
    spec(json!({"G": group_of(3, member, policy)}))
}

#[test]
fn a_rollback_mends_the_broken_member_before_it_takes_another_out() {
    let careful = |v| rolling(v, json!({"max_batch_size": 1, "min_in_service": 2}));
    let mut world = World::created(careful(1));
    world.update(careful(2)).run_failing("update G/1-1");
    assert_eq!(world.roll_back().run_holding("update G/1-1"), NOTHING);
    assert_eq!(world.run(), ["update G/1-1", "update G/0-1"]);
}

#[test]
fn a_rolling_update_pauses_between_batches_and_not_after_the_last() {
    let paused = |v| rolling(v, json!({"max_batch_size": 1, "pause_time": 30}));
    let mut world = World::created(paused(1));
    assert_eq!(world.update(paused(2)).run(), ["update G/0-1"]);
    world.wait(29);
    assert_eq!(
        (world.run(), world.phase()),
        (vec![], Phase::UPDATE_IN_PROGRESS)
    );
    world.wait(1);
    assert_eq!(world.run(), ["update G/1-1"]);
    world.restart();
    assert_eq!(world.run(), NOTHING);
    world.wait(30);
    assert_eq!(world.run(), ["update G/2-1"]);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
fn a_batch_that_issues_no_action_is_followed_by_no_pause() {
    let paused = || rolling(1, json!({"max_batch_size": 1, "pause_time": 30}));
    let mut world = World::created(paused());
    assert_eq!(world.update(paused()).run(), NOTHING);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
#[ignore = "slow"]
fn a_large_tree_keeps_the_events_of_all_its_resources() {
    let mut world = World::creating(spec(json!({"G": group_of(1500, thing(), json!({}))})));
    for left in (0..world.claim(usize::MAX).len()).rev() {
        world.succeed(left);
    }
    let view = world.state.snapshot();
    let events = view.stack_events(&world.stack).unwrap();
    let created = events
        .filter(|event| event.path().starts_with("G/") && event.state() == Phase::CREATE_COMPLETE);
    assert_eq!(created.count(), 1500);
}

#[test]
fn blockers_show_a_pause_and_when_it_ends() {
    let paused = |v| rolling(v, json!({"max_batch_size": 2, "pause_time": 30}));
    let mut world = World::created(paused(1));
    world.update(paused(2)).claim(9);
    // The pause runs from the end of the batch.
    world.pass(5);
    assert_eq!(world.run(), ["update G/0-1", "update G/1-1"]);

    let view = world.state.snapshot();
    let blockers = view.blockers(&world.stack).unwrap();
    let end = world.state.now() + std::time::Duration::from_secs(30);
    let shown = Vec::from_iter(
        blockers
            .iter()
            .map(|blocker| (blocker.stage, blocker.until)),
    );
    assert_eq!(shown, [(ActionStage::Paused, Some(end))]);
    assert_eq!(view.next_deadline(), Some(end));

    // Only the timer ends it.
    world.pass(30);
    assert_eq!(world.run(), NOTHING);
    world.wait(0);
    assert_eq!(world.run(), ["update G/2-1"]);
    assert_eq!(world.state.snapshot().blockers(&world.stack).unwrap(), []);
}

#[test]
fn a_cancel_ends_a_pause() {
    let paused = |v| rolling(v, json!({"max_batch_size": 1, "pause_time": 30}));
    let mut world = World::created(paused(1));
    world.update(paused(2)).run();
    assert_eq!(
        world
            .cancel()
            .state
            .snapshot()
            .blockers(&world.stack)
            .unwrap(),
        []
    );
    world.wait(30);
    assert_eq!((world.run(), world.phase()), (vec![], Phase::UPDATE_FAILED));
}

#[test]
fn a_new_request_does_not_cut_a_pause_short() {
    let paused = |v| rolling(v, json!({"pause_time": 30}));
    let mut world = World::created(paused(1));
    world.update(paused(2)).claim(1);
    // It is superseded while its batch runs, then during the pause, and then it is cancelled.
    assert_eq!(world.update(paused(2)).run(), ["update G/0-1"]);
    world.wait(10);
    assert_eq!(world.update(paused(2)).run(), NOTHING);
    world.wait(10);
    assert_eq!(world.cancel().retry().run(), NOTHING);
    world.wait(10);
    assert_eq!(world.run(), ["update G/1-1"]);
}

#[test]
fn a_member_that_is_out_of_service_is_mended_without_a_pause() {
    let paused = |v| rolling(v, json!({"pause_time": 30}));
    let mut world = World::created(paused(1));
    world.update(paused(2)).run_failing("update G/0-1");
    assert_eq!(world.roll_back().run(), ["update G/0-1"]);
}

#[test]
fn a_group_that_takes_the_place_of_a_resource_can_be_rolled_back_during_a_pause() {
    let paused = json!({"update_policy": {"batch_create": {"pause_time": 60}}});
    let mut world = World::created(spec(json!({"G": {}})));
    world
        .update(spec(json!({"G": group_of(3, thing(), paused)})))
        .run();
    assert_eq!(world.roll_back().run(), ["delete G/0-1"]);
}

#[test]
fn a_drift_check_neither_ends_a_pause_nor_starts_it_again() {
    let paused = |v| rolling(v, json!({"pause_time": 30}));
    let mut world = World::created(paused(1));
    world.wait(100);
    world.update(paused(2)).run();
    world.cancel().check().run();
    assert_eq!(world.retry().run(), NOTHING);
    world.cancel().wait(30);
    world.check().run();
    assert_eq!(world.retry().run(), ["update G/1-1"]);
}

#[test]
fn members_whose_drift_checks_are_in_flight_are_still_updated_in_batches() {
    let paused = |v| rolling(v, json!({"pause_time": 30}));
    let mut world = World::created(paused(1));
    assert_eq!(world.check().claim(9).len(), 3);
    let done = world.update(paused(2)).run();
    assert!(
        done.iter()
            .filter(|action| action.starts_with("update"))
            .eq(["update G/0-1"])
    );
}

#[test]
fn members_that_an_earlier_request_is_changing_still_go_in_batches() {
    let mut world = World::created(rolling(1, json!({"max_batch_size": 1, "pause_time": 30})));
    world
        .update(rolling(2, json!({"max_batch_size": 2})))
        .claim(9);
    let done = world.roll_back().run();
    assert_eq!(done, ["update G/0-1", "update G/1-1", "update G/0-1"]);
    world.wait(30);
    assert_eq!(world.run(), ["update G/1-1"]);
}

#[test]
fn a_member_whose_old_object_is_being_deleted_is_in_service() {
    let one_by_one = |v| rolling(v, json!({"max_batch_size": 1}));
    let mut world = World::created(one_by_one(1));
    let mark = |world: &World, path| {
        let record = world.state.snapshot().resource(&world.stack, path).unwrap();
        (world.request(|tx, _| tx.mark_for_replacement(record.id(), true))).unwrap();
    };
    mark(&world, "G/0");
    world.repair().run_holding("delete G/0-1");
    mark(&world, "G/2");
    let done = world.update(one_by_one(2)).run_holding("delete G/0-1");
    assert_eq!(done.first().map(String::as_str), Some("create G/2-2"));
}
