//! Public summaries of failures, retaining an object that another stack has adopted, and pauses in `blockers`.

use orchstate::stack::ActionStage;
use orchstate::{Outcome, Phase};
use serde_json::json;

use crate::reported::deletes::adopt;
use crate::reported::rolling::rolling;
use crate::world::{NOTHING, World, spec, spec_with};

#[test]
fn a_failures_summary_shows_where_its_reason_is_withheld() {
    let parameters = json!({"parameters": {"password": {"type": "string", "hidden": true}}});
    let app = spec_with(parameters, json!({"A": {"v": {"get_param": "password"}}}));
    let mut world = World::creating(app.parameter("password", "hunter2"));
    let failed = Outcome::failed("no host takes HUNTER2").summary("NoValidHost");
    assert_eq!(
        serde_json::from_value::<Outcome>(json!(failed)).unwrap(),
        failed
    );
    world.answer("create A-1", failed);

    let view = world.state.snapshot();
    let record = view.resource(&world.stack, "A").unwrap();
    let mut events = view.stack_events(&world.stack).unwrap();
    let event = events.rfind(|event| event.resource().is_some()).unwrap();
    for reason in [record.reason(), event.reason(), &world.reason()] {
        assert!(
            reason.contains("NoValidHost") && !reason.contains("HUNTER2"),
            "{reason}"
        );
    }
    assert_eq!(
        view.withheld_reason(record.id()),
        Some("no host takes HUNTER2")
    );
}

#[test]
fn a_delete_that_an_adopted_object_stopped_completes_once_that_object_is_retained() {
    for go_on in [World::retry, World::delete] {
        let mut world = World::created(spec(json!({"A": {}, "B": {}})));
        adopt(&mut world, "A-1");
        world.delete().run();
        assert_eq!(world.phase(), Phase::DELETE_FAILED);

        let record = world.state.snapshot().resource(&world.stack, "A").unwrap();
        world
            .request(|tx, _| tx.retain_resource(record.id()))
            .unwrap();
        go_on(&mut world).run();
        assert_eq!(
            (world.phase(), world.alive()),
            (Phase::DELETE_COMPLETE, vec!["A-1"])
        );
    }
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
