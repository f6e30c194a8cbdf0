//! What is accepted, what is refused, and what is kept of stacks.

use orchstate::{ActionId, Phase, ResourceId, StackId, StackLimits};
use serde_json::json;

use crate::world::{World, id_of, spec, spec_with};

#[test]
fn a_stack_name_must_be_well_formed() {
    let world = World::created(spec(json!({})));
    for name in ["", "1a", "_a", "a b", "a/b", "é", "a\n", &"a".repeat(256)] {
        let refusal = world.refusal(|tx, _| tx.create_stack(name, spec(json!({}))));
        assert!(
            refusal.starts_with("cannot read the stack name"),
            "{refusal}"
        );
        assert!(refusal.len() < 200);
    }
    for name in ["a", "Z9_.-", &"a".repeat(255)] {
        (world
            .state
            .transact(|tx| tx.create_stack(name, spec(json!({})))))
        .unwrap();
    }
    assert_eq!(world.state.snapshot().stacks().count(), 4);
}

#[test]
fn a_name_is_free_again_only_once_the_delete_is_complete() {
    let mut world = World::created(spec(json!({"A": {}})));
    assert_eq!(
        world
            .delete()
            .refusal(|tx, _| tx.create_stack("test", spec(json!({})))),
        r#"cannot create stack "test": stack 0 has that name"#,
    );
    world.run();
    assert!(world.state.snapshot().stack_named("test").is_err());
    let again = world
        .state
        .transact(|tx| tx.create_stack("test", spec(json!({}))))
        .unwrap();
    let snapshot = world.state.snapshot();
    assert_eq!(snapshot.stack_named("test").unwrap().id(), &again);
    assert!(snapshot.stacks().map(|stack| stack.id()).eq([&again]));
    assert!(
        snapshot
            .deleted_stacks()
            .map(|stack| stack.id())
            .eq([&world.stack])
    );
}

#[test]
fn an_invalid_template_changes_nothing_and_the_running_request_goes_on() {
    let invalid = || spec(json!({"A": {"link": id_of("nowhere")}}));
    let mut world = World::creating(spec(json!({"A": {}})));
    let message =
        r#"invalid resource "A": it refers to "nowhere", which is not a resource of the template"#;
    assert_eq!(
        world.refusal(|tx, id| tx.update_stack(id, invalid())),
        message
    );
    assert_eq!(
        world.refusal(|tx, _| tx.create_stack("other", invalid())),
        message
    );
    assert_eq!(world.run(), ["create A-1"]);
    assert_eq!(world.phase(), Phase::CREATE_COMPLETE);
}

#[test]
fn an_immutable_parameter_cannot_change() {
    let with = |immutable, value| {
        let sections = json!({"parameters": {"p": {"type": "number", "immutable": immutable}}});
        spec_with(sections, json!({})).parameter("p", value)
    };
    let mut world = World::created(with(true, json!(1)));
    assert_eq!(
        world.refusal(|tx, id| tx.update_stack(id, with(false, json!(2)))),
        r#"invalid parameter "p": it is immutable, and the update changes it"#,
    );
    world
        .update(with(false, json!("1")))
        .update(with(false, json!(2)));
    assert_eq!(
        world
            .state
            .snapshot()
            .stack_parameter(&world.stack, "p")
            .unwrap(),
        2
    );
}

