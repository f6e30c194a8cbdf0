//! The order of hooks, the gate, and claiming, reporting and resolving.

use orchstate::{HookKind, HookOutcome, State};

use crate::world::*;

const NONE: [&str; 0] = [];

#[test]
fn nothing_runs_before_the_unit_is_on_a_provisioned_machine() {
    let (world, _) = World::with_web_and_db();
    let (unit, machine) = (world.ok(|tx| tx.add_unit(&id("db"))), world.add_machine());
    world.lead("db/1");
    assert_eq!(world.settle(), NONE);
    world.ok(|tx| tx.assign_unit(&unit, &machine));
    assert_eq!(world.settle(), NONE);

    world.provision(&machine);
    let first = ["install", "created web", "leader-elected", "start"];
    assert_eq!(
        world.run("db/1"),
        [&first[..], &["joined web/0", "changed web/0"]].concat()
    );
}

#[test]
fn within_a_step_peers_come_last_and_lower_ids_first() {
    let world = World::new();
    world.deploy(with_peers(provider("db")), 2);
    world.deploy(requirer("web"), 11);
    world.deploy(requirer("app"), 1);
    world.relate("db", "web");
    world.relate("db", "app");
    for unit in ["web/10", "web/2", "app/0", "db/1"] {
        world.run(unit);
    }
    let ran = world.run("db/0");
    assert_eq!(ran[1..4], ["created web", "created app", "created db"]);
    let joined: Vec<_> = ran
        .iter()
        .filter_map(|hook| hook.strip_prefix("joined "))
        .collect();
    assert_eq!(joined, ["web/2", "web/10", "app/0", "db/1"]);
}

#[test]
fn changed_follows_joined_at_once_even_if_the_counterpart_has_gone() {
    let (world, _) = World::with_web_and_db();
    world.add_unit("web");
    world.run("web/1");
    let joined = world.claim("db/0", "joined web/1");
    world.ok(|tx| tx.force_unit(&id("web/1")));
    world.deploy(requirer("app"), 0);
    world.relate("db", "app");
    world.succeed(&joined);
    assert_eq!(
        world.run("db/0"),
        ["changed web/1", "created app", "departed web/1"]
    );
}

#[test]
fn a_unit_that_comes_and_goes_unobserved_causes_no_hook() {
    let (world, _) = World::with_web_and_db();
    let visitor = world.add_unit("web");
    world.run("web/1");
    world.ok(|tx| tx.destroy_unit(&visitor));
    assert_eq!(texts(world.view().units_with_hook_due()), ["web/1"]);
    assert_eq!(world.run("db/0"), NONE);
}

#[test]
fn writes_coalesce_but_one_made_during_the_hook_causes_another() {
    let (world, relation) = World::with_web_and_db();
    world.lead("db/0");
    for value in ["a", "b"] {
        world.publish("db/0", relation, value);
        world.announce("db/0", relation, value);
    }
    let hook = world.claim("web/0", "changed db");
    world.announce("db/0", relation, "c");
    world.succeed(&hook);

    let hook = world.claim("web/0", "changed db/0");
    world.publish("db/0", relation, "c");
    world.succeed(&hook);
    assert_eq!(world.run("web/0"), ["changed db", "changed db/0"]);
    assert_eq!(world.run("db/0"), ["leader-elected"]);
}

#[test]
fn a_global_gate_opens_with_a_counterpart_or_with_no_alive_remote_unit() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    world.deploy(requirer("web"), 2);
    let relation = world.relate("db", "web");
    world.lead("db/0");
    world.announce("db/0", relation, "early");
    for web in ["web/0", "web/1"] {
        assert_eq!(world.run(web), ["install", "created db", "start"]);
    }
    let settings = world
        .view()
        .application_settings(&id("web/0"), &relation, &id("db"));
    assert_eq!(settings.unwrap().get("key"), Some("early"));

    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    assert_eq!(world.run("web/0"), ["changed db"]);
    world.add_unit("db");
    assert_eq!(world.run("web/1"), NONE);
    world.run("db/1");
    assert_eq!(
        world.run("web/1"),
        ["joined db/1", "changed db/1", "changed db"]
    );
}

