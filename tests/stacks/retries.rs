//! Leases, retries, claims by type and blockers.

use std::time::Duration;

use orchstate::stack::ClaimSpec;
use orchstate::work::Backoff;
use orchstate::{Action, ActionKind, Outcome, Phase, StackLimits, State};
use serde_json::json;

use crate::world::{World, id_of, spec, spec_with};

const MINUTE: Duration = Duration::from_secs(60);

fn leased(world: &World) -> Vec<Action> {
    let spec = ClaimSpec::new().lease(MINUTE);
    (world.state.transact(|tx| tx.claim_actions_with(&spec, 9))).unwrap()
}

fn blockers(world: &World) -> Vec<String> {
    let waits = world.state.snapshot().blockers_since(&world.stack).unwrap();
    Vec::from_iter(
        waits
            .iter()
            .map(|wait| wait.to_string().replace("1970-01-01T", "")),
    )
}

fn one() -> World {
    World::creating(spec(json!({"A": {}})))
}

#[test]
fn too_many_requests_delays_an_action_and_shows_why_and_the_stack_goes_on() {
    let mut world = World::creating(spec(json!({"A": {}, "B": {"link": id_of("A")}})));
    assert_eq!(
        blockers(&world),
        [r#"since 00:00:00Z, the create of "A" (Thing) has not been claimed"#]
    );
    let first = world.claim(9).remove(0);
    world.wait(5);
    world.answer(
        "create A-1",
        Outcome::retry_after(MINUTE, "too many requests"),
    );
    let record = world.state.snapshot().resource(&world.stack, "A").unwrap();
    assert_eq!(
        (record.state(), record.reason()),
        (Phase::CREATE_IN_PROGRESS, "too many requests")
    );
    assert_eq!(
        blockers(&world),
        [
            r#"since 00:00:05Z, the create of "A" (Thing) is backing off until 00:01:05Z; the last attempt failed: too many requests"#
        ]
    );
    assert!(
        world
            .refusal(|tx, _| tx.report(first.id(), Outcome::created("twice")))
            .contains("already reported")
    );

    world.restart();
    let mut work = world.state.watch_actions();
    work.recv().unwrap();
    assert_eq!(
        (world.wait(59), world.claim(9).len(), world.in_flight.len()),
        (0, 0, 0)
    );
    assert!(world.wait(1) == 1 && work.try_recv().unwrap().is_some());
    let second = world.claim(9).remove(0);
    assert_eq!((second.id(), second.attempt()), (first.id(), 2));
    world.run();
    assert_eq!(world.phase(), Phase::CREATE_COMPLETE);
    assert!(blockers(&world).is_empty() && world.state.snapshot().next_deadline().is_none());
    assert_eq!(world.rows("orchstate.work_entries"), 0);
}

#[test]
fn a_dead_worker_is_named_and_a_lease_frees_the_delete_without_losing_its_object() {
    let mut world = one();
    world.claim(1);
    world.delete().wait(365 * 86400);
    assert_eq!(
        blockers(&world),
        [r#"since 00:00:00Z, the create of "A" (Thing) is in flight, with no lease"#]
    );

    let mut world = one();
    let create = leased(&world).remove(0);
    world.delete().wait(62);
    let again = leased(&world).remove(0);
    assert_eq!((again.id(), again.attempt()), (create.id(), 2));
    world
        .request(|tx, _| tx.report_attempt(create.id(), 2, Outcome::created("vm-1")))
        .unwrap();
    let delete = world.claim(9).remove(0);
    assert_eq!(
        (delete.kind(), delete.physical_id()),
        (ActionKind::Delete, Some("vm-1"))
    );
}

#[test]
fn only_the_attempt_that_holds_the_lease_can_report_or_extend() {
    let mut world = one();
    let id = *leased(&world)[0].id();
    let made = || Outcome::created("vm-1");
    assert!(
        world
            .refusal(|tx, _| tx.report(&id, made()))
            .ends_with("use `report_attempt`")
    );
    world.wait(59);
    world
        .request(|tx, _| tx.extend_action(&id, 1, MINUTE).map(drop))
        .unwrap();
    assert_eq!(world.wait(59), 0);

    world.pass(1);
    let stale = format!("cannot report attempt 1 of action {id}: it is over");
    for _ in 0..2 {
        assert_eq!(
            world.refusal(|tx, _| tx.report_attempt(&id, 1, made())),
            stale
        );
        assert!(
            world
                .refusal(|tx, _| tx.extend_action(&id, 1, MINUTE))
                .ends_with("it is over")
        );
        world.pass(1);
        leased(&world);
    }
    world
        .request(|tx, _| tx.report_attempt(&id, 2, made()))
        .unwrap();
    assert_eq!(world.phase(), Phase::CREATE_COMPLETE);
    let none = ClaimSpec::new().lease(Duration::ZERO);
    assert!(
        world
            .refusal(|tx, _| tx.claim_actions_with(&none, 1))
            .ends_with("no time")
    );
}

#[test]
fn an_action_that_is_out_of_attempts_fails_its_stack() {
    let backoff = Backoff::new(Duration::ZERO, Duration::ZERO).max_attempts(3);
    let state = State::builder().action_backoff(backoff).build().unwrap();
    let stack = state
        .transact(|tx| tx.create_stack("s", spec(json!({"A": {}}))))
        .unwrap();
    let mut attempts = Vec::new();
    while let Some(action) = state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
        attempts.push(action.attempt());
        state
            .transact(|tx| tx.report(action.id(), Outcome::retry("no quota")))
            .unwrap();
    }
    let stack = state.snapshot().stack(&stack).unwrap();
    assert_eq!(
        (attempts, stack.state()),
        (vec![1, 2, 3], Phase::CREATE_FAILED)
    );
    assert!(stack.reason().ends_with("no quota"));
}

#[test]
fn a_request_does_not_wait_for_the_retries_of_the_one_that_it_ends() {
    let mut world = one();
    world.answer(
        "create A-1",
        Outcome::retry_after(Duration::MAX, "no quota"),
    );
    assert_eq!(world.delete().run(), ["delete A-1"]);
    assert_eq!(
        (world.phase(), world.state.snapshot().next_deadline()),
        (Phase::DELETE_COMPLETE, None)
    );

    let mut world = one();
    world.claim(1);
    world
        .cancel()
        .answer("create A-1", Outcome::retry("no quota"));
    assert_eq!(
        (world.listing(), world.wait(999)),
        (vec!["A-1 CREATE_FAILED".to_owned()], 0)
    );
}

#[test]
fn a_delete_that_was_called_off_is_not_handed_out_again() {
    let mut world = World::created(spec(json!({"A": {}})));
    world.update(spec(json!({})));
    assert_eq!(leased(&world)[0].kind(), ActionKind::Delete);
    world
        .update(spec(json!({"A": {"deletion_policy": "Retain"}})))
        .wait(99);
    assert_eq!(world.run(), ["create A-2"]);
    assert_eq!(world.alive(), ["A-1", "A-2"]);
}

#[test]
fn a_restarted_host_releases_its_actions_and_gets_the_same_ids() {
    let mut world = World::creating(spec(json!({"A": {}, "B": {}})));
    let ids = [*world.claim(1)[0].id(), *leased(&world)[0].id()];
    world.restart();
    assert_eq!(world.state.transact(|tx| tx.release_actions()), Ok(2));
    assert!(
        world
            .claim(9)
            .iter()
            .map(|it| (*it.id(), it.attempt()))
            .eq(ids.map(|id| (id, 2)))
    );
}

#[test]
fn an_action_that_keeps_coming_back_starves_no_other() {
    let mut world = World::creating(spec(json!({"A": {}, "B": {}, "C": {}})));
    for name in ["A", "B", "C"].repeat(3) {
        let action = world.claim(1).remove(0);
        assert_eq!(action.name(), name);
        world.report(&action, Outcome::retry_after(Duration::ZERO, "busy"));
    }
}

#[test]
fn a_retry_cannot_drop_an_object_and_comes_as_json() {
    let mut world = one();
    let action = world.claim(1).remove(0);
    let half_made = Outcome::retry("slow").physical_id("vm-1");
    assert!(
        world
            .refusal(|tx, _| tx.report(action.id(), half_made))
            .contains("with a physical id")
    );
    let read =
        |result| serde_json::from_value::<Outcome>(json!({"result": {"retry": result}})).ok();
    assert_eq!(
        read(json!({"reason": "busy"})),
        Some(Outcome::retry("busy"))
    );
    assert_eq!(
        read(json!({"reason": "busy", "after_seconds": 60})),
        Some(Outcome::retry_after(MINUTE, "busy"))
    );
    assert_eq!(read(json!({"reason": "busy", "after": 60})), None);
}

#[test]
fn the_reasons_of_endless_retries_show_no_secret_and_do_not_pile_up() {
    let hidden =
        json!({"parameters": {"p": {"type": "string", "hidden": true, "default": "hunter2"}}});
    let spec = spec_with(hidden, json!({"A": {"v": {"get_param": "p"}}}));
    let mut world = World::limited(StackLimits::new().events(5), spec);
    let mut all = world.state.watch_all();
    for _ in 0..50 {
        let action = world.claim(1).remove(0);
        world.report(
            &action,
            Outcome::retry_after(Duration::ZERO, "aHVudGVyMg== is weak"),
        );
    }
    assert!(world.rows("orchstate.withheld_reasons") <= 6);
    let mut shown = blockers(&world).concat();
    world.cancel();
    shown.extend(
        std::iter::from_fn(|| all.try_recv().unwrap()).map(|event| json!(event).to_string()),
    );
    assert!(!shown.contains("aHVudGVyMg"));
    let reason = world
        .state
        .snapshot()
        .withheld_reason(world.in_flight[0].resource())
        .map(String::from);
    assert_eq!(reason.as_deref(), Some("aHVudGVyMg== is weak"));
}

#[test]
fn a_worker_gets_only_its_types_and_types_and_stacks_take_turns() {
    let state = State::new();
    let resources = json!({"d1": {"type": "Disk"}, "d2": {"type": "Disk"}, "n": {"type": "Net"}, "s": {"type": "Server"}});
    for name in ["a", "b"] {
        state
            .transact(|tx| tx.create_stack(name, spec(resources.clone())))
            .unwrap();
    }
    let drain = |spec: ClaimSpec| {
        let claim = || {
            state
                .transact(|tx| tx.claim_actions_with(&spec, 1))
                .unwrap()
                .pop()
        };
        Vec::from_iter(std::iter::from_fn(claim).map(|it| format!("{}{}", it.name(), it.stack())))
    };
    assert!(drain(ClaimSpec::new().resource_types([""; 0])).is_empty());
    assert_eq!(
        drain(ClaimSpec::new().resource_types(["Disk", "Server"])),
        ["d10", "s0", "d11", "s1", "d20", "d21"]
    );
    assert_eq!(drain(ClaimSpec::new()), ["n0", "n1"]);
    assert!(!state.snapshot().has_actions_to_claim());
}

#[test]
fn a_create_that_once_went_unanswered_is_asked_until_it_has_a_result() {
    let mut world = one();
    let first = leased(&world).remove(0);
    world.wait(120);
    world.request(|tx, id| tx.delete_stack(id)).unwrap();
    for outcome in [
        Outcome::retry("too many requests"),
        Outcome::created("vm-1"),
    ] {
        let again = leased(&world).remove(0);
        assert_eq!(again.id(), first.id());
        (world.request(|tx, _| tx.report_attempt(again.id(), again.attempt(), outcome))).unwrap();
        world.wait(10);
    }
    assert_eq!(leased(&world)[0].physical_id(), Some("vm-1"));
}

#[test]
fn a_create_that_is_reported_unanswered_comes_again_for_the_next_request_too() {
    let mut world = one();
    let first = world.claim(1).remove(0);
    let sent = r#"{"result": {"retry": {"reason": "timed out", "unanswered": true}}}"#;
    assert_eq!(
        serde_json::from_str::<Outcome>(sent).unwrap(),
        Outcome::unanswered("timed out")
    );
    world.report(&first, Outcome::unanswered("timed out"));
    world.delete().wait(10);
    let again = leased(&world).remove(0);
    assert_eq!(again.id(), first.id());
    let created = Outcome::created("vm-1");
    (world.request(|tx, _| tx.report_attempt(again.id(), again.attempt(), created))).unwrap();
    assert_eq!(leased(&world)[0].physical_id(), Some("vm-1"));
}

/// `A`'s update to use a new `Z` goes unanswered, and its next attempt asks for a replacement.
fn declined_after_silence() -> World {
    let mut world = World::created(spec(json!({"A": {"fixed": 1}})));
    world.update(spec(json!({"A": {"fixed": 2, "v": id_of("Z")}, "Z": {}})));
    world.answer("update A-1", Outcome::unanswered("timed out"));
    world.wait(60);
    world.answer("update A-1", Outcome::needs_replacement());
    world.run_failing("create A-2");
    world
}

#[test]
fn an_object_whose_update_went_unanswered_keeps_its_new_uses_though_it_is_then_declined() {
    let mut world = declined_after_silence();
    let deleted = world.delete().run_holding("delete A-1");
    assert_eq!(deleted, ["delete A-2"]);
    assert_eq!(world.run(), ["delete A-1", "delete Z-1"]);
}

#[test]
fn a_rollback_updates_an_object_whose_update_went_unanswered_though_it_is_then_declined() {
    let mut world = declined_after_silence();
    let action = world.roll_back().claim(9).remove(0);
    assert_eq!(world.label(&action), "update A-1");
    assert!(action.follows_failure());
}
