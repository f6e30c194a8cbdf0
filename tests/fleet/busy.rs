//! Busy relations starve nobody, and what has gone leaves nothing.

use orchstate::{AgentStatus, HookOutcome, State, WorkloadStatus};
use serde_json::json;

use crate::world::*;

fn rows(state: &State) -> usize {
    state.stats().rows.values().sum()
}

/// Runs a unit's next hook, which writes something new.
fn chat(world: &World, unit: &str) -> String {
    let hook = world.ok(|tx| tx.claim_hook(&id(unit))).unwrap();
    let stamp = [("stamp", hook.id().to_string())];
    world.ok(|tx| {
        tx.report_hook(
            hook.id(),
            HookOutcome::succeeded().unit_settings(&id("0"), stamp),
        )
    });
    hook.kind().to_string()
}

// https://github.com/canonical/opensearch-operator/issues/652
#[test]
fn peers_that_write_in_every_hook_still_hear_of_a_quiet_one() {
    let world = World::new();
    world.deploy(with_peers(provider("p")), 3);
    world.settle();
    world.publish("p/0", id("0"), "go");
    world.publish("p/2", id("0"), "address");
    let heard =
        Vec::from_iter((0..2).flat_map(|_| ["p/1", "p/0"].map(|it| (it, chat(&world, it)))));
    assert!(
        ["p/0", "p/1"]
            .iter()
            .all(|it| heard.contains(&(it, "changed p/2".into())))
    );
}

#[test]
fn a_change_is_heard_however_many_units_come_and_go() {
    let (world, relation) = World::with_web_and_db();
    let (mut heard, mut visitor) = (Vec::new(), None);
    for round in 0..40 {
        let new = world.add_unit("db");
        world.run(&new.to_string());
        world.publish("db/0", relation, &round.to_string());
        (visitor.replace(new).iter()).for_each(|old| world.ok(|tx| tx.force_unit(old)));
        heard.extend((0..2).map(|_| chat(&world, "web/0")));
    }
    let gaps = heard.split(|it| it == "changed db/0").map(<[_]>::len);
    assert!(gaps.max() < Some(30), "{heard:?}");
}

#[test]
fn a_round_of_changes_does_not_chase_the_units_that_arrive_during_it() {
    let (world, relation) = World::with_web_and_db();
    let arrive = || {
        let unit = world.add_unit("db").to_string();
        world.run(&unit);
        unit
    };
    let mut units = Vec::from_iter(["db/0".into(), arrive(), arrive(), arrive()]);
    world.settle();
    let mut heard = Vec::new();
    for round in 0..20 {
        units.push(arrive());
        heard.extend((0..2).map(|_| chat(&world, "web/0")));
        (units.iter()).for_each(|unit| world.publish(unit, relation, &round.to_string()));
        heard.push(chat(&world, "web/0"));
    }
    let times = heard.iter().filter(|it| *it == "changed db/0").count();
    assert!(times >= 3, "{heard:?}");
}

#[test]
fn a_removed_units_settings_stay_until_the_last_who_joined_it_has_departed() {
    let (world, relation) = World::with_web_and_db();
    world.publish("db/0", relation, "address");
    world.add_unit("web");
    ["install", "created db", "start"]
        .iter()
        .for_each(|it| world.step("web/1", it));
    let joining = world.fail("web/1", "joined db/0");
    world.ok(|tx| tx.force_unit(&id("db/0")));
    let read = || {
        world
            .view()
            .unit_settings(&id("web/1"), &relation, &id("db/0"))
    };
    assert_eq!(world.run("web/0"), ["departed db/0"]);
    assert_eq!(read().unwrap().get("key"), Some("address"));
    world.ok(|tx| tx.retry_hook(joining.id()));
    assert_error!(refusal(read()), SettingsNotFound);
}

#[test]
fn units_and_machines_that_come_and_go_leave_no_row_even_while_a_unit_is_stuck() {
    let (world, relation) = World::with_web_and_db();
    world.add_unit("web");
    world.settle();
    world.publish("db/0", relation, "news");
    world.fail("web/1", "changed db/0");
    let visit = |round: u32| {
        let unit = world.add_unit("db");
        let machine = world.view().unit(&unit).unwrap().machine().unwrap().clone();
        let container = world.ok(|tx| tx.add_machine(ubuntu().inside(&machine, "lxd")));
        world.ok(|tx| tx.add_machine(ubuntu().inside(&container, "kvm")));
        world.settle();
        world.publish(&unit.to_string(), relation, "address");
        if round.is_multiple_of(2) {
            world.ok(|tx| tx.destroy_unit(&unit));
            world.settle();
        }
        world.ok(|tx| {
            tx.force_machine(&machine)
                .and_then(|()| tx.remove_machine(&machine))
        });
        world.settle();
        world.no_op(|tx| tx.destroy_machine(&container));
    };
    visit(0);
    let before = rows(&world.state);
    (1..20).for_each(visit);
    assert_eq!(rows(&world.state), before);
}

