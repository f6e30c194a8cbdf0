//! A hidden value stays hidden in a group's definition, and from the request that first hides it.

use orchstate::{Outcome, ResourceFilter, StackLimits, StackSpec};
use serde_json::{Value, json};

use super::{group_of, removing, thing};
use crate::world::{World, spec, spec_with};

fn secret() -> Value {
    json!({"get_param": "secret"})
}

fn with_secret(value: impl Into<Value>, is_hidden: bool, resources: Value) -> StackSpec {
    let value = value.into();
    let kind = if value.is_number() {
        "number"
    } else {
        "string"
    };
    let parameters = json!({"parameters": {"secret": {"type": kind, "hidden": is_hidden}}});
    spec_with(parameters, resources).parameter("secret", value)
}

/// Checks the listings, the events, the blockers and the preview of a delete.
#[track_caller]
fn assert_hidden(world: &World, text: &str) {
    let (view, id) = (world.state.snapshot(), &world.stack);
    let tree = view
        .find_resources(id, &ResourceFilter::new().nested_depth(9))
        .unwrap();
    let events = Vec::from_iter(view.stack_events(id).unwrap());
    let (stack, blockers) = (view.stack(id).unwrap(), view.blockers(id).unwrap());
    let preview = view.preview_delete(id).unwrap();
    let parts = [
        json!(tree),
        json!(events),
        json!(stack),
        json!(blockers),
        json!(preview),
    ];
    let debug = format!("{tree:?} {events:?} {stack:?} {blockers:?} {preview:?}");
    for shown in parts.iter().map(Value::to_string).chain([debug]) {
        assert!(!shown.contains(text), "{shown}");
    }
}

/// Makes a request that may be refused or may fail, and checks its preview, its refusal and what follows.
#[track_caller]
fn assert_request_hides(world: &mut World, request: StackSpec, text: &str) {
    let preview = world
        .state
        .snapshot()
        .preview_update(&world.stack, &request);
    let result = world.request(|tx, id| tx.update_stack(id, request));
    let message = result.as_ref().err().map(ToString::to_string);
    let shown = format!("{preview:?} {result:?} {message:?}");
    assert!(!shown.contains(text), "{shown}");
    world.run();
    assert_hidden(world, text);
}

#[test]
fn a_hidden_member_type_reaches_only_the_action() {
    let group = json!({"G": group_of(1, json!({"type": secret()}), json!({}))});
    let mut world = World::creating(with_secret("Hunter::Server", true, group));
    assert_hidden(&world, "Hunter");
    assert_eq!(world.claim(1)[0].resource_type(), "Hunter::Server");
    world.fail(0, false);
    assert_hidden(&world, "Hunter");
}

#[test]
fn a_refusal_does_not_show_a_hidden_member_type() {
    let group = json!({"G": group_of(1, json!({"type": secret()}), json!({}))});
    let mut world = World::created(spec(json!({})));
    assert_request_hides(
        &mut world,
        with_secret("hunter.yaml", true, group),
        "hunter",
    );
}

#[test]
fn a_refusal_does_not_show_a_hidden_count() {
    let mut world = World::limited(StackLimits::new().resources(10), spec(json!({})));
    let group = json!({"G": group_of(secret(), thing(), json!({}))});
    // The last digit is left out, since the group itself adds one to the number of resources.
    assert_request_hides(&mut world, with_secret(7_654_321, true, group), "765432");
}

#[test]
fn a_reason_does_not_show_a_hidden_removed_name() {
    let resources = json!({
        "G": group_of(1, thing(), removing(json!([secret()]))),
        "U": {"v": {"get_attr": ["G", "removed_rsrc_list"]}},
    });
    let mut world = World::creating(with_secret("hunter-name", true, resources));
    // The host quotes the value in another spelling, so only withholding the reason hides it.
    world.answer("create U-1", Outcome::failed("cannot use HUNTER-NAME"));
    assert_hidden(&world, "HUNTER");
    assert_hidden(&world, "hunter");
}

#[test]
fn a_shrink_that_is_stopped_does_not_show_its_hidden_entry() {
    let mut world = World::created(spec(json!({"G": group_of(3, thing(), json!({}))})));
    let shrink = json!({"G": group_of(2, thing(), removing(json!([secret()])))});
    assert_request_hides(
        &mut world,
        with_secret("hunter-name", true, shrink),
        "hunter",
    );
}

