//! Elections, and leader settings.

use crate::world::*;

fn three() -> World {
    let world = World::new();
    world.deploy(provider("db"), 3);
    world.settle();
    world
}

fn elect(world: &World) -> Option<String> {
    let lease = world.ok(|tx| tx.elect_leader(&id("db"), MINUTE));
    lease.map(|lease| lease.holder().to_string())
}

#[test]
fn an_election_renews_a_leader_that_is_there_and_replaces_one_that_is_silent() {
    let world = three();
    let first = world.ok(|tx| tx.elect_leader(&id("db"), MINUTE)).unwrap();
    world.advance(MINUTE / 2);
    let renewed = world.ok(|tx| tx.elect_leader(&id("db"), MINUTE)).unwrap();
    assert_eq!(
        (renewed.term(), renewed.expires()),
        (first.term(), first.expires() + MINUTE / 2)
    );

    world.ok(|tx| tx.heartbeat(&id("0"), MINUTE / 6));
    world.pass(MINUTE / 2);
    assert_eq!(elect(&world).unwrap(), "db/0");
    world.advance(MINUTE / 2);
    assert_eq!(elect(&world).unwrap(), "db/1");
}

#[test]
fn a_dying_unit_cannot_take_a_vacant_lease() {
    let world = three();
    world.lead("db/0");
    world.ok(|tx| tx.destroy_application(&id("db")));
    world.lead("db/0");
    world.advance(MINUTE);
    assert_error!(
        world.refused(|tx| tx.claim_leadership(&id("db/0"), MINUTE)),
        NotAlive
    );
    assert_eq!(elect(&world), None);
}

#[test]
fn the_other_units_hear_once_of_any_number_of_changes_to_leader_settings() {
    let world = three();
    world.lead("db/0");
    world.settle();
    let set = |value| world.ok(|tx| tx.set_leader_settings(&id("db/0"), [("key", value)]));
    ["a", "b"].into_iter().for_each(set);
    let mut hook = world.enter("db/1", "leader-settings-changed");
    assert_eq!(hook.call("leader-get key"), "b");
    set("c");
    hook.succeed();
    assert_eq!(
        world.settle(),
        [
            "db/2 leader-settings-changed",
            "db/1 leader-settings-changed"
        ]
    );

    world.no_op(|tx| tx.set_leader_settings(&id("db/0"), [("key", "c")]));
    assert_error!(
        world.refused(|tx| tx.set_leader_settings(&id("db/1"), [("key", "d")])),
        NotLeader
    );
    world.add_unit("db");
    assert_eq!(
        world.run("db/3"),
        ["install", "leader-settings-changed", "start"]
    );
}

#[test]
fn leader_settings_go_with_their_application() {
    let world = three();
    world.lead("db/0");
    world.ok(|tx| tx.set_leader_settings(&id("db/0"), [("key", "old")]));
    world.ok(|tx| tx.force_application(&id("db")));
    world.deploy(provider("db"), 1);
    assert!(world.view().leader_settings(&id("db")).unwrap().is_empty());
    assert_eq!(world.run("db/3"), ["install", "start"]);
}