#[test]
fn the_gate_shuts_again_when_the_last_counterpart_departs() {
    let (world, relation) = World::with_web_and_db();
    world.add_unit("db");
    world.lead("db/1");
    world.announce("db/1", relation, "news");
    world.ok(|tx| tx.force_unit(&id("db/0")));
    assert_eq!(world.run("web/0"), ["departed db/0"]);
}

#[test]
fn a_lone_leader_hears_its_own_write_among_peers() {
    let world = World::new();
    world.deploy(with_peers(provider("db")), 1);
    world.lead("db/0");
    world.settle();
    world.publish("db/0", id("0"), "mine");
    world.announce("db/0", id("0"), "ours");
    assert_eq!(world.run("db/0"), ["changed db"]);
}

#[test]
fn every_relation_hook_names_its_relation_and_remote_application() {
    let (world, relation) = World::with_web_and_db();
    world.lead("db/0");
    world.announce("db/0", relation, "news");
    let web = world.add_unit("web");
    let mut named = Vec::new();
    for _ in 0..8 {
        if world.view().next_hook(&web).unwrap().is_none() {
            world.ok(|tx| tx.destroy_relation(&relation));
        }
        let hook = world.ok(|tx| tx.claim_hook(&web)).unwrap();
        if let Some(remote) = hook.kind().remote_application() {
            assert_eq!(
                (hook.kind().relation(), remote.as_str()),
                (Some(&relation), "db")
            );
            named.push(hook.kind().name());
        }
        world.succeed(&hook);
    }
    assert_eq!(
        named,
        [
            "created", "joined", "changed", "changed", "departed", "broken"
        ]
    );
}

#[test]
fn departed_says_which_unit_is_going() {
    let departing = |world: &World, unit| match world.view().next_hook(&id(unit)) {
        Ok(Some(HookKind::Departed { departing, .. })) => departing.to_string(),
        other => panic!("{other:?}"),
    };
    let (world, relation) = World::with_web_and_db();
    world.ok(|tx| tx.destroy_relation(&relation));
    assert_eq!(
        ["db/0", "web/0"].map(|unit| departing(&world, unit)),
        ["web/0", "db/0"]
    );
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    assert_eq!(
        ["db/0", "web/0"].map(|unit| departing(&world, unit)),
        ["db/0", "db/0"]
    );
}

#[test]
fn a_unit_has_one_hook_in_flight_and_only_its_own_report_ends_it() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let install = world.claim("db/0", "install");
    assert_eq!(world.ok(|tx| tx.claim_hook(install.unit())), None);
    world.succeed(&install);
    let start = world.claim("db/0", "start");

    let report = |hook| world.refused(|tx| tx.report_hook(&id(hook), HookOutcome::succeeded()));
    assert_error!(
        report("db/0#0"),
        HookNotInFlight,
        "cannot report hook db/0#0: it is not in flight"
    );
    assert_error!(report("db/0#2"), HookNotInFlight);
    assert_error!(report("web/0#1"), HookNotInFlight);
    assert_error!(world.refused(|tx| tx.skip_hook(start.id())), HookNotFailed);
    assert_error!(world.refused(|tx| tx.claim_hook(&id("db/1"))), NotFound);
    assert_eq!(*world.view().hook_in_flight(start.unit()).unwrap(), start);
}

#[test]
fn a_restarted_host_finds_its_hooks_in_flight() {
    let world = World::new();
    world.deploy(provider("db"), 3);
    let failed = world.fail("db/2", "install");
    let claimed = world.ok(|tx| tx.claim_hooks(10));
    let mut image = Vec::new();
    world.view().write_image(&mut image).unwrap();

    let restarted = State::new();
    restarted.restore(image.as_slice()).unwrap();
    let view = restarted.snapshot();
    assert!(view.hooks_in_flight().eq(&claimed));
    assert!(view.failed_hooks().map(|hook| hook.id()).eq([failed.id()]));
    let report = restarted.transact(|tx| tx.report_hook(claimed[1].id(), HookOutcome::succeeded()));
    assert_eq!(report, Ok(()));
}

