//! Chains: a member for each type, each after the one before.

use orchstate::stack::StackPatch;
use orchstate::{Environment, Phase, ResourceSpec, StackError, StackSpec, State, Template};
use serde_json::{Value, json};

use crate::nested::{child, tree};
use crate::world::{NOTHING, World, out_of, spec, spec_with};

fn chain_of(types: Value) -> Value {
    json!({"type": "OS::Heat::ResourceChain", "resources": types, "resource_properties": {"v": "%index%"}})
}

fn chain(types: Value) -> StackSpec {
    spec(json!({"C": chain_of(types)}))
}

#[test]
fn members_are_made_in_order_and_deleted_in_reverse() {
    let mut world = World::creating(chain(json!(["Disk", "Thing", "Disk"])));
    let first = world.claim(9);
    assert_eq!((first.len(), first[0].resource_type()), (1, "Disk"));
    assert_eq!(first[0].properties()["v"], "%index%");
    assert_eq!(
        world.run(),
        ["create C/0-1", "create C/1-1", "create C/2-1"]
    );
    let first = world
        .state
        .snapshot()
        .resource(&world.stack, "C/0")
        .unwrap();
    assert!(first.required_by().eq(["1"]));
    assert_eq!(world.delete().claim(9).len(), 1);
    assert_eq!(
        world.run(),
        ["delete C/2-1", "delete C/1-1", "delete C/0-1"]
    );
    assert_eq!(tree(&world), NOTHING);
}

#[test]
fn the_members_of_a_concurrent_chain_do_not_wait() {
    let concurrent = ResourceSpec::chain(["A", "B"]).property("concurrent", true);
    let mut world = World::creating(StackSpec::new(Template::new().resource("C", concurrent)));
    assert_eq!(world.claim(9).len(), 2);
}

#[test]
fn a_member_whose_type_changes_is_replaced_and_a_rollback_keeps_the_old_one() {
    let mut world = World::created(chain(json!(["A", "B", "C"])));
    assert_eq!(world.update(chain(json!(["A", "B", "C"]))).run(), NOTHING);
    let shorter = || chain(json!(["A", "C"]));
    world
        .update(shorter().rollback(true))
        .run_failing("create C/1-2")
        .run();
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
    assert_eq!(world.alive(), ["C/0-1", "C/1-1", "C/2-1"]);
    assert_eq!(
        world.update(shorter()).run(),
        ["create C/1-3", "delete C/2-1", "delete C/1-1"]
    );
}

#[test]
fn a_chain_has_the_attributes_of_a_group_but_those_of_removal() {
    let read = |path: Value| json!({"value": {"get_attr": path}});
    let outputs = json!({
        "refs": read(json!(["C", "refs"])),
        "each": read(json!(["C", "out"])),
        "by_name": read(json!(["C", "attributes", "out"])),
        "one": read(json!(["C", "resource.1"])),
        "members_own": read(json!(["C", "refs_map"])),
    });
    let mut chain = chain_of(json!(["Site::Inner", "Site::Inner"]));
    chain["resource_properties"] = json!({"p": "x"});
    let mut inner: Value =
        serde_json::from_str(&child(json!({"A": {"v": {"get_param": "p"}}}))).unwrap();
    inner["outputs"]["refs_map"] = json!({"value": 7});
    inner["outputs"]["OS::stack_id"] = json!({"value": {"get_resource": "A"}});
    let spec = spec_with(json!({"outputs": outputs}), json!({"C": chain}))
        .environment(Environment::new().map_type("Site::Inner", "inner.yaml"))
        .file("inner.yaml", inner.to_string());
    let world = World::created(spec);
    let output = |name| world.state.snapshot().output(&world.stack, name).unwrap();
    assert_eq!(
        ["refs", "each", "by_name", "one", "members_own"].map(output),
        [
            json!(["C/0/A-1", "C/1/A-1"]),
            json!(["x", "x"]),
            json!({"0": "x", "1": "x"}),
            json!("C/1/A-1"),
            json!([7, 7])
        ],
    );
}

#[test]
fn the_types_may_come_from_an_attribute() {
    let mut world = World::creating(spec(
        json!({"N": {"v": ["A", "B"]}, "C": chain_of(out_of("N"))}),
    ));
    assert_eq!(world.run(), ["create N-1", "create C/0-1", "create C/1-1"]);
}

