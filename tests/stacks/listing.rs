//! Listing, showing, events and outputs.

use orchstate::{Operation, Phase, Progress, ResourceFilter, StackSpec};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, out_of, spec, spec_with};

fn pair(fixed: u32) -> StackSpec {
    let a = json!({"type": "Net::Port", "fixed": fixed, "description": format!("take {fixed}")});
    spec(json!({"A": a, "B": {"link": id_of("A")}}))
}

fn shown(world: &World, name: &str) -> Phase {
    let resource = world.state.snapshot().resource(&world.stack, name);
    resource.unwrap().state()
}

/// Heat once listed the template's names, and the template of a delete is empty.
#[test]
fn resources_are_listed_and_shown_during_a_delete() {
    let mut world = World::created(pair(1));
    world.delete().run_holding("delete B-1");
    assert_eq!(
        world.listing(),
        ["A-1 CREATE_COMPLETE", "B-1 DELETE_IN_PROGRESS"]
    );
    assert_eq!(shown(&world, "A"), Phase::CREATE_COMPLETE);
    assert_eq!(shown(&world, "B"), Phase::DELETE_IN_PROGRESS);
    assert_eq!(world.required_by("A"), ["B"]);
    world.run_holding("delete A-1");
    assert_eq!(
        world.listing(),
        ["A-1 DELETE_IN_PROGRESS", "B-1 DELETE_COMPLETE"]
    );
    assert_eq!(world.required_by("A"), [""]);
    world.run();
    assert_eq!(world.listing(), NOTHING);
    assert_eq!(
        world.refusal(|tx, id| tx.resource(id, "A")),
        r#"cannot find resource "A" in stack 0"#,
    );
}

#[test]
fn resources_are_listed_during_a_delete_that_interrupts_the_create() {
    let mut world = World::creating(pair(1));
    world.run_holding("create B-1");
    assert_eq!(
        world.delete().listing(),
        ["A-1 CREATE_COMPLETE", "B-1 CREATE_IN_PROGRESS"]
    );
    assert_eq!(world.required_by("A"), ["B"]);
    world.run_holding("delete B-1");
    assert_eq!(
        world.listing(),
        ["A-1 CREATE_COMPLETE", "B-1 DELETE_IN_PROGRESS"]
    );
    assert_eq!(shown(&world, "B"), Phase::DELETE_IN_PROGRESS);
}

#[test]
fn a_current_record_is_required_by_its_dependents_created_or_not() {
    let mut world = World::creating(pair(1));
    assert_eq!(world.required_by("A"), ["B"]);
    world.run();
    assert_eq!(world.required_by("A"), ["B"]);
    let a = world.state.snapshot().resource(&world.stack, "A").unwrap();
    assert!(a.required_by().eq(["B"]));
}

#[test]
fn a_replaced_record_is_required_by_whatever_still_uses_it() {
    let mut world = World::created(pair(1));
    world.update(pair(2)).run_holding("update B-1");
    assert_eq!(world.required_by("A"), ["B", "B"]);
    world.run_holding("delete A-1");
    assert_eq!(world.required_by("A"), ["", "B"]);
}

#[test]
fn each_record_is_read_with_its_own_template() {
    let mut world = World::created(pair(1));
    world.wait(5);
    world.update(pair(2)).run_holding("create A-2");
    let listed = world.state.snapshot().resources(&world.stack).unwrap();
    assert_eq!(
        json!(listed[0]),
        json!({
            "id": listed[0].id(), "stack": 0, "stack_name": "test", "nested_in": null, "nested_stack": null,
            "parent_resource": null, "name": "A", "resource_type": "Net::Port",
            "description": "take 1", "state": "UPDATE_COMPLETE", "reason": "needs replacement",
            "physical_id": "A-1", "template": 0, "current": false, "required_by": ["B"],
            "replaces": null, "replaced_by": listed[1].id(),
            "deletion_policy": "Delete", "missing": false, "marked_for_replacement": false,
            "created_at": "1970-01-01T00:00:00Z", "updated_at": "1970-01-01T00:00:05Z",
        }),
    );
    assert_eq!(
        (listed[1].description(), listed[1].is_current()),
        ("take 2", true)
    );
    assert_eq!(shown(&world, "A"), Phase::CREATE_IN_PROGRESS);
}