#[test]
fn nothing_but_a_delete_is_accepted_once_a_delete_has_begun() {
    let mut world = World::created(spec(json!({"A": {}})));
    let check = |world: &mut World, state| {
        let refusal = |request| format!(r#"cannot {request} stack "test": it is {state}"#);
        assert_eq!(
            world.refusal(|tx, id| tx.update_stack(id, spec(json!({})))),
            refusal("update")
        );
        assert_eq!(
            world.refusal(|tx, id| tx.cancel_stack(id)),
            refusal("cancel")
        );
        assert_eq!(
            world.refusal(|tx, id| tx.roll_back_stack(id)),
            refusal("roll back")
        );
    };
    check(world.delete(), "DELETE_IN_PROGRESS");
    check(world.run_failing("delete A-1"), "DELETE_FAILED");
    world.delete().claim(1);
    assert_eq!(world.delete().run(), ["delete A-1"]);
    check(&mut world, "DELETE_COMPLETE");
    let revision = world.state.snapshot().revision();
    assert_eq!(world.delete().state.snapshot().revision(), revision);
}

#[test]
fn a_create_can_be_cancelled_once() {
    let world = World::creating(spec(json!({"A": {}})));
    world.request(|tx, id| tx.cancel_stack(id)).unwrap();
    assert!(
        world
            .refusal(|tx, id| tx.cancel_stack(id))
            .ends_with("CREATE_FAILED")
    );
}

#[test]
fn an_unknown_stack_is_an_error_everywhere() {
    let world = World::created(spec(json!({})));
    let id: &StackId = &"7".parse().unwrap();
    let refusals = [
        world.refusal(|tx, _| tx.update_stack(id, spec(json!({})))),
        world.refusal(|tx, _| tx.cancel_stack(id)),
        world.refusal(|tx, _| tx.roll_back_stack(id)),
        world.refusal(|tx, _| tx.retry_stack(id)),
        world.refusal(|tx, _| tx.repair_stack(id)),
        world.refusal(|tx, _| tx.check_stack(id)),
        world.refusal(|tx, _| tx.preview_delete(id)),
        world.refusal(|tx, _| tx.delete_stack(id)),
        world.refusal(|tx, _| tx.resources(id)),
        world.refusal(|tx, _| tx.resource(id, "A")),
        world.refusal(|tx, _| tx.output(id, "o")),
        world.refusal(|tx, _| tx.outputs(id).map(Iterator::count)),
        world.refusal(|tx, _| tx.stack_events(id).map(Iterator::count)),
        world.refusal(|tx, _| tx.preview_update(id, &spec(json!({})))),
    ];
    assert_eq!(refusals, ["cannot find stack 7"; 14]);
}

#[test]
fn ids_and_states_have_one_spelling() {
    for text in [
        "",
        " 1",
        "+1",
        "01",
        "-1",
        "1.0",
        "x",
        "18446744073709551616",
    ] {
        assert!(text.parse::<StackId>().is_err(), "{text}");
        assert!(text.parse::<ResourceId>().is_err() && text.parse::<ActionId>().is_err());
    }
    assert_eq!("12".parse::<ResourceId>().unwrap().to_string(), "12");
    for text in ["", "CREATE", "CREATE_", "create_complete", "MAKE_COMPLETE"] {
        assert!(text.parse::<Phase>().is_err(), "{text}");
    }
    assert_eq!(json!(Phase::ROLLBACK_IN_PROGRESS), "ROLLBACK_IN_PROGRESS");
}

#[test]
fn only_the_newest_events_are_kept() {
    for (limit, kept) in [(0, 0..0), (3, 3..6), (6, 0..6)] {
        let limits = StackLimits::new().events(limit);
        let mut world = World::limited(limits, spec(json!({"A": {}, "B": {}})));
        world.run();
        let snapshot = world.state.snapshot();
        let events = snapshot.stack_events(&world.stack).unwrap();
        assert!(events.map(|event| event.sequence()).eq(kept));
    }
}

#[test]
fn only_the_most_recently_deleted_stacks_are_kept() {
    for (limit, kept) in [(0, vec![]), (2, vec!["c", "a"])] {
        let world = World::limited(StackLimits::new().deleted_stacks(limit), spec(json!({})));
        let create = |name| {
            world
                .state
                .transact(|tx| tx.create_stack(name, spec(json!({}))))
        };
        let [a, b, c] = ["a", "b", "c"].map(|name| create(name).unwrap());
        for id in [&b, &c, &a] {
            world.state.transact(|tx| tx.delete_stack(id)).unwrap();
        }
        let snapshot = world.state.snapshot();
        assert_eq!(
            Vec::from_iter(snapshot.deleted_stacks().map(|s| s.name())),
            kept
        );
        assert!(snapshot.stack(&b).is_err());
        assert_eq!(world.rows("stack_events"), 2 + 4 * kept.len());
    }
}
