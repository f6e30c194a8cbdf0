//! Deletes come in order, spare what others hold, and leave a way forward when they fail.

use orchstate::{ActionKind, Outcome, Phase, StackId, StackSpec};
use serde_json::{Value, json};

use crate::nested::child;
use crate::world::{NOTHING, World, id_of, out_of, spec};

/// `app` reads the URL of a nested database, and a new URL replaces it.
fn shop(version: u32) -> StackSpec {
    let database = child(json!({"A": {"fixed": version, "v": format!("postgres://{version}")}}));
    spec(json!({"db": {"type": "c.yaml"}, "app": {"fixed": out_of("db")}})).file("c.yaml", database)
}

#[test]
fn a_nested_database_outlives_the_old_app_after_the_new_apps_create_failed() {
    let mut world = World::created(shop(1));
    world.update(shop(2)).run_failing("create app-2");
    world.retry().run_holding("delete app-1");
    assert!(world.alive().contains(&"db/A-1"), "{:?}", world.alive());
    assert_eq!(world.run(), ["delete app-1", "delete db/A-1"]);
}

#[test]
fn a_nested_database_outlives_the_old_app_whose_delete_failed() {
    let mut world = World::created(shop(1));
    world.update(shop(2)).run_failing("delete app-1");
    assert_eq!(world.retry().run_holding("delete app-1"), NOTHING);
    assert_eq!(world.run(), ["delete app-1", "delete db/A-1"]);
}

/// Has a stack named `borrower` adopt an object.
fn adopt(world: &mut World, id: &str) -> StackId {
    let adopting = spec(json!({"theirs": {"external_id": id}}));
    let other = (world.state).transact(|tx| tx.create_stack("borrower", adopting));
    world.run();
    other.unwrap()
}

#[test]
fn a_stacks_delete_holds_an_object_that_another_stack_has_adopted_and_names_that_stack() {
    let mut world = World::created(spec(json!({"A": {}})));
    let other = adopt(&mut world, "A-1");
    assert_eq!(
        (world.delete().run(), world.phase()),
        (vec![], Phase::DELETE_FAILED)
    );
    assert!(world.reason().contains("borrower"), "{}", world.reason());

    world.state.transact(|tx| tx.delete_stack(&other)).unwrap();
    assert_eq!(world.delete().run(), ["delete A-1"]);
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
}

#[test]
fn an_update_completes_around_a_leftover_that_another_stack_has_adopted() {
    let mut world = World::created(spec(json!({"A": {}})));
    adopt(&mut world, "A-1");
    assert_eq!(world.update(spec(json!({}))).run(), NOTHING);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    assert_eq!(world.listing(), ["A-1 CREATE_COMPLETE"]);
    assert!(world.reason().contains("borrower"), "{}", world.reason());
}

fn network(fixed: u32) -> StackSpec {
    spec(json!({"net": {"fixed": fixed}, "port": {"link": id_of("net")}}))
}

#[test]
fn an_object_whose_delete_first_failed_serves_again_after_a_check() {
    let ways: [fn(&mut World) -> &mut World; 2] =
        [|world| world.update(network(1)), World::roll_back];
    for go_back in ways {
        let mut world = World::created(network(1));
        (world
            .update(network(2))
            .answer("update net-1", Outcome::delete_first()))
        .run_failing("delete net-1");
        let done = go_back(&mut world).run();
        assert_eq!(
            done.first().map(String::as_str),
            Some("check net-1"),
            "{done:?}"
        );
        assert_eq!(world.phase().progress, orchstate::Progress::Complete);
        assert_eq!(world.alive(), ["net-1", "port-1"]);
    }
}

#[test]
fn an_object_whose_delete_first_failed_and_that_is_gone_is_made_again() {
    let mut world = World::created(network(1));
    (world
        .update(network(2))
        .answer("update net-1", Outcome::delete_first()))
    .run_failing("delete net-1");
    world.objects.remove("net-1");
    let done = world.update(network(1)).run();
    assert_eq!(done[..3], ["check net-1", "create net-2", "update port-1"]);
}