#[test]
fn a_retain_in_the_file_of_a_member_that_leaves_holds() {
    let with = |types: Value, policy: &str| {
        let chain = json!({"type": "OS::Heat::ResourceChain", "resources": types});
        spec(json!({"C": chain})).file("c.yaml", child(json!({"A": {"deletion_policy": policy}})))
    };
    let mut world = World::created(with(json!(["c.yaml", "c.yaml"]), "Delete"));
    world.update(with(json!([]), "Retain")).run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::UPDATE_COMPLETE, vec!["C/0/A-1", "C/1/A-1"])
    );
}

/// A chain whose templates each have a resource `A`. `db2.yaml` is the next version of `db.yaml`, and
/// `logs.yaml` retains only another resource.
fn services(types: Value, policy_of_db: &str) -> StackSpec {
    let chain = json!({"type": "OS::Heat::ResourceChain", "resources": types});
    let db = child(json!({"A": {"v": "db", "deletion_policy": policy_of_db}}));
    let db2 = child(json!({"A": {"v": "db2", "deletion_policy": policy_of_db}}));
    let logs = child(json!({"A": {"v": "logs"}, "B": {"deletion_policy": "Retain"}}));
    (spec(json!({"C": chain})).file("db.yaml", db))
        .file("db2.yaml", db2)
        .file("logs.yaml", logs)
        .file("cache.yaml", child(json!({"A": {"v": "cache"}})))
        .file("new.yaml", child(json!({"A": {"v": "new"}})))
}

#[test]
fn a_shift_that_would_give_a_retained_object_to_another_template_fails_and_changes_nothing() {
    for (first_policy, types) in [
        ("Retain", json!(["new.yaml", "db.yaml", "cache.yaml"])),
        ("Retain", json!(["cache.yaml"])),
        ("Retain", json!(["cache.yaml", "db.yaml"])),
        ("Retain", json!(["cache.yaml", "cache.yaml"])),
        ("Retain", json!(["Thing", "cache.yaml", "db.yaml"])),
        ("Delete", json!(["new.yaml", "db.yaml", "cache.yaml"])),
        ("Delete", json!(["cache.yaml"])),
    ] {
        let mut world = World::created(services(json!(["db.yaml", "cache.yaml"]), first_policy));
        assert_eq!(world.update(services(types, "Retain")).run(), NOTHING);
        assert_eq!(world.phase(), Phase::UPDATE_FAILED);
        assert!(
            world
                .reason()
                .contains("its member 0 has an object to keep")
        );

        let mended = json!(["OS::Heat::None", "cache.yaml", "new.yaml"]);
        let actions = world.update(services(mended, "Retain")).run();
        assert_eq!(actions, ["create C/2/A-1"]);
        world.delete().run();
        assert_eq!(world.alive(), ["C/0/A-1"]);
    }
}

#[test]
fn a_retain_that_comes_with_a_refused_shift_holds() {
    let mut world = World::created(services(json!(["db.yaml"]), "Delete"));
    let shifted = services(json!(["cache.yaml", "db.yaml"]), "Retain");
    world.update(shifted).run();
    world.delete().run();
    assert_eq!(world.alive(), ["C/0/A-1"]);
}

#[test]
fn a_shift_is_refused_after_a_failure_has_left_the_member_half_switched_off() {
    let mut world = World::created(services(json!(["db.yaml", "cache.yaml"]), "Retain"));
    world.update(services(
        json!(["OS::Heat::None", "cache.yaml", "Thing"]),
        "Retain",
    ));
    world.answer("create C/2-1", orchstate::Outcome::failed("no room"));
    let shifted = services(json!(["cache.yaml"]), "Retain");
    assert_eq!(world.update(shifted).run(), NOTHING);
    assert!(world.reason().contains("has an object to keep"));
}

#[test]
fn a_shift_of_a_hidden_list_is_refused_too() {
    let with = |list: &str| {
        let list = json!({"type": "comma_delimited_list", "hidden": true, "default": list});
        let chain = json!({"type": "OS::Heat::ResourceChain", "resources": {"get_param": "list"}});
        spec_with(json!({"parameters": {"list": list}}), json!({"C": chain}))
            .file(
                "db.yaml",
                child(json!({"A": {"deletion_policy": "Retain"}})),
            )
            .file("cache.yaml", child(json!({"A": {"v": "cache"}})))
    };
    let mut world = World::created(with("db.yaml"));
    assert_eq!(world.update(with("cache.yaml,db.yaml")).run(), NOTHING);
    assert!(world.reason().contains("has an object to keep"));
}

