//! Claiming and reporting actions, and waiting for them.

use orchstate::{Action, ActionId, Error, Outcome, Phase, Resource, Stack, StackId, State};
use serde_json::{Value, json};

use crate::world::{World, spec};

fn independent(state: &State, name: &str, size: usize) -> StackId {
    let resources = Value::from_iter((0..size).map(|at| (format!("{name}{at}"), json!({}))));
    state
        .transact(|tx| tx.create_stack(name, spec(resources)))
        .unwrap()
}

fn claim(state: &State, limit: usize) -> Vec<String> {
    let actions = state.transact(|tx| tx.claim_actions(limit)).unwrap();
    actions.iter().map(|action| action.name().into()).collect()
}

#[test]
fn stacks_take_turns_within_a_claim_and_between_claims() {
    let state = State::new();
    for (name, size) in [("a", 9), ("b", 2), ("c", 1)] {
        independent(&state, name, size);
    }
    assert_eq!(claim(&state, 0), [""; 0]);
    assert_eq!([claim(&state, 1), claim(&state, 1)], [["a0"], ["b0"]]);
    assert_eq!(claim(&state, 5), ["c0", "a1", "b1", "a2", "a3"]);
}

#[test]
fn a_stream_of_new_stacks_does_not_starve_an_old_one() {
    let state = State::new();
    independent(&state, "old", 3);
    let mut claimed = Vec::new();
    for round in 0..8 {
        independent(&state, &format!("new{round}-"), 1);
        claimed.extend(claim(&state, 1));
    }
    assert!(claimed.contains(&"old2".into()), "{claimed:?}");
}

#[test]
fn a_restarted_host_finds_the_same_actions_in_flight() {
    let mut world = World::creating(spec(json!({"A": {"v": 1.5}, "B": {"v": -2}, "C": {}})));
    let claimed = world.claim(2);
    world.restart();
    assert_eq!(world.in_flight, claimed);
    assert_eq!(world.run(), ["create A-1", "create B-1", "create C-1"]);
}

#[test]
fn an_action_can_be_sent_to_a_worker_as_json() {
    let action = World::creating(spec(json!({"A": {"v": [1, {"k": null}]}})))
        .claim(1)
        .remove(0);
    let sent = serde_json::to_string(&action).unwrap();
    assert_eq!(serde_json::from_str::<Action>(&sent).unwrap(), action);
}

#[test]
fn a_repeated_unknown_unclaimed_or_withdrawn_report_is_refused() {
    let mut world = World::creating(spec(json!({"A": {}, "B": {}})));
    let first = world.claim(1)[0].id().to_string();
    world.succeed(0);
    // Ids differ in their numbers alone.
    let check = |world: &World, number: &str, why: &str| {
        let id: ActionId = first.replacen('0', number, 1).parse().unwrap();
        let refusal = world.refusal(|tx, _| tx.report(&id, Outcome::created("again")));
        assert_eq!(refusal, format!("cannot report action {id}: {why}"));
    };
    let over = "it was already reported, was withdrawn unclaimed, or is not of this state";
    check(&world, "0", over);
    check(&world, "1", "it has not been claimed");
    check(&world, "9", "it has not been claimed");
    world.delete();
    check(&world, "1", over);
}

