//! Retain holds from the moment that it is asked for.

use orchstate::{DeletionPolicy, Phase, StackSpec, View};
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
    for policy in ["Delete", "no such policy"] {
        let mut world = World::created(spec(json!({"db": {}})));
        let off = json!({"db": {"condition": false, "deletion_policy": policy}});
        assert_eq!(world.update(spec(off)).run(), ["delete db-1"]);
    }
}
