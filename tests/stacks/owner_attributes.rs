//! What an owner's readers get between requests.

use orchstate::{Outcome, StackSpec};
use serde_json::{Value, json};

use crate::nested::child;
use crate::world::{NOTHING, World, id_of, out_of, spec_with};

/// One owner, `C`, and outputs for what it gives.
fn owning(owner: Value) -> StackSpec {
    let refs = json!({"get_attr": ["C", "refs"]});
    let outputs = json!({"out": {"value": out_of("C")}, "refs": {"value": refs}});
    spec_with(json!({"outputs": outputs}), json!({"C": owner}))
}

fn output(world: &World, name: &str) -> Value {
    world.state.snapshot().output(&world.stack, name).unwrap()
}

fn drift(world: &mut World, object: &str, value: u32) {
    let properties = &mut world.objects.get_mut(object).unwrap().properties;
    properties.insert("v".into(), value.into());
    world.check().run();
}

fn group(count: u32, index_var: &str) -> StackSpec {
    let member = json!({"type": "Thing", "properties": {"v": 1}});
    owning(json!({
        "type": "OS::Heat::ResourceGroup", "count": count, "index_var": index_var, "resource_def": member,
    }))
}

#[test]
fn a_drift_check_after_a_failed_replacement_leaves_outputs_on_the_old_object() {
    let app = |fixed: u32| {
        let outputs = json!({"outputs": {"out": {"value": out_of("C")}}});
        let inside = child(json!({"A": {"v": fixed, "fixed": fixed}}));
        spec_with(outputs, json!({"C": {"type": "c.yaml"}})).file("c.yaml", inside)
    };
    let mut world = World::created(app(1));
    world
        .update(app(2))
        .run_failing("create C/A-2")
        .check()
        .run();
    assert_eq!(
        world.state.snapshot().output(&world.stack, "out").unwrap(),
        1
    );
}

#[test]
fn a_member_whose_object_is_missing_can_still_be_removed_by_its_id() {
    let outputs = json!({"outputs": {"OS::stack_id": {"value": id_of("A")}}});
    let member = serde_json::to_value(spec_with(outputs, json!({"A": {}}))).unwrap();
    let group = |count: u32, removed: Value| {
        let group = json!({
            "type": "OS::Heat::ResourceGroup", "count": count, "resource_def": {"type": "m.yaml"},
            "removal_policies": [{"resource_list": removed}],
        });
        owning(group).file("m.yaml", member["template"].to_string())
    };
    let mut world = World::created(group(3, json!([])));
    world.objects.remove("C/0/A-1").unwrap();
    world.check().run();
    let refs = json!([null, "C/1/A-1", "C/2/A-1"]);
    assert_eq!(output(&world, "refs"), refs);
    assert_eq!(world.update(group(2, json!(["C/0/A-1"]))).run(), NOTHING);
    assert_eq!(world.alive(), ["C/1/A-1", "C/2/A-1"]);
}

#[test]
fn a_group_that_failed_to_grow_gives_the_members_that_it_has() {
    let mut world = World::created(group(2, "%i%"));
    world.update(group(3, "%i%")).run_failing("create C/2-1");
    drift(&mut world, "C/1-1", 7);
    assert_eq!(output(&world, "refs"), json!(["C/0-1", "C/1-1"]));
    assert_eq!(output(&world, "out"), json!([1, 7]));
}

#[test]
fn an_owner_whose_replacement_failed_follows_its_own_members() {
    let mut world = World::created(group(3, "%i%"));
    world.update(group(2, "%n%")).run_failing("create C/1-2");
    drift(&mut world, "C/0-1", 7);
    assert_eq!(output(&world, "out"), json!([7, 1, 1]));
    world.retry().run_failing("create C/1-3");
    drift(&mut world, "C/2-1", 8);
    assert_eq!(output(&world, "refs"), json!(["C/0-1", "C/1-1", "C/2-1"]));
    assert_eq!(output(&world, "out"), json!([7, 1, 8]));
}

#[test]
fn so_does_one_that_was_to_become_a_plain_resource() {
    let mut world = World::created(group(2, "%i%"));
    world.update(owning(json!({}))).run_failing("create C-1");
    drift(&mut world, "C/0-1", 7);
    assert_eq!(output(&world, "out"), json!([7, 1]));
}

#[test]
fn a_member_that_was_deleted_first_keeps_its_place_in_the_lists() {
    let member = json!({"type": "Thing", "properties": {"v": 2}});
    let changed = json!({"type": "OS::Heat::ResourceGroup", "count": 2, "index_var": "%i%", "resource_def": member});
    let mut world = World::created(group(2, "%i%"));
    world.update(owning(changed)).run_holding("update C/0-1");
    world
        .answer("update C/0-1", Outcome::delete_first())
        .run_failing("create C/0-2");
    world.check().run();
    assert_eq!(output(&world, "refs")[1], "C/1-1");
}

#[test]
fn an_output_that_reads_what_was_never_made_is_an_error_as_in_a_root() {
    let app = |inside: Value, read: &str| {
        let outputs = json!({"outputs": {"out": {"value": out_of(read)}}});
        let inside = serde_json::to_value(spec_with(outputs, inside)).unwrap();
        let outputs = json!({"outputs": {"out": {"value": out_of("C")}}});
        spec_with(outputs, json!({"C": {"type": "c.yaml"}}))
            .file("c.yaml", inside["template"].to_string())
    };
    let mut world = World::created(app(json!({"A": {"v": 1}}), "A"));
    world
        .update(app(json!({"B": {"v": 2}}), "B"))
        .run_failing("create C/B-1");
    world.check().run();
    let error = world.state.snapshot().output(&world.stack, "out");
    let error = error.unwrap_err().to_string();
    assert!(error.ends_with(r#""C/B", which has not been created"#));
}