#[test]
fn a_member_never_gets_a_template_that_weakens_a_policy_even_if_no_shift_shows() {
    for types in [
        json!(["new.yaml"]),
        json!(["new.yaml", "db2.yaml"]),
        json!(["new.yaml", "./db.yaml"]),
        json!(["logs.yaml"]),
    ] {
        let mut world = World::created(services(json!(["db.yaml"]), "Retain"));
        assert_eq!(world.update(services(types, "Retain")).run(), NOTHING);
        assert!(
            world.reason().contains("not certain to keep C/0/A"),
            "{}",
            world.reason()
        );
        world.delete().run();
        assert_eq!(world.alive(), ["C/0/A-1"]);
    }
}

#[test]
fn a_member_cannot_take_the_template_of_a_neighbour_that_never_started() {
    let mut world = World::created(services(json!(["db.yaml"]), "Retain"));
    world.update(services(json!(["db2.yaml", "cache.yaml"]), "Retain"));
    world.answer("update C/0/A-1", orchstate::Outcome::failed("no room"));
    assert_eq!(
        world
            .update(services(json!(["cache.yaml"]), "Retain"))
            .run(),
        NOTHING
    );
    world.delete().run();
    assert_eq!(world.alive(), ["C/0/A-1"]);
}

#[test]
fn members_that_keep_objects_at_any_depth_take_a_new_version_one_at_a_time() {
    let with = |types: Value| {
        (services(types, "Retain").file("v1.yaml", child(json!({"A": {"type": "db.yaml"}}))))
            .file("v2.yaml", child(json!({"A": {"type": "db2.yaml"}})))
            .file("v3.yaml", child(json!({"A": {"type": "new.yaml"}})))
    };
    let mut world = World::created(with(json!(["v1.yaml", "v1.yaml"])));
    assert_eq!(
        world.update(with(json!(["v2.yaml", "v1.yaml"]))).run(),
        ["update C/0/A/A-1"]
    );
    assert_eq!(
        world.update(with(json!(["v2.yaml", "v2.yaml"]))).run(),
        ["update C/1/A/A-1"]
    );
    assert_eq!(
        world.update(with(json!(["v3.yaml", "v2.yaml"]))).run(),
        NOTHING
    );
    assert!(
        world.reason().contains("not certain to keep C/0/A/A"),
        "{}",
        world.reason()
    );
}

#[test]
fn a_member_never_gets_a_template_that_keeps_its_object_only_if_the_host_says_so() {
    let group = |member: Value| json!({"type": "OS::Heat::ResourceGroup", "resource_def": member});
    let advised = |policy: Value| json!({"type": "advised.yaml", "p": policy});
    for (old, new) in [
        (group(json!({"type": "db.yaml"})), group(out_of("N"))),
        (advised(json!("Retain")), advised(out_of("N"))),
    ] {
        let with = |file: &str| {
            let kept = json!({"A": {"deletion_policy": {"get_param": "p"}}});
            (services(json!([file]), "Retain").file("advised.yaml", child(kept)))
                .file("old.yaml", child(json!({"A": old, "N": {"v": "Retain"}})))
                .file("next.yaml", child(json!({"A": new, "N": {"v": "Delete"}})))
        };
        let mut world = World::created(with("old.yaml"));
        assert_eq!(world.update(with("next.yaml")).run(), NOTHING);
        let reason = world.reason();
        assert!(reason.contains("not certain to keep C/0/A/"), "{reason}");
    }
}

#[test]
fn a_refused_shift_leaves_no_policy_on_the_neighbours_object() {
    for types in [
        json!(["db.yaml"]),
        json!(["db.yaml", "OS::Heat::None"]),
        json!(["db.yaml", "cache.yaml"]),
        json!(["db.yaml", "new.yaml"]),
    ] {
        let mut world = World::created(services(json!(["cache.yaml", "db.yaml"]), "Retain"));
        assert_eq!(world.update(services(types, "Retain")).run(), NOTHING);
        world.delete().run();
        assert_eq!(world.alive(), ["C/1/A-1"]);
    }
}