#[test]
fn whatever_read_from_an_object_that_was_deleted_first_is_updated_even_with_equal_values() {
    let app = |fixed: u32| {
        let value = json!({"type": "OS::Heat::Value", "value": out_of("zone")});
        spec(json!({
            "zone": {"fixed": fixed, "v": "example.org"},
            "direct": {"v": out_of("zone")},
            "value": value,
            "indirect": {"v": {"get_attr": ["value", "value"]}},
            "nested": {"type": "c.yaml", "p": out_of("zone")},
        }))
        .file("c.yaml", child(json!({"A": {"v": {"get_param": "p"}}})))
    };
    let mut world = World::created(app(1));
    world
        .update(app(2))
        .answer("update zone-1", Outcome::delete_first());
    let mut done = world.run();
    done.sort();
    let readers = ["update direct-1", "update indirect-1", "update nested/A-1"];
    assert_eq!(
        done,
        [&["create zone-2", "delete zone-1"][..], &readers].concat()
    );
}

/// Eleven objects that do not use each other.
fn eleven() -> World {
    World::created(spec(Value::from_iter(
        (0..11).map(|number| (format!("R{number:02}"), json!({}))),
    )))
}

#[test]
fn one_object_that_cannot_be_deleted_does_not_keep_the_rest() {
    let (mut world, mut stuck) = (eleven(), None);
    for _ in 0..5 {
        world.delete();
        while let Some(action) = world.claim(1).pop() {
            // The object that cannot be deleted is the first that is offered.
            match *stuck.get_or_insert(*action.resource()) == *action.resource() {
                true => world.fail(0, false),
                false => drop(world.succeed(0)),
            }
        }
    }
    assert_eq!(
        (world.phase(), world.alive().len()),
        (Phase::DELETE_FAILED, 1)
    );
}

#[test]
fn a_delete_that_failed_before_is_offered_once_the_others_are_done() {
    let mut world = eleven();
    let failed = world.delete().claim(1).remove(0);
    world.fail(0, false);
    let others = world.delete().claim(usize::MAX);
    assert_eq!(others.len(), 10);
    assert!(
        others
            .iter()
            .all(|action| action.resource() != failed.resource())
    );
    (0..9).for_each(|_| drop(world.succeed(0)));
    assert_eq!(world.claim(usize::MAX), []);
    world.succeed(0);
    let last = world.claim(usize::MAX).remove(0);
    assert_eq!(
        (last.kind(), last.resource()),
        (ActionKind::Delete, failed.resource())
    );
}

#[test]
fn a_delete_that_an_adopted_object_stopped_completes_once_that_object_is_retained() {
    for go_on in [World::retry, World::delete] {
        let mut world = World::created(spec(json!({"A": {}, "B": {}})));
        adopt(&mut world, "A-1");
        world.delete().run();
        assert_eq!(world.phase(), Phase::DELETE_FAILED);

        let record = world.state.snapshot().resource(&world.stack, "A").unwrap();
        world
            .request(|tx, _| tx.retain_resource(record.id()))
            .unwrap();
        go_on(&mut world).run();
        assert_eq!(
            (world.phase(), world.alive()),
            (Phase::DELETE_COMPLETE, vec!["A-1"])
        );
    }
}

#[test]
fn an_object_is_held_from_the_moment_that_a_nested_adoption_of_it_is_accepted() {
    let mut world = World::created(spec(json!({"A": {}})));
    let waiting = spec(json!({"slow": {}, "C": {"type": "c.yaml", "depends_on": "slow"}}));
    let adopting = waiting.file("c.yaml", child(json!({"A": {"external_id": "A-1"}})));
    let other = (world.state).transact(|tx| tx.create_stack("borrower", adopting));
    assert_eq!(world.delete().phase(), Phase::DELETE_FAILED);
    assert!(world.reason().contains("borrower"), "{}", world.reason());

    (world.state.transact(|tx| tx.delete_stack(&other.unwrap()))).unwrap();
    assert_eq!(world.delete().run(), ["delete A-1"]);
}
