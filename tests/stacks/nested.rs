//! Trees of stacks.

use orchstate::{Outcome, Phase, ResourceFilter, StackLimits, StackSpec, State};
use serde_json::{Value, json};

use crate::groups::group;
use crate::world::{NOTHING, World, id_of, out_of, spec, spec_with};

/// A nested template with the parameter `p`, and the output `out` of its resource `A`.
pub fn child(resources: Value) -> String {
    let (parameters, outputs) = (
        json!({"p": {"type": "string", "default": ""}}),
        json!({"out": {"value": out_of("A")}}),
    );
    let spec = spec_with(
        json!({"parameters": parameters, "outputs": outputs}),
        resources,
    );
    serde_json::to_value(spec).unwrap()["template"].to_string()
}

fn p() -> Value {
    json!({"get_param": "p"})
}

/// `N` feeds the nested stack `C`, and `U` reads it.
fn app(inside: Value) -> StackSpec {
    let resources = json!({"N": {"v": "n"}, "C": {"type": "c.yaml", "p": out_of("N")}, "U": {"v": out_of("C")}});
    spec(resources).file("c.yaml", child(inside))
}

pub fn tree(world: &World) -> Vec<String> {
    let filter = ResourceFilter::new().nested_depth(usize::MAX);
    let listed = world
        .state
        .snapshot()
        .find_resources(&world.stack, &filter)
        .unwrap();
    listed
        .iter()
        .map(|it| format!("{} {}", it.path(), it.state()))
        .collect()
}

#[test]
fn a_tree_is_made_in_order_and_listed_at_every_moment_of_its_delete() {
    let mut world = World::creating(app(json!({"A": {"v": p()}, "B": {"link": id_of("A")}})));
    assert_eq!(
        world.run(),
        ["create N-1", "create C/A-1", "create C/B-1", "create U-1"]
    );
    assert_eq!(world.objects["U-1"].properties["v"], "n");

    assert_eq!(
        world.delete().run_holding("delete C/A-1"),
        ["delete U-1", "delete C/B-1"]
    );
    let states = [
        "C DELETE_IN_PROGRESS",
        "N CREATE_COMPLETE",
        "U DELETE_COMPLETE",
        "C/A DELETE_IN_PROGRESS",
        "C/B DELETE_COMPLETE",
    ];
    assert_eq!(tree(&world), states);
    assert_eq!(world.required_by("N"), ["C"]);
    let view = world.state.snapshot();
    let (owner, inner) = (
        view.resource(&world.stack, "C").unwrap(),
        view.resource(&world.stack, "C/A").unwrap(),
    );
    assert_eq!(
        (
            inner.name(),
            inner.parent_resource(),
            Some(inner.own_stack())
        ),
        ("A", Some("C"), owner.nested_stack())
    );
    assert_eq!(world.run(), ["delete C/A-1", "delete N-1"]);
    assert_eq!(
        world.tables_in_use(),
        ["counters", "stack_events", "stacks"]
    );
}

#[test]
fn a_nested_stack_reads_like_any_other_and_takes_no_request() {
    let world = World::created(app(json!({"A": {"v": p()}})));
    let view = world.state.snapshot();
    let id = *view
        .resource(&world.stack, "C")
        .unwrap()
        .nested_stack()
        .unwrap();
    let stack = view.stack(&id).unwrap();
    assert_eq!(
        (stack.name(), stack.state()),
        (&*format!("test-C-{id}"), Phase::CREATE_COMPLETE)
    );
    assert_eq!(
        (
            view.output(&id, "out").unwrap(),
            view.stack_parameter(&id, "p").unwrap()
        ),
        ("n".into(), "n".into())
    );
    assert_eq!(view.resource(&id, "A").unwrap().stack_name(), stack.name());
    assert!(
        view.stack_events(&id)
            .unwrap()
            .map(|it| it.path())
            .eq(["C/A", "C/A"])
    );
    assert_eq!(view.stacks().count(), 1);
    let refusal = world.state.transact(|tx| tx.delete_stack(&id)).unwrap_err();
    assert!(
        refusal.to_string().contains("it is nested in stack 0"),
        "{refusal}"
    );
}

#[test]
fn a_failure_fails_every_owner_and_nothing_in_the_tree_is_deleted_before_all_is_reached() {
    let mut world = World::created(app(json!({"A": {"v": 1}, "DB": {}})));
    let next = || app(json!({"A": {"v": 2}}));
    let foreseen = world.foresee(|view, id| view.preview_update(id, &next()));
    let unknown = r#"unknown U: depends on the result for "C""#;
    assert_eq!(
        foreseen,
        [
            "update C: its nested stack changes",
            "update C/A: changes v",
            "delete C/DB: it is not in the template",
            "keep N",
            unknown
        ]
    );
    world
        .update(next().rollback(true))
        .run_failing("update U-1");
    assert_eq!(world.run(), ["update C/A-1", "update U-1"]);
    assert_eq!(
        (world.phase(), world.alive()),
        (
            Phase::ROLLBACK_COMPLETE,
            vec!["C/A-1", "C/DB-1", "N-1", "U-1"]
        )
    );

    world.update(next()).run_failing("update C/A-1");
    assert_eq!(
        world.reason(),
        r#"cannot update resource "C/A": the cloud said no"#
    );
    assert_eq!(tree(&world)[0], "C UPDATE_FAILED");
    assert_eq!(
        world.retry().run(),
        ["update C/A-1", "update U-1", "delete C/DB-1"]
    );
}