#[test]
fn a_failed_hook_blocks_its_unit_until_it_is_retried_or_skipped() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let first = world.fail("db/0", "install");
    assert_eq!(world.settle(), NONE);
    let failed = world.view().failed_hook(first.unit()).unwrap();
    assert_eq!(failed.failure(), Some("exit status 1"));
    let late = world.refused(|tx| tx.report_hook(first.id(), HookOutcome::succeeded()));
    assert_error!(late, HookNotInFlight);

    world.ok(|tx| tx.retry_hook(first.id()));
    let second = world.fail("db/0", "install");
    assert_error!(world.refused(|tx| tx.retry_hook(first.id())), HookNotFailed);
    world.ok(|tx| tx.skip_hook(second.id()));
    assert_eq!(world.run("db/0"), ["start"]);
}

#[test]
fn a_retry_chooses_afresh() {
    let (world, relation) = World::with_web_and_db();
    world.publish("db/0", relation, "news");
    let failed = world.fail("web/0", "changed db/0");
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    world.ok(|tx| tx.retry_hook(failed.id()));
    assert_eq!(world.run("web/0"), ["departed db/0"]);
}

#[test]
fn broken_runs_exactly_when_created_was_claimed() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    world.deploy(requirer("web"), 1);
    world.settle();
    let relation = world.relate("db", "web");
    let failed = world.fail("db/0", "created web");
    world.ok(|tx| tx.destroy_relation(&relation));
    world.ok(|tx| tx.retry_hook(failed.id()));
    assert_eq!(world.settle(), ["db/0 created web", "db/0 broken web"]);
    assert!(world.view().relation(&relation).is_err());
}

#[test]
fn a_hooks_writes_commit_with_its_report_or_not_at_all() {
    let (world, relation) = World::with_web_and_db();
    let read = || {
        let (view, web) = (world.view(), id("web/0"));
        let unit = view.unit_settings(&web, &relation, &id("db/0")).unwrap();
        let application = view
            .application_settings(&web, &relation, &id("db"))
            .unwrap();
        (unit.version(), application.version())
    };
    let writing = |outcome: HookOutcome| {
        (outcome.unit_settings(&relation, [("a", "1")]))
            .application_settings(&relation, [("b", "2")])
    };
    world.lead("db/0");
    let hook = world.claim("db/0", "leader-elected");
    world.ok(|tx| tx.report_hook(hook.id(), writing(HookOutcome::failed("oops"))));
    world.ok(|tx| tx.retry_hook(hook.id()));
    assert_eq!(read(), (0, 0));

    let hook = world.claim("db/0", "leader-elected");
    let good = writing(HookOutcome::succeeded());
    let stray = good.clone().unit_settings(&id("9"), [("c", "3")]);
    assert_error!(
        world.refused(|tx| tx.report_hook(hook.id(), stray)),
        NotFound
    );
    world.advance(MINUTE);
    assert_error!(
        world.refused(|tx| tx.report_hook(hook.id(), good.clone())),
        NotLeader
    );

    world.lead("db/0");
    world.ok(|tx| tx.report_hook(hook.id(), good));
    assert_eq!(read(), (1, 1));
}

#[test]
fn units_that_keep_each_other_busy_do_not_starve_a_later_one() {
    let (world, relation) = World::with_web_and_db();
    world.deploy(provider("zoo"), 1);
    world.publish("db/0", relation, "ping");
    let mut served = Vec::new();
    for round in 0..4 {
        let hook = world.ok(|tx| tx.claim_hooks(1)).remove(0);
        let mut outcome = HookOutcome::succeeded();
        if hook.kind().relation().is_some() {
            outcome = outcome.unit_settings(&relation, [("round", round.to_string())]);
        }
        world.ok(|tx| tx.report_hook(hook.id(), outcome));
        served.push(hook.unit().to_string());
    }
    assert_eq!(served, ["zoo/0", "web/0", "zoo/0", "db/0"]);
    assert_eq!(world.ok(|tx| tx.claim_hooks(0)), []);
}

#[test]
fn an_error_serves_as_the_reason_for_a_failure() {
    let world = World::new();
    world.deploy(provider("db"), 1);
    let hook = world.claim("db/0", "install");
    let outcome = HookOutcome::failed(std::io::Error::other("disk full"));
    world.ok(|tx| tx.report_hook(hook.id(), outcome));
    let failed = world.view().failed_hook(hook.unit()).unwrap();
    assert_eq!(failed.failure(), Some("disk full"));
}
