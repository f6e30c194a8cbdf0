//! One machine runs one hook at a time.

use orchstate::Blocker;

use crate::world::*;

/// Units of `db` on machine 0, none of which has run a hook.
pub fn crowd(units: usize) -> World {
    let world = World::new();
    world.deploy(provider("db"), 1);
    for _ in 1..units {
        world.ok(|tx| {
            tx.add_unit(&id("db"))
                .and_then(|unit| tx.assign_unit(&unit, &id("0")))
        });
    }
    world
}

#[test]
fn a_principal_and_its_subordinate_do_not_run_hooks_at_once() {
    let (world, relation) = World::with_logged_db(2);
    ["db/0", "log/0", "db/1"]
        .into_iter()
        .for_each(|unit| world.publish(unit, relation, "new"));
    let hooks = world.ok(|tx| tx.claim_hooks(10));
    assert_eq!(texts(&hooks), ["log/0 changed db/0", "log/1 changed db/1"]);
    assert_eq!(world.ok(|tx| tx.claim_hook(&id("db/0"))), None);
    assert_eq!(world.view().next_hook(&id("db/0")), Ok(None));
    assert_eq!(
        world
            .view()
            .blockers(&id::<orchstate::UnitId>("db/0"))
            .unwrap()[1],
        Blocker::MachineBusy(id("log/0"))
    );
    world.succeed(&hooks[0]);
    world.claim("db/0", "changed log/0");
}

#[test]
fn a_failed_a_released_or_a_forced_hook_frees_the_machine() {
    let world = crowd(4);
    world.fail("db/0", "install");
    world.claim("db/1", "install");
    world.ok(|tx| tx.release_hooks());
    world.claim("db/2", "install");
    world.ok(|tx| tx.force_unit(&id("db/2")));
    assert_eq!(texts(world.view().units_with_hook_due()), ["db/3", "db/1"]);
}

#[test]
fn batches_give_a_crowd_turns() {
    let world = crowd(12);
    let of_all = |hook| (0..12).map(move |n| format!("db/{n} {hook}"));
    assert_eq!(
        world.settle(),
        Vec::from_iter(of_all("install").chain(of_all("start")))
    );
}

#[test]
fn any_unit_of_a_crowd_can_claim_a_free_machine_and_is_woken_if_it_was_turned_away() {
    let world = crowd(12);
    world.step("db/0", "install");
    let hook = world.claim("db/10", "install");
    let (mut last, mut worker) = (
        world.state.watch_hooks_of(&id("db/11")),
        world.state.watch_hooks(),
    );
    assert_eq!(world.ok(|tx| tx.claim_hook(&id("db/11"))), None);
    assert!(woke(&mut last) && woke(&mut worker));
    world.no_op(|tx| tx.claim_hook(&id("db/11")).map(drop));
    world.succeed(&hook);
    assert!(woke(&mut last) && woke(&mut worker));
    world.claim("db/11", "install");
}

#[test]
fn the_lock_passes_on_when_those_who_were_offered_it_go() {
    let world = crowd(12);
    world.step("db/0", "install");
    (0..10).for_each(|n| world.ok(|tx| tx.force_unit(&id(&format!("db/{n}")))));
    assert_eq!(
        world.settle(),
        [
            "db/10 install",
            "db/11 install",
            "db/10 start",
            "db/11 start"
        ]
    );
}