#[test]
fn an_id_is_hidden_from_the_request_that_first_declares_its_value_hidden() {
    let named = |is_hidden| with_secret("hunter-id", is_hidden, json!({"A": {"name": secret()}}));
    let mut world = World::creating(named(false));
    world.answer("create A-1", Outcome::created("hunter-id"));
    world.update(named(true));
    assert_hidden(&world, "hunter");
    assert_eq!(world.delete().claim(1)[0].physical_id(), Some("hunter-id"));
    assert_hidden(&world, "hunter");
}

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
fn a_nested_parameter_is_hidden_also_in_what_the_same_request_removes() {
    let request = |is_hidden: bool, count: u32, is_on: bool| {
        let file = json!({
            "heat_template_version": "2021-04-16",
            "parameters": {"secret": {"type": "string", "hidden": is_hidden}},
            "resources": {"A": {"type": "Thing", "properties": {"v": secret()}}},
        });
        let member = json!({"type": "c.yaml", "properties": {"secret": "hunter2-%index%"}});
        let group = group_of(count, member, json!({"condition": is_on}));
        spec(json!({"G": group})).file("c.yaml", file.to_string())
    };
    for (count, is_on) in [(1, true), (2, false)] {
        let mut world = World::creating(request(false, 2, true));
        for (index, create) in world.claim(2).iter().enumerate() {
            world.report(create, Outcome::created(format!("hunter2-{index}")));
        }
        world.update(request(true, count, is_on));
        assert_hidden(&world, "hunter2");
        let delete = world.claim(1).remove(0);
        world.report(&delete, Outcome::failed("HUNTER2 is in use"));
        assert_hidden(&world, "HUNTER2");
    }
}

#[test]
fn the_old_value_of_a_parameter_is_hidden_with_the_new_one() {
    let resources = || json!({"A": {"v": secret()}});
    let mut world = World::creating(with_secret("hunter2", false, resources()));
    world.answer("create A-1", Outcome::created("db-hunter2"));
    world.update(with_secret("another", true, resources()));
    assert_hidden(&world, "hunter2");
}

#[test]
fn reasons_are_withheld_for_whatever_read_a_parameter_before_it_was_hidden() {
    let failed = || Outcome::failed("it was HUNTER2");
    let public = || {
        World::created(with_secret(
            "hunter2",
            false,
            json!({"A": {"v": secret()}, "B": {}}),
        ))
    };
    let hiding = |resources| with_secret("hunter2", true, resources);

    let mut world = public();
    (world.update(hiding(json!({"A": {"v": 1}, "B": {}})))).answer("update A-1", failed());
    assert_hidden(&world, "HUNTER2");

    let mut world = public();
    world
        .update(hiding(json!({"B": {}, "X": {}})))
        .run_failing("create X-1");
    world.roll_back().run();
    world.retry().answer("delete A-1", failed());
    assert_hidden(&world, "HUNTER2");

    // What the request leaves as it was cannot have read it.
    let mut world = public();
    world.update(hiding(json!({"B": {}}))).run();
    world
        .delete()
        .answer("delete B-1", Outcome::failed("it is busy"));
    assert!(world.reason().ends_with("it is busy"));
}

#[test]
fn reasons_are_withheld_for_whatever_read_it_through_others_too() {
    let failed = || Outcome::failed("it was HUNTER2");
    let through_a_value = |is_hidden, value: Value| {
        let reader = json!({"fixed": {"get_attr": ["V", "value"]}});
        with_secret(
            "hunter2",
            is_hidden,
            json!({"V": {"type": "OS::Heat::Value", "value": value}, "B": reader}),
        )
    };
    let mut world = World::created(through_a_value(false, secret()));
    (world.update(through_a_value(true, json!("x")))).answer("delete B-1", failed());
    assert_hidden(&world, "HUNTER2");

    let through_an_output = |is_hidden: bool, resources| {
        let file = json!({
            "heat_template_version": "2021-04-16",
            "parameters": {"secret": {"type": "string", "default": "hunter2", "hidden": is_hidden}},
            "outputs": {"out": {"value": secret()}},
        });
        spec(resources).file("c.yaml", file.to_string())
    };
    let (owner, reader) = (
        json!({"type": "c.yaml"}),
        json!({"v": {"get_attr": ["C", "out"]}}),
    );
    let mut world = World::created(through_an_output(false, json!({"C": owner, "B": reader})));
    (world.update(through_an_output(true, json!({"C": owner})))).answer("delete B-1", failed());
    assert_hidden(&world, "HUNTER2");
}
