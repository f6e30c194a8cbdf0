//! Groups: their members, removal lists and rolling updates.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use orchstate::{
    Environment, Expr, Outcome, Phase, ResourceSpec, StackLimits, StackSpec, State, Template,
};
use serde_json::{Value, json};

use crate::nested::{child, tree};
use crate::world::{NOTHING, World, out_of, spec, spec_with};

pub fn group(properties: Value) -> StackSpec {
    let mut group =
        json!({"type": "OS::Heat::ResourceGroup", "count": 3, "resource_def": {"type": "Thing"}});
    group
        .as_object_mut()
        .unwrap()
        .extend(properties.as_object().unwrap().clone());
    spec(json!({"G": group}))
}

#[test]
fn a_member_is_removed_for_good_only_by_a_template_that_is_reached() {
    let removing = |list: Value| group(json!({"removal_policies": [{"resource_list": list}]}));
    let mut world = World::created(group(json!({})));
    world
        .update(removing(json!([0])))
        .run_failing("create G/3-1");
    assert_eq!(world.update(group(json!({}))).run(), ["delete G/3-1"]);

    assert_eq!(
        world.update(removing(json!(["G/1-1"]))).run(),
        ["create G/3-2", "delete G/1-1"]
    );
    for spec in [removing(json!(["G/1-1"])), group(json!({}))] {
        assert_eq!(world.update(spec).run(), NOTHING);
    }
}

#[test]
fn a_rolling_update_goes_by_batches_and_stops_at_a_failure() {
    let rolling = |v| {
        let member = json!({"type": "Thing", "properties": {"v": v}});
        group(
            json!({"count": 5, "resource_def": member, "update_policy": {"rolling_update": {"max_batch_size": 2}}}),
        )
    };
    let mut world = World::creating(rolling(1));
    assert_eq!(world.claim(9).len(), 5);
    world.run();
    assert_eq!(
        world.update(rolling(2)).run_holding("update G/0-1"),
        ["update G/1-1"]
    );
    world.restart();
    world.run_failing("update G/3-1");
    assert_eq!(world.objects["G/4-1"].properties["v"], 1);
    assert_eq!(world.retry().run(), ["update G/3-1", "update G/4-1"]);
}

#[test]
fn another_index_var_replaces_a_group_and_a_rollback_brings_the_first_back() {
    let mut world = World::created(group(json!({"count": 2})));
    let other = || group(json!({"count": 2, "index_var": "<n>"}));
    world
        .update(other().rollback(true))
        .run_failing("create G/1-2");
    world.run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::ROLLBACK_COMPLETE, vec!["G/0-1", "G/1-1"])
    );
    assert_eq!(
        world.update(other()).run(),
        [
            "create G/0-3",
            "create G/1-3",
            "delete G/0-1",
            "delete G/1-1"
        ]
    );
    assert_eq!(tree(&world).len(), 3);
}

#[test]
#[ignore = "slow"]
fn changing_one_member_of_a_large_group_costs_what_it_changes() {
    let written = Arc::new(AtomicUsize::new(0));
    let total = Arc::clone(&written);
    let state = State::builder().journal(move |it| {
        Ok::<_, String>(_ = total.fetch_add(it.as_bytes().len(), Ordering::Relaxed))
    });
    let state = state.build().unwrap();
    let member = |size: u32| {
        Template::new().resource("vm", ResourceSpec::new("Server").property("size", size))
    };
    let spec = |size| {
        let template = Template::new().resource(
            "all",
            ResourceSpec::group(Expr::from(1000), ResourceSpec::new("Member")),
        );
        let registry = Environment::new()
            .map_type("Member", "usual.yaml")
            .map_type_at("all/7", "Member", "special.yaml");
        StackSpec::new(template)
            .environment(registry)
            .template("usual.yaml", member(1))
            .template("special.yaml", member(size))
    };
    let work = |outcome: fn(&str) -> Outcome| {
        let reported = state.transact(|tx| {
            tx.claim_actions(usize::MAX)?
                .iter()
                .map(|it| tx.report(it.id(), outcome(it.path())))
                .collect()
        });
        reported.map(|all: Vec<()>| all.len()).unwrap()
    };
    let stack = state
        .transact(|tx| tx.create_stack("big", spec(1)))
        .unwrap();
    assert_eq!(work(|path| Outcome::created(path)), 1000);
    written.store(0, Ordering::Relaxed);
    state
        .transact(|tx| tx.update_stack(&stack, spec(2)))
        .unwrap();
    assert_eq!(work(|_| Outcome::updated()), 1);
    assert_eq!(
        state.snapshot().stack(&stack).unwrap().state(),
        Phase::UPDATE_COMPLETE
    );
    assert!(written.load(Ordering::Relaxed) < 20_000, "{written:?}");
}