#[test]
fn a_timeout_fails_the_owners_that_are_in_progress() {
    let mut world =
        World::creating(app(json!({"A": {}})).timeout(std::time::Duration::from_secs(5)));
    world.run_holding("create C/A-1");
    world.wait(5);
    assert_eq!(
        tree(&world),
        [
            "C CREATE_FAILED",
            "N CREATE_COMPLETE",
            "U INIT_COMPLETE",
            "C/A CREATE_IN_PROGRESS"
        ]
    );
}

#[test]
fn retain_holds_in_a_nested_stack_that_its_request_never_opened_and_under_a_retained_owner() {
    let mut world = World::created(app(json!({"A": {}})));
    let resources = json!({"N": {"v": "other"}, "C": {"type": "c.yaml", "p": out_of("N")}});
    world
        .update(spec(resources).file("c.yaml", child(json!({"A": {"deletion_policy": "Retain"}}))));
    world.delete().run();
    assert_eq!(world.alive(), ["C/A-1"]);

    let mut world = World::created(group(json!({"deletion_policy": "Retain"})));
    assert_eq!(
        world
            .update(group(json!({"deletion_policy": "Retain", "count": 2})))
            .run(),
        ["delete G/2-1"]
    );
    assert_eq!(world.delete().run(), NOTHING);
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
}

#[test]
fn an_edited_file_updates_just_the_resources_that_read_it() {
    let script = json!({"script": {"get_file": "boot.sh"}});
    let resources = json!({"R": script, "C": {"type": "c.yaml"}, "K": {"type": "k.yaml"}});
    let files = |text| {
        spec(resources.clone())
            .file("c.yaml", child(json!({"A": script})))
            .file("k.yaml", child(json!({"A": {}})))
            .file("boot.sh", text)
    };
    let mut world = World::created(files("one"));
    let row = |world: &World| {
        let view = world.state.snapshot();
        let listed = view.resource(&world.stack, "K").unwrap();
        (
            listed.state(),
            view.get::<orchstate::Resource>(listed.id())
                .unwrap()
                .modified_revision(),
        )
    };
    let (_, written) = row(&world);
    assert_eq!(
        world.update(files("two")).run(),
        ["update R-1", "update C/A-1"]
    );
    assert_eq!(row(&world), (Phase::UPDATE_COMPLETE, written));
}

#[test]
fn a_condition_or_a_count_can_wait_for_an_attribute() {
    let inside = json!({"A": {}, "B": {"condition": {"equals": [p(), "n"]}}, "Z": {"condition": {"equals": [p(), "z"]}}});
    assert_eq!(
        World::created(app(inside)).alive(),
        ["C/A-1", "C/B-1", "N-1", "U-1"]
    );

    let counted = |count| {
        spec(
            json!({"N": {"v": count}, "G": {"type": "OS::Heat::ResourceGroup", "count": out_of("N"), "resource_def": {"type": "Thing"}}}),
        )
    };
    let mut world = World::limited(StackLimits::new().resources(4), counted(2));
    assert_eq!(world.run().len(), 3);
    assert_eq!(world.update(counted(3)).run(), ["update N-1"]);
    assert!(
        world
            .reason()
            .ends_with("it has 5 resources, and the limit is 4"),
        "{}",
        world.reason()
    );
}

#[test]
fn drift_inside_reaches_outputs_at_once_and_is_repaired() {
    let resources = json!({"C": {"type": "c.yaml"}, "U": {"v": out_of("C")}});
    let spec = spec_with(
        json!({"outputs": {"out": {"value": out_of("C")}}}),
        resources,
    );
    let mut world = World::created(spec.file("c.yaml", child(json!({"A": {"v": 1}, "B": {}}))));
    world.objects.get_mut("C/A-1").unwrap().properties["v"] = 2.into();
    world.objects.remove("C/B-1");
    assert_eq!(world.check().run().len(), 3);
    assert_eq!(
        world.state.snapshot().output(&world.stack, "out").unwrap(),
        2
    );
    assert_eq!(world.repair().run(), ["create C/B-2", "update U-1"]);
}

