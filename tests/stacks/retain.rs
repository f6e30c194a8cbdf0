//! Retain holds from the moment that it is asked for.

use orchstate::{DeletionPolicy, Phase, StackLimits, StackSpec, View};
use serde_json::{Value, json};

use crate::nested::child;
use crate::world::{NOTHING, World, spec};

fn db(fixed: u32, policy: &str) -> StackSpec {
    spec(
        json!({"app": {"v": policy}, "db": {"fixed": fixed, "deletion_policy": policy, "depends_on": "app"}}),
    )
}

#[test]
fn it_holds_before_its_update_is_claimed_and_after_that_failed_elsewhere() {
    for fails in [false, true] {
        let mut world = World::created(db(1, "Delete"));
        world.update(db(1, "Retain"));
        if fails {
            world.run_failing("update app-1");
        }
        assert_eq!(
            world.foresee(View::preview_delete),
            [
                "delete app: it is not in the template",
                "retain db: it is not in the template"
            ],
        );
        assert_eq!(world.delete().run(), ["delete app-1"]);
        assert_eq!(
            (world.phase(), world.alive()),
            (Phase::DELETE_COMPLETE, vec!["db-1"])
        );
    }
}

#[test]
fn it_holds_for_the_object_that_the_same_request_replaces() {
    let mut world = World::created(db(1, "Delete"));
    world.update(db(2, "Retain")).run();
    assert_eq!(world.alive(), ["app-1", "db-1", "db-2"]);
}

#[test]
fn an_older_action_that_succeeds_later_does_not_take_it_away() {
    let mut world = World::creating(db(1, "Delete"));
    world.run_holding("create db-1");
    world.update(db(1, "Retain")).delete().run();
    assert_eq!(world.alive(), ["db-1"]);
}

#[test]
fn it_is_lost_only_once_the_object_is_brought_to_a_template_without_it() {
    let mut world = World::created(db(1, "Retain"));
    world.update(db(1, "Delete")).run_failing("update db-1");
    assert_eq!(
        world.foresee(View::preview_delete)[1],
        "retain db: it is not in the template"
    );
    world.retry().run();
    assert_eq!(world.delete().run(), ["delete db-1", "delete app-1"]);
}

#[test]
fn going_back_to_a_template_without_it_drops_it() {
    let mut world = World::created(db(1, "Delete"));
    assert_eq!(world.update(db(1, "Retain")).roll_back().run(), NOTHING);
    assert_eq!(world.delete().run(), ["delete db-1", "delete app-1"]);
}

#[test]
fn a_snapshot_is_asked_for_at_once_too() {
    let mut world = World::created(db(1, "Delete"));
    let delete = world.update(db(1, "Snapshot")).delete().claim(1).remove(0);
    assert_eq!(
        (delete.name(), delete.deletion_policy()),
        ("db", DeletionPolicy::Snapshot)
    );
}

#[test]
fn an_object_that_a_request_adopts_is_kept_even_if_that_gets_no_further() {
    let mut world = World::created(spec(json!({"db": {}, "web": {"v": 1}})));
    world.update(spec(
        json!({"theirs": {"external_id": "db-1"}, "web": {"v": 2}}),
    ));
    assert_eq!(world.delete().run(), ["delete web-1"]);
}

#[test]
fn it_holds_for_a_resource_that_is_switched_off_in_the_same_request() {
    let computed = json!({"list_join": ["", ["Re", "tain"]]});
    for off in [
        json!({"type": "OS::Heat::None", "deletion_policy": "Retain"}),
        json!({"type": "OS::Heat::None", "deletion_policy": computed}),
        json!({"type": "OS::Heat::None", "external_id": "db-1"}),
        json!({"condition": false, "deletion_policy": computed}),
        json!({"condition": false, "external_id": "db-1"}),
    ] {
        let nested = |db: &Value| {
            spec(json!({"C": {"type": "c.yaml"}})).file("c.yaml", child(json!({"A": {}, "db": db})))
        };
        let mut world = World::created(spec(json!({"db": {}})));
        assert_eq!(world.update(spec(json!({"db": off}))).run(), NOTHING);
        assert_eq!(
            (world.phase(), world.alive()),
            (Phase::UPDATE_COMPLETE, vec!["db-1"])
        );
        let mut world = World::created(nested(&json!({})));
        assert_eq!(world.update(nested(&off)).run(), NOTHING);
        assert_eq!(world.alive(), ["C/A-1", "C/db-1"]);
    }
}

#[test]
fn a_resource_that_is_switched_off_without_it_is_deleted() {
    for (key, value) in [
        ("deletion_policy", "Delete"),
        ("deletion_policy", "no such policy"),
        ("external_id", ""),
    ] {
        let mut world = World::created(spec(json!({"db": {}})));
        let off = json!({"db": {"condition": false, key: value}});
        assert_eq!(world.update(spec(off)).run(), ["delete db-1"]);
    }
}

/// `db` in the root or in a nested stack, which starts after `web` and before `cache`.
fn switched(is_nested: bool, db: Value, version: u32) -> StackSpec {
    let (web, cache) = (
        json!({"v": version}),
        json!({"v": version, "depends_on": ["C", "db"]}),
    );
    let owner = json!({"type": "c.yaml", "depends_on": "web"});
    let (outer, inner) = if is_nested {
        (json!({}), db)
    } else {
        (db, json!({}))
    };
    spec(json!({"web": web, "C": owner, "db": outer, "cache": cache}))
        .file("c.yaml", child(json!({"A": {}, "db": inner})))
}

fn off() -> Value {
    json!({"condition": false, "deletion_policy": "Retain"})
}

#[test]
fn on_a_switched_off_resource_it_goes_with_a_rollback_and_comes_back_with_a_retry() {
    for (is_nested, db) in [(false, "db-1"), (true, "C/db-1")] {
        for retries in [false, true] {
            let mut world = World::created(switched(is_nested, json!({}), 1));
            world
                .update(switched(is_nested, off(), 2))
                .run_failing("update web-1");
            world.roll_back().run();
            if retries {
                world.retry().run();
            }
            world.delete().run();
            assert_eq!(world.alive(), Vec::from_iter(retries.then_some(db)));
        }
    }
}

#[test]
fn a_rollback_deletes_what_its_request_had_switched_on() {
    for is_nested in [false, true] {
        let mut world = World::created(switched(is_nested, off(), 1));
        let before = world.alive().len();
        world
            .update(switched(is_nested, json!({}), 2))
            .run_failing("update cache-1");
        assert_eq!(world.alive().len(), before + 1);
        world.roll_back().run();
        assert_eq!(world.alive().len(), before);
    }
}

#[test]
fn a_request_is_refused_if_there_is_no_memory_left_to_read_it() {
    let policy = json!({"list_join": ["x".repeat(1000), vec![""; 1000]]});
    let costly = json!({"condition": false, "deletion_policy": policy});
    let mut world = World::limited(
        StackLimits::new().template_bytes(500_000),
        spec(json!({"db": {}})),
    );
    world.run();
    let update = spec(json!({"a": costly, "db": off()}));
    let refusal = (world.state).transact(|tx| tx.update_stack(&world.stack, update));
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains("memory"), "{refusal}");
}
