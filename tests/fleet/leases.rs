//! Time: the leases of leaders and of hooks, and hooks that retry by themselves.

use std::time::Duration;

use orchstate::work::Backoff;
use orchstate::{Hook, HookOutcome, State};

use crate::world::{MINUTE, World, assert_error, id, provider, refusal, woke};

const HOUR: Duration = Duration::from_secs(3600);
const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_clock_that_is_set_back_an_hour_leaves_a_leader_its_minute() {
    for has_timer in [false, true] {
        let world = World::new();
        world.advance(HOUR * 2);
        world.deploy(provider("db"), 2);
        world.lead("db/0");
        world.set_back(HOUR);
        let mut refusals = 0;
        while world
            .state
            .transact(|tx| tx.claim_leadership(&id("db/1"), MINUTE))
            .is_err()
        {
            if has_timer {
                world.ok(|tx| tx.expire());
                let expires = world.view().lease(&id("db")).unwrap().expires();
                assert_eq!(expires, world.now() + MINUTE - SECOND * refusals);
            }
            world.advance(SECOND);
            refusals += 1;
        }
        assert_eq!(refusals, 60);
    }
}

#[test]
fn a_node_whose_clock_is_behind_ends_no_lease_early() {
    let (ahead, behind) = (
        World::new(),
        State::builder().clock(|| crate::world::at(3598)),
    );
    let behind = behind.build().unwrap();
    behind.transact(|tx| Ok(tx.now())).unwrap();
    ahead.advance(HOUR);
    ahead.deploy(provider("db"), 2);
    ahead.lead("db/0");
    let mut image = Vec::new();
    ahead.view().write_image(&mut image).unwrap();
    behind.restore(&*image).unwrap();
    assert_error!(
        refusal(behind.transact(|tx| tx.claim_leadership(&id("db/1"), MINUTE))),
        LeadershipHeld
    );
}

#[test]
fn an_overdue_lease_reads_nothing() {
    let (world, relation) = World::with_web_and_db();
    let (unit, db) = (id("db/0"), id("db"));
    world.lead("db/0");
    world.announce("db/0", relation, "swordfish");
    world.advance(MINUTE - SECOND);
    assert!(
        world
            .view()
            .application_settings(&unit, &relation, &db)
            .is_ok()
    );
    assert!(
        world
            .ok(|tx| tx
                .application_settings(&unit, &relation, &db)
                .map(|_| tx.lease(&db)))
            .is_some()
    );
    world.advance(SECOND);
    assert_error!(
        refusal(world.view().application_settings(&unit, &relation, &db)),
        NotLeader
    );
    assert_error!(
        world.refused(|tx| tx.application_settings(&unit, &relation, &db)),
        NotLeader
    );
    assert_eq!(world.ok(|tx| Ok(tx.lease(&db))), None);
}

fn lease(world: &World) -> Option<Hook> {
    world.ok(|tx| tx.lease_hooks(9, MINUTE)).pop()
}

#[test]
fn a_hook_whose_agent_died_comes_again_and_the_late_report_is_refused() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let first = lease(&world).unwrap();
    world.advance(MINUTE / 2);
    assert_eq!(
        world.ok(|tx| tx.extend_hook(first.id(), MINUTE)),
        Some(world.now() + MINUTE)
    );
    world.advance(MINUTE);
    assert_error!(
        world.refused(|tx| tx.report_hook(first.id(), HookOutcome::succeeded())),
        HookNotInFlight
    );
    assert_error!(
        world.refused(|tx| tx.extend_hook(first.id(), MINUTE)),
        HookNotInFlight
    );

    let mut work = world.state.watch_hooks_of(first.unit());
    assert!(lease(&world).is_none() && woke(&mut work));
    assert_eq!(
        world.view().failed_hook(first.unit()).unwrap().failure(),
        Some("its lease ended")
    );
    world.advance(SECOND);
    assert!(world.ok(|tx| tx.expire()) == 1 && woke(&mut work));
    let second = world.claim("db/0", "install");
    assert_eq!((second.attempt(), world.view().next_deadline()), (2, None));
    world.succeed(&second);
    assert_eq!(world.claim("db/0", "start").attempt(), 1);
}

