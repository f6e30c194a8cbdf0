//! The value of a hidden parameter reaches only those who ask for it by name.

use orchstate::{Outcome, ResourceValues, StackLimits, StackSpec, Watcher};
use serde_json::{Value, json};

use crate::world::{World, id_of, out_of, spec, spec_with};

fn with(password: &str) -> StackSpec {
    let secret = json!({"get_param": "password"});
    let sections = json!({
        "parameters": {
            "password": {"type": "string", "hidden": true, "default": "hunter-default"},
            "all": {"type": "json", "hidden": true},
            "theirs": {"type": "string", "hidden": true, "default": "hunter-id"},
        },
        "outputs": {"o": {"value": secret}, "bad": {"value": {"get_attr": ["A", secret]}}},
    });
    let resources = json!({
        "A": {"v": secret, "metadata": {"m": secret}, "update_policy": {"p": secret}},
        "B": {"v": out_of("A")},
        "C": {"properties": {"get_param": "all"}},
        "D": {"external_id": {"get_param": "theirs"}},
    });
    (spec_with(sections, resources).parameter("password", password))
        .parameter("all", json!({ password: password }))
}

/// Checks all that can be read without naming a value.
fn check(world: &World, watchers: &mut [Watcher]) {
    let (snapshot, id, next) = (world.state.snapshot(), &world.stack, with("hunter-next"));
    let listed = snapshot.resources(id).unwrap();
    let events = Vec::from_iter(snapshot.stack_events(id).unwrap());
    let (stack, preview) = (
        snapshot.stack(id).unwrap(),
        snapshot.preview_update(id, &next).ok(),
    );
    let values = Vec::from_iter(listed.iter().map(|r| snapshot.resource_values(r.id())));
    let mut seen = vec![
        json!([listed, events, stack, preview]).to_string(),
        format!("{listed:?} {events:?} {stack:?} {preview:?} {values:?} {snapshot:?}"),
        format!("{next:?} {:?} {:?}", next.graph(), world.in_flight),
        format!(
            "{:?} {:?}",
            snapshot.output(id, "bad"),
            snapshot.outputs(id).map(Vec::from_iter)
        ),
    ];
    for watcher in watchers {
        while let Some(event) = watcher.try_recv().unwrap() {
            let changes = Vec::from_iter(event.iter());
            seen.push(format!("{event:?} {changes:?} {}", json!(event)));
        }
    }
    for text in seen {
        assert!(!text.contains("hunter"), "{text}");
    }
}

#[test]
fn a_hidden_value_shows_nowhere_through_a_whole_life() {
    let mut world = World::creating(with("hunter-one"));
    let state = world.state.clone();
    let watchers = &mut [state.watch_all(), state.watch_actions()];
    check(&world, watchers);
    assert_eq!(world.claim(9)[0].properties()["v"], "hunter-one");
    check(&world, watchers);
    world.run();
    check(&world, watchers);
    assert_eq!(
        state.snapshot().output(&world.stack, "o").unwrap(),
        "hunter-one"
    );

    world.update(with("hunter-two").rollback(true)).claim(9);
    let action = world.in_flight.remove(0);
    let outcome = Outcome::failed("cannot change hunter-one to hunter-two");
    assert!(!format!("{outcome:?}").contains("hunter"));
    world.report(&action, outcome);
    assert!(
        world
            .reason()
            .contains("see withheld_reason of resource 0-")
    );
    check(&world, watchers);
    world.run();
    world.delete().claim(9);
    check(&world, watchers);
    world.run();
    check(&world, watchers);
}

#[test]
fn a_refusal_names_the_parameter_and_not_its_value() {
    let world = World::created(spec_with(json!({}), json!({})));
    let secret = json!({"get_param": "p"});
    let cases = [
        (json!({"type": "number"}), json!({})),
        (json!({"type": "json"}), json!({})),
        (
            json!({"constraints": [{"allowed_values": ["hunter3"]}]}),
            json!({}),
        ),
        (json!({"constraints": [{"length": {"max": 2}}]}), json!({})),
        (json!({}), json!({"v": {"get_resource": secret}})),
        (json!({}), json!({"v": {"get_param": secret}})),
        (json!({}), json!({"deletion_policy": secret})),
        (json!({}), json!({"condition": secret})),
        (json!({}), json!({"properties": secret})),
    ];
    for (declared, resource) in cases {
        let mut parameter = json!({"type": "string", "hidden": true});
        (parameter.as_object_mut().unwrap()).extend(declared.as_object().unwrap().clone());
        let spec = spec_with(
            json!({"parameters": {"p": parameter}}),
            json!({"A": resource}),
        );
        let error = world.request(|tx, id| tx.update_stack(id, spec.parameter("p", "hunter2")));
        let error = error.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter"), "{error}");
    }
}

