//! Typed options, and `config-changed`.

use orchstate::fleet::OptionValue;
use orchstate::{ApplicationSpec, HookOutcome};
use serde_json::json;

use super::{DB, charm};
use crate::world::*;

const NONE: [&str; 0] = [];

fn with_db() -> World {
    let world = World::new();
    world.deploy(ApplicationSpec::new("db").charm(charm("db", DB)), 1);
    world
}

fn set(world: &World, name: &str, value: impl Into<OptionValue>) {
    world.ok(|tx| tx.set_options(&id("db"), [(name, value)]));
}

fn options(world: &World) -> serde_json::Value {
    json!(world.view().options(&id("db")).unwrap())
}

#[test]
fn what_is_set_lies_over_the_defaults_and_text_is_read_as_its_type() {
    let world = with_db();
    assert_eq!(options(&world), json!({"port": 5432, "tls": false}));
    let texts = [
        ("port", "80"),
        ("ratio", "0.5"),
        ("tls", "T"),
        ("password", ""),
        ("key", "secret:k"),
    ];
    world.ok(|tx| tx.set_options(&id("db"), texts));
    set(&world, "ratio", 2);
    assert_eq!(
        options(&world),
        json!({"port": 80, "ratio": 2.0, "tls": true, "password": "", "key": "secret:k"})
    );
    world.ok(|tx| tx.reset_options(&id("db"), ["port", "ratio", "password", "key"]));
    assert_eq!(options(&world), json!({"port": 5432, "tls": true}));
    let read = world.view().options(&id("db")).unwrap();
    assert!(read.is_set("tls") && !read.is_set("port"));
}

#[test]
fn a_unit_that_has_run_nothing_reads_its_applications_options() {
    let world = with_db();
    set(&world, "password", "hunter2");
    let read = world.view().unit_options(&id("db/0")).unwrap();
    let text = |name| read.get(name).unwrap().as_str();
    assert_eq!([text("password"), text("port")], [Some("hunter2"), None]);
}

#[test]
fn one_unknown_name_or_unfit_value_refuses_them_all() {
    let world = with_db();
    let refused = |name, value: OptionValue| {
        world.refused(|tx| tx.set_options(&id("db"), [("password", "fine".into()), (name, value)]))
    };
    assert_error!(refused("colour", 1.into()), UnknownOption);
    for (name, value) in [
        ("port", 1.0.into()),
        ("port", "0x10".into()),
        ("ratio", "NaN".into()),
        ("ratio", f64::INFINITY.into()),
        ("tls", "yes".into()),
        ("password", 7.into()),
        ("key", "hunter2".into()),
    ] {
        assert_error!(refused(name, value), UnfitOption);
    }
    world.deploy(provider("bare"), 0);
    assert_error!(
        world.refused(|tx| tx.reset_options(&id("bare"), ["a"])),
        NoCharm
    );
}

#[test]
fn only_a_unit_with_a_charm_is_configured_and_just_before_it_starts() {
    let world = with_db();
    world.deploy(provider("bare"), 1);
    world.lead("db/0");
    assert_eq!(
        world.run("db/0"),
        [
            "install",
            "created db",
            "leader-elected",
            "config-changed",
            "start"
        ]
    );
    assert_eq!(world.run("bare/0"), ["install", "start"]);
}

#[test]
fn updates_coalesce_and_one_that_is_undone_or_repeated_causes_no_hook() {
    let world = with_db();
    world.settle();
    set(&world, "port", 1);
    set(&world, "tls", true);
    assert_eq!(world.run("db/0"), ["config-changed"]);
    world.no_op(|tx| tx.set_options(&id("db"), [("port", "1")]));
    set(&world, "port", 2);
    set(&world, "port", 1);
    assert_eq!(world.view().units_with_hook_due().count(), 0);
    world.ok(|tx| tx.reset_options(&id("db"), ["port"]));
    world.settle();
    set(&world, "port", 5432);
    assert_eq!(world.run("db/0"), ["config-changed"]);
}

#[test]
fn a_hook_that_may_have_read_a_value_is_followed_by_another_even_if_that_is_undone() {
    let world = with_db();
    set(&world, "port", 1);
    world.settle();
    set(&world, "port", 2);
    let hook = world.claim("db/0", "config-changed");
    set(&world, "port", 3);
    set(&world, "port", 2);
    world.succeed(&hook);
    assert_eq!(world.run("db/0"), ["config-changed"]);

    set(&world, "port", 4);
    let failed = world.fail("db/0", "config-changed");
    set(&world, "port", 2);
    world.ok(|tx| tx.retry_hook(failed.id()));
    assert_eq!(world.run("db/0"), ["config-changed"]);
    assert_eq!(world.run("db/0"), NONE);
}

#[test]
fn a_dying_unit_is_not_configured() {
    let world = with_db();
    world.settle();
    set(&world, "port", 1);
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    assert_eq!(world.run("db/0"), ["stop", "remove"]);
}

#[test]
fn options_and_reasons_are_in_no_event_error_status_or_debug_output() {
    let world = World::new();
    let mut watchers = [
        world.state.watch_all(),
        world.state.watch_hooks_of(&id("db/0")),
    ];
    let spec = ApplicationSpec::new("db")
        .charm(charm("db", DB))
        .option("password", "hunter2");
    let mut shown = format!("{spec:?}");
    world.deploy(spec, 1);
    world.settle();
    watchers
        .iter_mut()
        .for_each(|watcher| _ = watcher.try_recv());
    set(&world, "key", "secret:hunter2");
    let (hook, outcome) = (
        world.claim("db/0", "config-changed"),
        HookOutcome::failed("hunter2 is weak"),
    );
    shown += &format!("{outcome:?}");
    world.ok(|tx| tx.report_hook(hook.id(), outcome));

    let view = world.view();
    for watcher in watchers.iter_mut().chain([&mut world.state.watch_all()]) {
        while let Some(event) = watcher.try_recv().unwrap() {
            let sent = json!(event).to_string();
            assert!(!sent.contains("\"told\":1") && !sent.contains("\"telling\":1"));
            shown += &format!("{event:?} {sent}");
        }
    }
    let error = world.refused(|tx| tx.set_options(&id("db"), [("port", "hunter2")]));
    let (status, failed) = (view.model_status(), view.failed_hook(&id("db/0")).unwrap());
    shown += &format!(
        "{error} {error:?} {status} {} {:?} {:?}",
        json!(status),
        view.options(&id("db")),
        *failed
    );
    assert!(shown.contains("config-changed") && !shown.contains("hunter2"));
    assert_eq!(failed.failure(), Some("hunter2 is weak"));
}