#[test]
fn an_outcome_that_does_not_fit_is_refused_and_the_action_stays_in_flight() {
    let mut world = World::created(spec(json!({"A": {"v": 1}, "B": {}})));
    world.update(spec(json!({"A": {"v": 1}}))).claim(9);
    world.update(spec(json!({"A": {"v": 2}, "C": {}}))).claim(9);
    let [delete, update, create] = &world.in_flight[..] else {
        panic!("{:?}", world.in_flight);
    };
    let refusal = |action: &Action, outcome| world.refusal(|tx, _| tx.report(action.id(), outcome));
    assert_eq!(
        refusal(delete, Outcome::needs_replacement()),
        format!(
            r#"cannot report "needs replacement" for action {}: it is a request to delete"#,
            delete.id()
        ),
    );
    assert!(refusal(create, Outcome::needs_replacement()).ends_with("request to create"));
    assert!(refusal(create, Outcome::updated()).ends_with("request to create"));
    assert!(refusal(create, Outcome::missing()).ends_with("request to create"));
    assert!(refusal(create, Outcome::delete_first()).ends_with("request to create"));
    assert!(refusal(update, Outcome::created("A-1")).ends_with("request to update"));
    assert!(refusal(update, Outcome::deleted()).ends_with("request to update"));
    assert!(refusal(update, Outcome::updated().physical_id("x")).contains("another physical id"));
    assert_eq!(world.run().len(), 3);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
fn an_attribute_too_deep_to_store_is_refused() {
    let mut world = World::creating(spec(json!({"A": {}})));
    let action = world.claim(1).remove(0);
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    for depth in [129, 100_000] {
        let outcome = Outcome::created("A-1").attribute("deep", nested(depth));
        assert_eq!(
            world.refusal(|tx, _| tx.report(action.id(), outcome)),
            r#"cannot store attribute "deep": it is nested more than 128 deep"#,
        );
    }
    world.report(
        &action,
        Outcome::created("A-1").attribute("deep", nested(128)),
    );
    world.restart();
    assert_eq!(world.phase(), Phase::CREATE_COMPLETE);
}

#[test]
fn an_attribute_that_an_update_leaves_out_keeps_its_value() {
    let mut world = World::created(spec(json!({"A": {"v": 1}})));
    let action = world
        .update(spec(json!({"A": {"v": 2}})))
        .claim(1)
        .remove(0);
    world.report(&action, Outcome::updated().attribute("new", true));
    let values = world
        .state
        .snapshot()
        .resource_values(action.resource())
        .unwrap();
    assert_eq!(json!(values.attributes()), json!({"new": true, "out": 1}));
    assert_eq!(values.properties()["v"], 2);
}

#[test]
fn the_work_watcher_wakes_for_what_is_left_and_for_what_a_report_frees() -> Result<(), Error> {
    let mut world = World::creating(spec(json!({"A": {}, "B": {}, "C": {"depends_on": "B"}})));
    let mut work = world.state.watch_actions();
    assert_eq!(work.recv()?.rows::<Action>().count(), 2);
    world.claim(1);
    assert!(work.try_recv()?.is_some(), "one is left");
    world.claim(1);
    work.try_recv()?;
    world.succeed(0);
    assert!(work.try_recv()?.is_none(), "A frees nothing");
    world.succeed(0);
    let event = work.try_recv()?.unwrap();
    assert!(
        event
            .rows::<Action>()
            .map(|change| change.new.unwrap().name())
            .eq(["C"])
    );
    Ok(())
}

#[test]
fn workers_that_only_claim_when_woken_finish_every_stack() {
    let state = State::new();
    let serve = |mut work: orchstate::Watcher| {
        let mut done = 0;
        while work.recv().is_ok() {
            for action in state.transact(|tx| tx.claim_actions(1)).unwrap() {
                (state.transact(|tx| tx.report(action.id(), Outcome::created("x")))).unwrap();
                done += 1;
            }
        }
        done
    };
    std::thread::scope(|scope| {
        let mut watchers = [(); 3].map(|()| state.watch_actions());
        let stoppers = watchers.each_mut().map(|watcher| watcher.stopper());
        let workers = watchers.map(|watcher| scope.spawn(|| serve(watcher)));
        let resources = json!({"A": {}, "B": {}, "C": {"depends_on": ["A", "B"]}});
        let create =
            |at| state.transact(|tx| tx.create_stack(&format!("s{at}"), spec(resources.clone())));
        for stack in Vec::from_iter((0..50).map(create)) {
            let stack = stack.unwrap();
            let mut watcher = state.watch_stack(&stack);
            while state
                .snapshot()
                .stack(&stack)
                .unwrap()
                .state()
                .is_in_progress()
            {
                watcher.recv().unwrap();
            }
        }
        stoppers.iter().for_each(|stopper| stopper.stop());
        assert_eq!(workers.map(|w| w.join().unwrap()).iter().sum::<u32>(), 150);
    });
}

#[test]
fn the_watchers_of_one_stack_hear_nothing_of_another() -> Result<(), Error> {
    let mut world = World::creating(spec(json!({"A": {}})));
    let mut resources = world.state.watch_resources(&world.stack);
    let mut stack = world.state.watch_stack(&world.stack);
    assert_eq!(resources.recv()?.rows::<Resource>().count(), 1);
    stack.recv()?;
    let other = independent(&world.state, "other", 2);
    world.state.transact(|tx| tx.delete_stack(&other))?;
    assert!(resources.try_recv()?.is_none() && stack.try_recv()?.is_none());

    world.run();
    let (heard, ended) = (resources.recv()?, stack.recv()?);
    let states = heard
        .rows::<Resource>()
        .map(|change| change.new.unwrap().state());
    assert!(states.eq([Phase::CREATE_IN_PROGRESS, Phase::CREATE_COMPLETE]));
    assert_eq!(ended.rows::<Stack>().count(), 1);
    Ok(())
}
