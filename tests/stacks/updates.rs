//! Updates that run to their end.

use orchstate::{DeletionPolicy, Phase};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, out_of, spec, spec_with};

#[test]
fn resources_are_created_after_what_they_read_and_deleted_before_it() {
    let resources = json!({"A": {"v": out_of("B")}, "B": {"v": id_of("C")}, "C": {}});
    let mut world = World::creating(spec(resources));
    assert_eq!(world.run(), ["create C-1", "create B-1", "create A-1"]);
    assert_eq!(world.objects["A-1"].properties["v"], "C-1");
    assert_eq!(
        world.delete().run(),
        ["delete A-1", "delete B-1", "delete C-1"]
    );
    assert_eq!(
        world.tables_in_use(),
        ["counters", "stack_events", "stacks"]
    );
}

#[test]
fn an_unchanged_resource_moves_to_the_new_template_without_an_action_or_event() {
    let mut world = World::created(spec(json!({"A": {"v": 1}})));
    let events = world.rows("stack_events");
    world.update(spec(json!({"A": {"v": 1, "description": "new"}})));
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    assert_eq!(world.rows("stack_events"), events + 2);
    let a = world.state.snapshot().resource(&world.stack, "A").unwrap();
    assert_eq!(
        (a.state(), a.description()),
        (Phase::CREATE_COMPLETE, "new")
    );
    assert!(a.is_current());
    assert_eq!(world.rows("orchstate.templates"), 1);
}

#[test]
fn any_changed_part_of_a_definition_causes_an_update() {
    let parts = [
        ("v", json!(2)),
        ("metadata", json!({"k": 1})),
        ("depends_on", json!(["C", "B"])),
        ("condition", json!(true)),
        ("deletion_policy", json!("Snapshot")),
        ("update_policy", json!({"batch": 1})),
    ];
    for (key, value) in parts {
        let mut resources = json!({"A": {"v": 1, "depends_on": ["B", "C"]}, "B": {}, "C": {}});
        let mut world = World::created(spec(resources.clone()));
        resources["A"][key] = value;
        assert_eq!(world.update(spec(resources)).run(), ["update A-1"], "{key}");
    }
}

#[test]
fn an_update_carries_the_object_and_its_old_and_new_values() {
    let mut world = World::created(spec(json!({"A": {"v": 1}})));
    let next = json!({"A": {"v": 2, "metadata": {"m": 3}, "update_policy": {"p": 4}}});
    let action = world.update(spec(next)).claim(1).remove(0);
    assert_eq!(action.physical_id(), Some("A-1"));
    assert_eq!(action.previous_properties().unwrap()["v"], 1);
    assert_eq!(action.properties()["v"], 2);
    assert_eq!(action.metadata()["m"], 3);
    assert_eq!(action.update_policy()["p"], 4);
    assert!(!action.follows_failure());
}

#[test]
fn a_changed_attribute_reaches_its_readers_and_an_unchanged_one_does_not() {
    let with = |v, other| spec(json!({"A": {"v": v, "other": other}, "B": {"v": out_of("A")}}));
    let mut world = World::created(with(1, 1));
    assert_eq!(world.update(with(1, 2)).run(), ["update A-1"]);
    assert_eq!(world.update(with(2, 2)).run(), ["update A-1", "update B-1"]);
    assert_eq!(world.objects["B-1"].properties["v"], 2);
}

#[test]
fn a_replacement_is_created_and_in_use_before_the_original_is_deleted() {
    let with = |fixed| spec(json!({"A": {"fixed": fixed}, "B": {"link": id_of("A")}}));
    let mut world = World::created(with(1));
    assert_eq!(
        world.update(with(2)).run_holding("delete A-1"),
        ["update A-1: needs replacement", "create A-2", "update B-1"],
    );
    let listed = world.state.snapshot().resources(&world.stack).unwrap();
    assert_eq!(listed[0].replaced_by(), Some(listed[1].id()));
    assert_eq!(listed[1].replaces(), Some(listed[0].id()));
    world.run();
    assert_eq!(
        world.listing(),
        ["A-2 CREATE_COMPLETE", "B-1 UPDATE_COMPLETE"]
    );
}

#[test]
fn a_changed_type_is_replaced_without_asking() {
    let mut world = World::created(spec(json!({"A": {"type": "Old"}})));
    let log = world
        .update(spec(json!({"A": {"type": "New"}})))
        .run_holding("delete A-1");
    assert_eq!(log, ["create A-2"]);
    assert_eq!(world.in_flight[0].resource_type(), "Old");
}