#[test]
fn a_hidden_value_stays_hidden_in_a_nested_stack_and_hides_only_what_it_reaches() {
    let sections = json!({"parameters": {"password": {"type": "string", "hidden": true}}});
    let resources = json!({"C": {"type": "c.yaml", "p": {"get_param": "password"}}});
    let inside = child(json!({"A": {"v": {"digest": ["md5", p()]}}, "B": {}}));
    let mut world = World::creating(
        spec_with(sections, resources)
            .parameter("password", "hunter2")
            .file("c.yaml", inside),
    );
    for action in world.claim(2) {
        world.report(&action, Outcome::failed("aHVudGVyMg== is weak"));
    }
    let view = world.state.snapshot();
    let reason = |path| {
        view.resource(&world.stack, path)
            .unwrap()
            .reason()
            .to_owned()
    };
    assert!(
        ["C", "C/A"]
            .iter()
            .all(|path| reason(path).contains("withheld_reason"))
    );
    assert_eq!(reason("C/B"), "aHVudGVyMg== is weak");
}

#[test]
fn an_object_of_a_stack_that_is_yet_to_open_learns_what_another_name_gave_it() {
    let inside = || child(json!({"A": {}}));
    let mut world = World::created(spec(json!({"C": {"type": "c.yaml"}})).file("c.yaml", inside()));
    let resources = json!({"B": {}, "R": {"link": id_of("B")}, "C": {"type": "c.yaml", "depends_on": ["R", "X"]}, "X": {"depends_on": "R"}});
    world.update(spec(resources).file("c.yaml", inside()));
    world.answer("create R-1", Outcome::created("C/A-1"));
    assert_eq!(world.roll_back().run(), ["update C/A-1", "delete B-1"]);
}

#[test]
fn retain_holds_at_once_through_a_value() {
    let policy = |word, v| {
        let resources = json!({"N": {"v": v}, "V": {"type": "OS::Heat::Value", "value": word}, "C": {"type": "c.yaml", "depends_on": "N", "p": {"get_attr": ["V", "value"]}}});
        spec(resources).file("c.yaml", child(json!({"A": {"deletion_policy": p()}})))
    };
    let mut world = World::created(policy("Delete", 1));
    world
        .update(policy("Retain", 2))
        .run_failing("update N-1")
        .delete()
        .run();
    assert_eq!(world.alive(), ["C/A-1"]);
}

#[test]
fn a_refusal_does_not_name_a_key_of_a_hidden_parameter() {
    let sections = json!({"parameters": {"secret": {"type": "json", "hidden": true}}});
    let member = json!({"type": "c.yaml", "properties": {"get_param": "secret"}});
    let spec = spec_with(
        sections,
        json!({"G": {"type": "OS::Heat::ResourceGroup", "resource_def": member}}),
    );
    let spec = spec
        .parameter("secret", json!({"hunter2": 1}))
        .file("c.yaml", child(json!({"A": {}})));
    let refusal = State::new()
        .transact(|tx| tx.create_stack("s", spec))
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("does not declare it") && !refusal.contains("hunter2"),
        "{refusal}"
    );
}

#[test]
fn a_refusal_does_not_quote_a_name_from_an_owners_metadata() {
    let sections = json!({"parameters": {"password": {"type": "string", "hidden": true}}});
    let owner = json!({"type": "c.yaml", "metadata": {"key": {"get_param": "password"}}});
    let name =
        json!({"str_split": ["\"", {"list_join": ["", [{"resource_facade": "metadata"}]]}, 3]});
    let spec = spec_with(sections, json!({"C": owner}))
        .file("c.yaml", child(json!({"A": {"v": {"get_file": name}}})))
        .parameter("password", "hunter2");
    let refusal = State::new().transact(|tx| tx.create_stack("shop", spec));
    let refusal = refusal.unwrap_err().to_string();
    assert!(
        refusal.ends_with("what `resource_facade` names must be a file of the request"),
        "{refusal}"
    );
}

#[test]
fn a_nested_template_keeps_its_description_and_its_immutable_parameters() {
    let fixed = json!({"p": {"type": "string", "immutable": true}});
    let inside = spec_with(
        json!({"description": "A tier", "parameters": fixed}),
        json!({}),
    );
    let inside = serde_json::to_value(inside).unwrap()["template"].to_string();
    let app = |p: &str| spec(json!({"C": {"type": "c.yaml", "p": p}})).file("c.yaml", &inside);
    let mut world = World::created(app("a"));
    let view = world.state.snapshot();
    let owner = view.resource(&world.stack, "C").unwrap();
    let nested = view.stack(owner.nested_stack().unwrap()).unwrap();
    assert_eq!(nested.description(), "A tier");
    assert_eq!(
        view.resource_values(owner.id()).unwrap().properties()["p"],
        "a"
    );

    assert_eq!(world.update(app("b")).run(), NOTHING);
    let reason = world.reason();
    assert!(
        reason.ends_with("it is immutable, and the update changes it"),
        "{reason}"
    );
}