#[test]
fn a_member_gets_another_template_if_it_has_nothing_to_keep_or_keeps_it_as_before() {
    for (policy, types) in [
        ("Delete", json!(["cache.yaml"])),
        ("Retain", json!(["db2.yaml", "cache.yaml"])),
    ] {
        let mut world = World::created(services(json!(["db.yaml", "cache.yaml"]), policy));
        let actions = world.update(services(types, policy)).run();
        assert_eq!(actions[0], "update C/0/A-1");
        assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    }
}

#[test]
fn a_hidden_type_or_property_stays_hidden() {
    let hidden =
        json!({"parameters": {"p": {"type": "string", "hidden": true, "default": "hunter2"}}});
    let mut by_property = chain_of(json!(["Thing"]));
    by_property["resource_properties"] = json!({"v": {"get_param": "p"}});
    for chain in [by_property, chain_of(json!([{"get_param": "p"}]))] {
        let mut world = World::creating(spec_with(hidden.clone(), json!({"C": chain})));
        world.answer(
            "create C/0-1",
            orchstate::Outcome::failed("HUNTER2 will not do"),
        );
        let member = world
            .state
            .snapshot()
            .resource(&world.stack, "C/0")
            .unwrap();
        let shown = format!(
            "{} {}",
            world.reason(),
            serde_json::to_string(&member).unwrap()
        );
        assert!(!shown.to_lowercase().contains("hunter2"), "{shown}");
    }
}

#[test]
fn wrong_properties_are_refused_with_the_request() {
    let world = World::created(spec(json!({})));
    for (properties, words) in [
        (json!({}), "it has no `resources`"),
        (json!({"resources": "A"}), "a list of types"),
        (json!({"resources": [1]}), "type must be a string"),
        (
            json!({"resources": [], "count": 1}),
            "may have only the keys",
        ),
        (json!({"resources": ["gone.yaml"]}), "gone.yaml"),
    ] {
        let wrong =
            spec(json!({"C": {"type": "OS::Heat::ResourceChain", "properties": properties}}));
        let refusal = world.refusal(|tx, stack| tx.update_stack(stack, wrong));
        assert!(
            refusal.contains(r#"resource "C""#) && refusal.contains(words),
            "{refusal}"
        );
    }
}

/// Release 0.2.0 made this stack, with 5 for `size` and an environment's default of `b` for `zone`. Its
/// host served a chain in the root, one that the registry maps to, and one in a nested stack.
#[test]
fn a_chain_that_the_host_has_made_stays_the_hosts_through_a_patch() {
    let state = State::new();
    state
        .restore(&include_bytes!("../durability/format2/chains.bin")[..])
        .unwrap();
    let stack = *state.snapshot().stack_named("chains").unwrap().id();
    let patch = |patch| state.transact(|tx| tx.patch_stack(&stack, patch));
    assert_eq!(
        patch(StackPatch::new()),
        Err(StackError::NoTemplate { stack }.into())
    );

    let chain = |of_type| {
        let properties = json!({"resources": ["A", "B"], "resource_properties": {"size": {"get_param": "size"}}});
        json!({"type": of_type, "properties": properties})
    };
    let root = json!({
        "heat_template_version": "wallaby",
        "parameters": {"size": {"type": "number", "default": 1}, "zone": {"type": "string", "default": "a"}},
        "resources": {
            "direct": chain("OS::Heat::ResourceChain"),
            "mapped": chain("Site::Chain"),
            "nested": {"type": "inner.yaml"},
            "new": chain("Site::Chain"),
        },
    });
    let moved = Environment::new().parameter_default("zone", "c");
    patch(
        StackPatch::new()
            .root(root.try_into().unwrap())
            .environment(moved),
    )
    .unwrap();
    let actions = state.transact(|tx| tx.claim_actions(9)).unwrap();
    assert_eq!(
        Vec::from_iter(actions.iter().map(|action| action.path())),
        ["new/0"]
    );
    let parameter = |name| state.snapshot().stack_parameter(&stack, name).unwrap();
    assert_eq!(["size", "zone"].map(parameter), [json!(5), json!("c")]);
}