#[test]
fn a_failed_hook_retries_by_itself_only_if_asked_and_only_so_often() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let hook = lease(&world).unwrap();
    world.ok(|tx| tx.report_hook(hook.id(), HookOutcome::failed("no")));
    assert_eq!(world.view().next_deadline(), None);

    let world =
        World::built_from(State::builder().retry_hooks(Backoff::new(MINUTE, HOUR).max_attempts(3)));
    world.deploy(provider("db"), 1);
    for wait in [MINUTE, MINUTE * 2] {
        world.fail("db/0", "install");
        world.advance(wait / 2);
        assert!(world.run("db/0").is_empty());
        world.advance(wait / 2);
    }
    let last = world.fail("db/0", "install");
    assert_eq!((last.attempt(), world.view().next_deadline()), (3, None));
    world.ok(|tx| tx.retry_hook(last.id()));
    assert_eq!(world.claim("db/0", "install").attempt(), 1);
}

#[test]
fn a_lease_or_a_backoff_goes_with_its_hook_or_its_unit() {
    let world = World::built_from(State::builder().retry_hooks(Backoff::DEFAULT));
    world.deploy(provider("db"), 3);
    let failed = world.fail("db/0", "install");
    world.ok(|tx| tx.skip_hook(failed.id()));
    assert_eq!(world.ok(|tx| tx.lease_hooks(9, MINUTE)).len(), 3);
    world.ok(|tx| tx.force_unit(&id("db/1")));
    assert_eq!(world.ok(|tx| tx.release_hooks()), 2);
    assert_eq!(world.view().next_deadline(), None);
    assert_eq!(world.state.stats().rows["orchstate.work_entries"], 0);
    assert_eq!(world.settle(), ["db/0 start", "db/2 install", "db/2 start"]);
    assert!(
        world
            .state
            .transact(|tx| tx.lease_hook(&id("db/0"), Duration::ZERO))
            .is_err()
    );
}

#[test]
fn a_hook_does_not_inherit_the_failures_of_another() {
    let world = World::built_from(State::builder().retry_hooks(Backoff::DEFAULT));
    world.deploy(provider("db"), 1);
    world.settle();
    let number = world.ok(|tx| tx.queue_hook(&id("db/0"), "backup", ""));
    world.fail("db/0", "backup");
    world.advance(MINUTE);
    world.ok(|tx| tx.expire());
    assert!(world.ok(|tx| tx.withdraw_hook(&id("db/0"), number)));
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    assert_eq!(world.claim("db/0", "stop").attempt(), 1);
}

#[test]
fn a_wall_clock_that_steps_back_and_is_corrected_makes_no_second_leader() {
    let world = World::new();
    world.advance(HOUR * 2);
    world.deploy(provider("db"), 2);
    world.lead("db/0");
    world.clock.step_back(HOUR);
    world.ok(|tx| tx.expire());
    world.clock.step_forward(HOUR);
    world.advance(MINUTE - SECOND);
    assert_eq!(world.ok(|tx| tx.expire()), 0);
    let rival = |tx: &mut orchstate::Transaction<'_>| tx.claim_leadership(&id("db/1"), MINUTE);
    assert_error!(world.refused(rival), LeadershipHeld);
    world.advance(SECOND);
    world.ok(rival);
}

#[test]
fn a_lease_whose_expiry_on_change_refuses_stays_over() {
    let refusal = || Err(orchstate::work::WorkError::refused("no").into());
    let builder = State::builder()
        .on_change::<orchstate::Lease>(move |_, change| change.new.map_or_else(refusal, |_| Ok(())))
        .on_change::<Hook>(move |_, change| change.old.map_or(Ok(()), |_| refusal()));
    let world = World::built_from(builder);
    world.deploy(provider("db"), 1);
    world.lead("db/0");
    let hook = world.ok(|tx| tx.lease_hook(&id("db/0"), MINUTE)).unwrap();
    world.advance(HOUR);
    assert_eq!(world.ok(|tx| tx.expire()), 2);
    assert!(world.ok(|tx| Ok(tx.lease(&id("db")))).is_none());
    assert!(world.view().lease(&id("db")).is_none());
    assert_error!(
        world.refused(|tx| tx.extend_hook(hook.id(), MINUTE)),
        HookNotInFlight
    );
}