#[test]
fn going_back_after_a_failed_replacement_of_a_group_keeps_its_members() {
    let with_user = |group: Value, v| {
        spec(json!({"G": group, "U": {"depends_on": "G", "v": v}}))
            .file("c.yaml", child(json!({"A": {}})))
    };
    let group = |count, list: Value| json!({"type": "OS::Heat::ResourceGroup", "count": count, "resource_def": {"type": "Thing"}, "removal_policies": [{"resource_list": list}]});
    let mut world = World::created(with_user(group(3, json!([])), 0));
    world.update(with_user(group(2, json!(["G/0-1"])), 0)).run();
    world
        .update(with_user(json!({"type": "c.yaml"}), 1))
        .run_failing("update U-1");
    let back = world.update(with_user(group(2, json!(["G/0-1"])), 0)).run();
    assert_eq!(back, ["update U-1", "delete G/A-1"]);
}

#[test]
fn a_list_that_has_not_changed_removes_nothing_more_and_a_name_is_no_id() {
    let listing = |count, list: Value| {
        let properties = json!({"count": count, "resource_def": {"type": "c.yaml"}, "removal_policies": [{"resource_list": list}]});
        group(properties).file("c.yaml", child(json!({"A": {}})))
    };
    let mut world = World::created(listing(1, json!([])));
    // The nested stack of member 0 has the id 2.
    assert_eq!(
        world.update(listing(3, json!([2]))).run(),
        ["create G/1/A-1", "create G/2/A-1"]
    );
    assert_eq!(
        world
            .update(listing(3, json!([2])).file("unrelated", ""))
            .run(),
        NOTHING
    );
}

#[test]
fn batches_hold_through_a_retry_and_a_rollback() {
    let batched = |v| {
        let policy =
            json!({"rolling_update": {"max_batch_size": 1}, "batch_create": {"max_batch_size": 1}});
        group(
            json!({"resource_def": {"type": "Thing", "properties": {"v": v}}, "update_policy": policy}),
        )
    };
    let mut world = World::creating(batched(1));
    assert_eq!(world.run_failing("create G/0-1").retry().claim(9).len(), 1);
    world.run();
    world.update(batched(2)).run_holding("update G/1-1");
    assert_eq!(world.roll_back().claim(9), []);
    assert_eq!(
        world.run(),
        ["update G/1-1", "update G/1-1", "update G/0-2"]
    );
}

#[test]
fn a_preview_shows_no_key_of_a_hidden_value_that_came_through_an_attribute() {
    let app = |number: u32| {
        let member = json!({"type": "Thing", "properties": {"get_attr": ["V", "value"]}});
        let resources = json!({
            "V": {"type": "OS::Heat::Value", "value": {"get_param": "p"}},
            "G": {"type": "OS::Heat::ResourceGroup", "resource_def": member},
        });
        spec_with(
            json!({"parameters": {"p": {"type": "json", "hidden": true}}}),
            resources,
        )
        .parameter("p", json!({"hunter2": number}))
    };
    let lines = World::created(app(1)).foresee(|view, id| view.preview_update(id, &app(2)));
    assert!(
        lines.contains(&"update G/0: changes properties".into()),
        "{lines:?}"
    );
}

#[test]
fn a_groups_member_may_be_defined_by_an_attribute() {
    let member = json!({"type": "Thing", "properties": {"v": "%index%"}});
    let group = json!({"type": "OS::Heat::ResourceGroup", "count": 2, "resource_def": out_of("A")});
    let world = World::created(spec(json!({"A": {"v": member}, "G": group})));
    assert_eq!(world.alive(), ["A-1", "G/0-1", "G/1-1"]);
    assert_eq!(world.objects["G/1-1"].properties["v"], "1");
}

#[test]
fn the_members_of_all_groups_count_towards_the_limit_as_the_request_is_accepted() {
    let two = |count: u32| {
        let group = json!({"type": "OS::Heat::ResourceGroup", "count": count, "resource_def": {"type": "Thing"}});
        spec(json!({"G": group, "H": group}))
    };
    let world = World::limited(StackLimits::new().resources(4), two(1));
    let refusal = (world.state).transact(|tx| tx.update_stack(&world.stack, two(2)));
    let refusal = refusal.unwrap_err().to_string();
    assert!(
        refusal.ends_with("it has 6 resources, and the limit is 4"),
        "{refusal}"
    );
}