/// The physical id and the reason that are shown when a host reports `text` for resources that
/// were given no secret.
fn shown(secrets: Value, text: &str) -> (String, String) {
    let sections = json!({"parameters": {"p": {"type": "json", "hidden": true}}});
    let spec = spec_with(sections, json!({"A": {}, "B": {}})).parameter("p", secrets);
    let mut world = World::creating(spec);
    let actions = world.claim(2);
    world.report(&actions[0], Outcome::created(text));
    world.report(&actions[1], Outcome::failed(text));
    let records = world.state.snapshot().resources(&world.stack).unwrap();
    assert_eq!(world.delete().claim(1)[0].physical_id(), Some(text));
    (
        records[0].physical_id().unwrap().into(),
        records[1].reason().into(),
    )
}

#[test]
fn secrets_that_a_host_repeats_are_masked_whole() {
    let both = |text: &str| (text.to_owned(), text.to_owned());
    assert_eq!(shown(json!(["abcd", "cdef"]), "<abcdef>"), both("<******>"));
    assert_eq!(
        shown(json!(["pass", "passé", "passéz"]), "passée!"),
        both("******e!")
    );
    assert_eq!(
        shown(json!(["pass", "passage"]), "passive"),
        both("******ive")
    );
    assert_eq!(
        shown(json!({"pin": 1234, "none": ""}), "pin 1234"),
        both("pin ******")
    );
    assert_eq!(shown(json!([1]), "1"), both("******"));
    assert_eq!(
        shown(json!([1]), "vm-1"),
        ("vm-1".into(), "vm-******".into())
    );
}

#[test]
fn a_secret_that_straddles_the_end_of_a_long_reason_is_masked() {
    let (_, reason) = shown(json!(["hunter2"]), &(".".repeat(4090) + "hunter2 and more"));
    assert!(reason.ends_with(".******…"), "{reason}");
}

fn hiding(resources: Value, password: &str) -> StackSpec {
    let sections = json!({"parameters": {"p": {"type": "string", "hidden": true}}});
    spec_with(sections, resources).parameter("p", password)
}

#[test]
fn a_reason_that_quotes_the_request_as_json_shows_nowhere_and_is_read_by_name() {
    let spec = hiding(json!({"A": {"v": {"get_param": "p"}}}), "hunter\n\"2\\");
    let mut world = World::creating(spec.rollback(true));
    let watchers = &mut [world.state.watch_all()];
    let action = world.claim(1).remove(0);
    let reason = format!("400 for {}", json!(action.properties()));
    world.in_flight.clear();
    world.report(&action, Outcome::failed(&reason));
    check(&world, watchers);
    world.run();
    check(&world, watchers);

    // The rollback has removed the record, but the stack still points to its reason.
    let snapshot = world.state.snapshot();
    assert_eq!(
        world.reason(),
        format!(
            "cannot create resource \"A\": the reason may quote a hidden parameter; \
         see withheld_reason of resource {}",
            action.resource()
        ),
    );
    assert_eq!(snapshot.withheld_reason(action.resource()), Some(&*reason));
    let events = snapshot.stack_events(&world.stack).unwrap();
    let withheld = events.filter_map(|event| snapshot.withheld_event_reason(event));
    assert!(withheld.eq([&reason]));
    assert_eq!(
        world
            .delete()
            .state
            .snapshot()
            .withheld_reason(action.resource()),
        None
    );
}

#[test]
fn a_reason_is_withheld_wherever_a_secret_has_got_to_and_nowhere_else() {
    let resources = json!({
        "A": {"metadata": {"m": [{"get_param": "p"}]}},
        "B": {"v": out_of("A")},
        "C": {"v": out_of("B")},
        "D": {"v": id_of("A"), "depends_on": "C"},
    });
    for (name, is_withheld) in [("A", true), ("B", true), ("C", true), ("D", false)] {
        let mut world = World::creating(hiding(resources.clone(), "hunter2"));
        world.run_failing(&format!("create {name}-1"));
        assert_eq!(
            !world.reason().ends_with("the cloud said no"),
            is_withheld,
            "{name}"
        );
    }
}

#[test]
fn an_object_that_once_had_a_secret_has_its_reasons_withheld_for_good() {
    let mut world = World::created(hiding(json!({"A": {"v": {"get_param": "p"}}}), "hunter2"));
    world.update(spec(json!({"A": {"v": 1}}))).run();
    world.delete().run_failing("delete A-1");
    assert!(
        world
            .reason()
            .contains("see withheld_reason of resource 0-")
    );
}

