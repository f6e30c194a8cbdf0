//! The hooks that a host queues.

use orchstate::UnitId;

use crate::world::{World, assert_error, id, provider, woke};

fn queue(world: &World, unit: &str, name: &str) -> u64 {
    world.ok(|tx| tx.queue_hook(&id(unit), name, "swordfish"))
}

#[test]
fn they_run_in_order_once_the_unit_has_started_and_before_it_stops() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    assert_eq!(
        [
            queue(&world, "db/0", "backup"),
            queue(&world, "db/0", "backup")
        ],
        [0, 1]
    );
    assert_eq!(world.run("db/0"), ["install", "start", "backup", "backup"]);

    let mut work = world.state.watch_hooks();
    woke(&mut work);
    queue(&world, "db/0", "first");
    assert!(woke(&mut work));
    queue(&world, "db/0", "second");
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    assert_error!(
        world.refused(|tx| tx.queue_hook(&id("db/0"), "late", "")),
        NotAlive
    );
    assert_eq!(world.run("db/0"), ["first", "second", "stop", "remove"]);
}

#[test]
fn they_and_a_busy_relation_starve_neither_the_other() {
    let (world, relation) = World::with_web_and_db();
    for round in 0..3 {
        queue(&world, "web/0", "status");
        queue(&world, "web/0", "status");
        world.publish("db/0", relation, &round.to_string());
        world.step("web/0", "status");
        world.step("web/0", "changed db/0");
    }
}

#[test]
fn none_comes_between_joined_and_changed() {
    let (world, _) = World::with_web_and_db();
    world.add_unit("db");
    world.run("db/1");
    world.step("web/0", "joined db/1");
    queue(&world, "web/0", "status");
    assert_eq!(world.run("web/0"), ["changed db/1", "status"]);
}

#[test]
fn one_that_fails_blocks_its_unit_and_keeps_its_payload_which_no_watcher_sees() {
    let (world, _) = World::with_web_and_db();
    let (mut all, unit) = (world.state.watch_all(), id::<UnitId>("db/0"));
    let numbers = ["backup", "vacuum", "restart"].map(|name| queue(&world, "db/0", name));
    let failed = world.fail("db/0", "backup");
    assert_eq!(
        numbers.map(|number| number < 2 && world.ok(|tx| tx.withdraw_hook(&unit, number))),
        [false, true, false]
    );
    world.ok(|tx| tx.retry_hook(failed.id()));
    let (hook, view) = (world.claim("db/0", "backup"), world.view());
    let queued = view.queued_hook(&hook).unwrap();
    assert_eq!(
        (
            queued.name(),
            queued.payload(),
            view.queued_hooks(&unit).count()
        ),
        ("backup", "swordfish", 2)
    );

    let events = Vec::from_iter(std::iter::from_fn(|| all.try_recv().unwrap()));
    assert!(!format!("{queued:?} {hook:?} {}", serde_json::json!(events)).contains("swordfish"));
    world.ok(|tx| tx.force_unit(&unit));
    assert_eq!(world.state.stats().rows["orchstate.queued_hooks"], 0);
}

#[test]
fn their_names_payloads_and_number_are_bounded() {
    let (world, _) = World::with_web_and_db();
    let refusal = |name, payload| world.refused(|tx| tx.queue_hook(&id("db/0"), name, payload));
    assert_error!(refusal("", ""), Empty);
    assert_error!(refusal("../install", ""), Malformed);
    let large = "x".repeat((1 << 20) + 1);
    assert_error!(refusal("backup", &large), TooLong);
    (0..1000).for_each(|_| _ = queue(&world, "db/0", "status"));
    assert_error!(
        refusal("status", ""),
        TooManyHooks,
        "cannot queue a hook for unit db/0: it has 1000 queued already"
    );
}