#[test]
#[ignore = "slow"]
fn settled_peers_take_a_few_rows_each_and_destroying_them_writes_as_few() {
    let world = World::new();
    world.deploy(with_peers(provider("db")), 30);
    world.settle();
    let settled = rows(&world.state);
    assert!(settled < 7 * 30, "{settled}");
    let (_, changes) = world
        .state
        .prepare(|tx| tx.destroy_application(&id("db")))
        .unwrap();
    assert!(world.state.inspect(changes.unwrap().as_bytes()).count() < settled);
}

#[test]
fn writing_one_key_costs_the_same_however_many_there_are() {
    let (world, relation) = World::with_web_and_db();
    let cost = || {
        let write = world
            .state
            .prepare(|tx| tx.set_unit_settings(&id("db/0"), &relation, [("k", "v")]));
        write.unwrap().1.unwrap().as_bytes().len()
    };
    world.publish("db/0", relation, "first");
    let alone = cost();
    let many = (0..1000).map(|n| (format!("key{n}"), "value"));
    world.ok(|tx| tx.set_unit_settings(&id("db/0"), &relation, many));
    assert_eq!(cost(), alone);
}

#[test]
fn an_agents_error_and_a_failed_hook_show_in_the_rows_until_they_are_over() {
    let (world, relation) = World::with_web_and_db();
    let unit = id("db/0");
    let shown = || {
        let view = world.view();
        let (row, application) = (
            view.unit(&unit).unwrap(),
            view.application(&id("db")).unwrap(),
        );
        assert_eq!(json!(row)["workload_status"], json!(row.workload_status()));
        assert_eq!(json!(row)["agent_status"], json!(row.agent_status()));
        assert_eq!(json!(application)["status"], json!(row.workload_status()));
        format!(
            "{} {} {}",
            row.agent_status().value(),
            row.workload_status().value(),
            row.workload_status().message()
        )
    };
    world.ok(|tx| tx.set_agent_status(&unit, AgentStatus::Error, "lost"));
    world.ok(|tx| tx.set_workload_status(&unit, WorkloadStatus::Active, "ready"));
    assert_eq!(shown(), "idle error lost");
    world.ok(|tx| tx.set_agent_status(&unit, AgentStatus::Executing, ""));
    assert_eq!(shown(), "executing active ready");

    world.publish("web/0", relation, "news");
    let hook = world.claim("db/0", "changed web/0");
    world.ok(|tx| tx.report_hook(hook.id(), HookOutcome::failed("x".repeat(1 << 20))));
    assert_eq!(shown(), r#"idle error hook failed: "changed web/0""#);
    assert!(
        world
            .view()
            .failed_hook(&unit)
            .unwrap()
            .failure()
            .unwrap()
            .len()
            < 5000
    );
    world.ok(|tx| tx.skip_hook(hook.id()));
    assert_eq!(shown(), "executing active ready");
}

#[test]
fn a_relation_is_broken_however_many_changes_and_queued_hooks_there_are() {
    let (world, _) = World::with_web_and_db();
    world.deploy(requirer("shop"), 1);
    let ending = world.relate("db", "shop");
    world.settle();
    let mut ran = Vec::new();
    for round in 0..40 {
        (0..2).for_each(|_| _ = world.ok(|tx| tx.queue_hook(&id("db/0"), "backup", "")));
        if round >= 20 {
            world.ok(|tx| tx.destroy_relation(&ending));
            world.publish("web/0", id("0"), &round.to_string());
        }
        ran.push(chat(&world, "db/0"));
    }
    assert!(ran.contains(&"broken shop".into()), "{ran:?}");
}

#[test]
fn units_that_go_before_anybody_has_joined_them_cost_the_others_few_writes() {
    for is_descending in [false, true] {
        let world = World::new();
        world.deploy(provider("db"), 64);
        world.deploy(requirer("web"), 1);
        world.settle();
        world.relate("db", "web");
        world.units().iter().for_each(|unit| _ = chat(&world, unit));
        let mut units = Vec::from_iter((0..64).map(|n| id(&format!("db/{n}"))));
        if is_descending {
            units.reverse();
        }
        let writes = units.iter().filter(|unit| {
            let changes = world
                .state
                .prepare(|tx| tx.force_unit(unit))
                .unwrap()
                .1
                .unwrap();
            world.state.apply(&changes).unwrap();
            let mut rows = world.state.inspect(changes.as_bytes());
            rows.any(|row| {
                json!(row.unwrap().with_secrets())
                    .to_string()
                    .contains("web/0")
            })
        });
        assert!((1..=8).contains(&writes.count()));
        assert_eq!(world.view().units_with_hook_due().count(), 0);
    }
}