#[test]
fn a_removed_resource_is_deleted_once_every_update_is_done() {
    let mut world = World::created(spec(json!({"A": {}, "B": {"link": id_of("A")}, "C": {}})));
    let log = world
        .update(spec(json!({"B": {}})))
        .run_holding("update B-1");
    assert_eq!(log, NOTHING);
    assert_eq!(world.run(), ["update B-1", "delete A-1", "delete C-1"]);
}

#[test]
fn a_resource_comes_and_goes_with_its_condition() {
    let with = |on: bool| {
        let sections = json!({"parameters": {"on": {"type": "boolean"}}});
        spec_with(sections, json!({"A": {"condition": {"get_param": "on"}}})).parameter("on", on)
    };
    let mut world = World::created(with(false));
    assert_eq!(world.update(with(true)).run(), ["create A-1"]);
    assert_eq!(world.update(with(false)).run(), ["delete A-1"]);
}

#[test]
fn a_retained_object_outlives_its_replacement_and_its_stack() {
    let with = |fixed| spec(json!({"A": {"fixed": fixed, "deletion_policy": "Retain"}}));
    let mut world = World::created(with(1));
    let log = world.update(with(2)).run();
    assert_eq!(log, ["update A-1: needs replacement", "create A-2"]);
    assert_eq!(world.delete().run(), NOTHING);
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
    assert_eq!(world.alive(), ["A-1", "A-2"]);
}

#[test]
fn a_replaced_record_is_deleted_under_the_policy_of_its_own_template() {
    let mut world = World::created(spec(
        json!({"A": {"fixed": 1, "deletion_policy": "snapshot"}}),
    ));
    world.update(spec(
        json!({"A": {"fixed": 2, "deletion_policy": "Delete"}}),
    ));
    world.run_holding("delete A-1");
    assert_eq!(
        world.in_flight[0].deletion_policy(),
        DeletionPolicy::Snapshot
    );
    assert_eq!(world.in_flight[0].properties()["fixed"], 1);
}

/// Heat leaves B requiring the old A, and then deletes B and the new A at once.
#[test]
fn delete_order_survives_the_replacement_of_a_dependency() {
    let with = |fixed| spec(json!({"A": {"fixed": fixed}, "B": {"depends_on": "A"}}));
    let mut world = World::created(with(1));
    world.update(with(2)).run();
    assert_eq!(world.delete().run_holding("delete B-1"), NOTHING);
    assert_eq!(world.run(), ["delete B-1", "delete A-2"]);
}

/// Heat finds a cycle here, on every retry.
#[test]
fn a_stack_can_be_deleted_after_a_dependency_was_turned_around() {
    let mut world = World::created(spec(json!({"A": {}, "B": {"fixed": 1, "depends_on": "A"}})));
    world.update(spec(json!({"A": {"depends_on": "B"}, "B": {"fixed": 2}})));
    world.run_failing("delete B-1");
    assert_eq!(world.delete().run_holding("delete B-1"), NOTHING);
    assert_eq!(world.run_holding("delete A-1"), ["delete B-1"]);
    assert_eq!(world.run(), ["delete A-1", "delete B-2"]);
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
}

/// The old C never required the old A, but may have been given something of it through B.
#[test]
fn old_objects_go_in_order_also_where_one_that_stays_is_between_them() {
    for sides in [1, 9] {
        let with = |fixed| {
            let below = Vec::from_iter((0..sides).map(|n| format!("A{n}")));
            let mut resources = json!({
                "B": {"depends_on": below},
                "C": {"fixed": fixed, "depends_on": "B"},
            });
            below
                .iter()
                .for_each(|name| resources[name] = json!({"fixed": fixed}));
            spec(resources)
        };
        let mut world = World::created(with(1));
        let log = world.update(with(2)).run_holding("delete C-1");
        assert!(
            !log.iter().any(|line| line.starts_with("delete")),
            "{log:?}"
        );
        world.succeed(0);
        assert_eq!(world.claim(99).len(), sides);
    }
}

#[test]
fn a_resource_with_many_dependencies_waits_for_the_last_of_them_across_a_restart() {
    let with = |v| {
        let names = Vec::from_iter((0..40).map(|n| format!("A{n}")));
        let mut resources = json!({"Z": {"v": v, "depends_on": names}});
        (names.iter().zip(0..)).for_each(|(name, n)| resources[name] = json!({"v": v * (n % 2)}));
        spec(resources)
    };
    let mut world = World::created(with(1));
    assert_eq!(world.update(with(2)).run_holding("update A7-1").len(), 19);
    world.restart();
    assert_eq!(world.run(), ["update A7-1", "update Z-1"]);
}