#[test]
fn a_parameter_that_becomes_hidden_counts_for_the_action_in_flight() {
    let resources = json!({"A": {"v": {"get_param": "p"}}});
    let open = spec_with(
        json!({"parameters": {"p": {"type": "string"}}}),
        resources.clone(),
    );
    let mut world = World::creating(open.parameter("p", "hunter2"));
    world.claim(1);
    world.update(hiding(resources, "hunter2")).fail(0, false);
    let listed = world.state.snapshot().resources(&world.stack).unwrap();
    assert!(listed[0].reason().contains("withheld_reason"));
}

#[test]
fn withheld_reasons_are_bounded_and_go_with_their_events() {
    let spec = hiding(json!({"A": {"v": {"get_param": "p"}}}), "hunter2");
    let mut world = World::limited(StackLimits::new().events(10), spec);
    for generation in 1..50 {
        world.answer(
            &format!("create A-{generation}"),
            Outcome::failed("x".repeat(9000)),
        );
        let record = world.state.snapshot().resource(&world.stack, "A").unwrap();
        assert!(
            world
                .state
                .snapshot()
                .withheld_reason(record.id())
                .unwrap()
                .len()
                < 4100
        );
        world.retry();
    }
    world.run();
    world.repair();
    assert_eq!(world.rows("orchstate.withheld_reasons"), 0);
}

#[test]
fn a_watcher_of_values_serializes_none_of_them() {
    let world = World::created(with("hunter-one"));
    let event = world
        .state
        .watch_table::<ResourceValues>()
        .unwrap()
        .recv()
        .unwrap();
    assert_eq!(event.iter().count(), 4);
    let text = format!("{event:?} {}", json!(event));
    assert!(!text.contains("hunter"), "{text}");
}

/// An id can quote a hidden value, so only whoever claims the action gets it.
#[test]
fn a_watcher_of_actions_is_not_shown_their_physical_ids() {
    let mut world = World::created(spec(json!({"A": {}})));
    let event = world.delete().state.watch_actions().recv().unwrap();
    let text = format!("{event:?} {}", serde_json::to_string(&event).unwrap());
    assert!(event.iter().count() == 1 && !text.contains("A-1"), "{text}");
    assert_eq!(world.claim(1)[0].physical_id(), Some("A-1"));
}

#[test]
fn a_secret_that_an_action_carries_outside_its_properties_counts_too() {
    let mut world = World::creating(hiding(json!({"A": {}}), "hunter2"));
    world.answer("create A-1", Outcome::created("user/hunter2"));
    world
        .update(hiding(json!({"A": {"type": "Other"}}), "hunter2"))
        .run_failing("create A-2");
    assert!(
        world.reason().contains("withheld_reason"),
        "in the id that it replaces"
    );

    let reader = json!({"v": {"get_attr": ["A", {"get_param": "p"}]}});
    let mut world = World::creating(hiding(json!({"A": {}, "B": reader}), "hunter2"));
    assert!(
        world
            .run_failing("check A-1")
            .reason()
            .contains("withheld_reason"),
        "as an attribute's name"
    );
}

#[test]
fn a_parameter_that_becomes_hidden_counts_for_the_readers_of_what_has_it() {
    let resources = json!({"A": {"v": {"get_param": "p"}}, "B": {"v": out_of("A")}});
    let open = spec_with(
        json!({"parameters": {"p": {"type": "string"}}}),
        resources.clone(),
    );
    let mut world = World::creating(open.parameter("p", "hunter2"));
    world.run_holding("create B-1");
    world.update(hiding(resources, "hunter2")).fail(0, false);
    let listed = world.state.snapshot().resources(&world.stack).unwrap();
    assert!(listed[1].reason().contains("withheld_reason"));
}

#[test]
fn a_nested_templates_own_secret_is_still_masked_after_its_request() {
    let key = json!({"type": "string", "hidden": true, "default": "hunter2hunter2"});
    let inside = spec_with(
        json!({"parameters": {"key": key}}),
        json!({"A": {"v": {"get_param": "key"}}}),
    );
    let inside = serde_json::to_value(inside).unwrap()["template"].to_string();
    let app = spec_with(json!({}), json!({"C": {"type": "c.yaml"}, "B": {}}));
    let mut world = World::created(app.file("c.yaml", inside));
    world.check().run_holding("check B-1");
    world.answer("check B-1", Outcome::failed("saw hunter2hunter2"));
    let reason = world.reason();
    assert!(
        reason.contains("saw") && !reason.contains("hunter2"),
        "{reason}"
    );
}