#[test]
fn filters_of_one_kind_widen_and_those_of_different_kinds_narrow() {
    let mut world = World::created(pair(1));
    world.update(pair(2)).run_holding("create A-2");
    let found = |filter: ResourceFilter| {
        let found = world.state.snapshot().find_resources(&world.stack, &filter);
        String::from_iter(
            found
                .unwrap()
                .iter()
                .map(|record| record.id().to_string().remove(0)),
        )
    };
    // Record 0 is the old A, 1 is B, and 2 is the new A.
    let all = ResourceFilter::new;
    assert_eq!(found(all()), "021");
    assert_eq!(found(all().newest()), "21");
    assert_eq!(found(all().name("B").name("A").name("C")), "021");
    assert_eq!(found(all().name("A").operation(Operation::Create)), "2");
    assert_eq!(found(all().progress(Progress::Complete).newest()), "01");
    assert_eq!(
        found(
            all()
                .state(Phase::CREATE_COMPLETE)
                .state(Phase::UPDATE_COMPLETE)
        ),
        "01"
    );
    assert_eq!(found(all().type_containing("Port")), "02");
    assert_eq!(found(all().physical_id("B-1").physical_id("A")), "1");
    let newest = world.state.snapshot().resource(&world.stack, "A").unwrap();
    assert_eq!(found(all().id(newest.id())), "2");
    assert_eq!(found(all().name("B").type_containing("Port")), "");
}

#[test]
fn every_change_of_state_is_an_event() {
    let mut world = World::created(spec(json!({"A": {"v": 1}})));
    world.wait(7);
    world.update(spec(json!({"A": {"v": 2}})).rollback(true));
    world.run_failing("update A-1").run();
    let snapshot = world.state.snapshot();
    let events = Vec::from_iter(snapshot.stack_events(&world.stack).unwrap().skip(4));
    assert_eq!(
        Vec::from_iter(events.iter().map(|e| format!("{} {}", e.name(), e.state()))),
        [
            "test UPDATE_IN_PROGRESS",
            "A UPDATE_IN_PROGRESS",
            "A UPDATE_FAILED",
            "test UPDATE_FAILED",
            "test ROLLBACK_IN_PROGRESS",
            "A UPDATE_IN_PROGRESS",
            "A UPDATE_COMPLETE",
            "test ROLLBACK_COMPLETE",
        ],
    );
    let failed = events[2];
    assert_eq!(failed.reason(), "the cloud said no");
    assert_eq!(
        (failed.physical_id(), failed.resource_type()),
        (Some("A-1"), Some("Thing"))
    );
    assert_eq!(failed.time().to_string(), "1970-01-01T00:00:07Z");
    assert_eq!(
        (failed.resource().is_some(), events[3].resource()),
        (true, None)
    );
}

#[test]
fn outputs_follow_the_object_that_is_in_service() {
    let with = |fixed| {
        let outputs = json!({"outputs": {
            "both": {"value": [id_of("A"), out_of("A")], "description": "Of A."},
            "off": {"value": {"get_attr": ["A", "ip"]}, "condition": false},
            "unreported": {"value": {"get_attr": ["A", "ip"]}},
        }});
        spec_with(outputs, json!({"A": {"v": fixed, "fixed": fixed}}))
    };
    let output = |world: &World, name| {
        let value = world.state.snapshot().output(&world.stack, name);
        value.unwrap_or_else(|error| error.to_string().into())
    };
    let mut world = World::creating(with(1));
    assert_eq!(
        output(&world, "both"),
        r#"cannot resolve output "both": it refers to "A", which has not been created"#,
    );
    world.run();
    assert_eq!(output(&world, "off"), json!(null));
    assert_eq!(
        output(&world, "none"),
        r#"cannot find output "none" in stack 0"#
    );
    assert!(
        output(&world, "unreported")
            .to_string()
            .contains("has not reported")
    );
    let snapshot = world.state.snapshot();
    let declared = snapshot.outputs(&world.stack).unwrap();
    assert!(declared.eq([("both", "Of A."), ("off", ""), ("unreported", "")]));

    world.update(with(2)).run_holding("create A-2");
    assert_eq!(output(&world, "both"), json!(["A-1", 1]));
    world.fail(0, true);
    assert_eq!(output(&world, "both"), json!(["A-1", 1]));
    world.update(with(2)).run_holding("delete A-1");
    assert_eq!(output(&world, "both"), json!(["A-3", 2]));
}
