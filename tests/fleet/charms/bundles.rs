//! Reading, overlaying, refusing and redeploying bundles.

use orchstate::fleet::Bundle;
use orchstate::{Error, State};
use serde_json::json;

use super::bundle;
use crate::world::*;

const SHOP: &str = "
series: noble
variables: {port: &port 6432}
applications:
  db: {charm: 'ch:amd64/noble/db-7', num_units: 1, options: {port: *port, password: 0123}, expose: true}
  web: {charm: ./charms/web/, num_units: null, scale: 2, constraints: mem=1G}
  log: {charm: log, constraints: arch=amd64}
relations: [[web, db], [log, 'db:juju-info']]
";

fn deploy(world: &World, files: &[&str]) -> Vec<String> {
    let bundle = bundle(files).unwrap();
    let preview = world.view().preview_bundle(&bundle).unwrap();
    let changes = world.ok(|tx| tx.deploy_bundle(&bundle));
    assert_eq!(changes, preview);
    world.no_op(|tx| tx.deploy_bundle(&bundle).map(|again| assert_eq!(again, [])));
    texts(changes)
}

/// The message, having checked that the refusal leaves nothing even if its transaction goes on.
fn refusal(state: &State, files: &[&str]) -> String {
    let before = state.snapshot().revision();
    let result = state.transact(|tx| Ok(bundle(files).and_then(|it| tx.deploy_bundle(&it))));
    assert_eq!(state.snapshot().revision(), before);
    match result.unwrap() {
        Err(Error::Bundle(error)) => error.to_string(),
        other => panic!("{other:?}"),
    }
}

fn options(world: &World) -> serde_json::Value {
    json!(world.view().options(&id("db")).unwrap())
}

#[test]
fn a_bundle_deploys_as_its_preview_says_and_then_changes_nothing() {
    let world = World::new();
    let changes = deploy(&world, &[SHOP]);
    assert_eq!(
        changes[..3],
        [
            "add application db",
            "add application log",
            "add application web"
        ]
    );
    assert_eq!(
        changes[3..5],
        ["add machine 0", "add unit db/0 on machine 0"]
    );
    assert_eq!(
        changes[9..],
        [
            "add relation web:data db:server",
            "add relation log:juju-info db:juju-info"
        ]
    );
    assert_eq!(
        options(&world),
        json!({"port": 6432, "password": "0123", "tls": false})
    );
    let view = world.view();
    assert_eq!(
        view.application(&id("db"))
            .unwrap()
            .charm()
            .unwrap()
            .to_string(),
        "db-7"
    );
    assert!(view.machines().all(|it| it.base() == "noble"));
    assert!(!format!("{:?}", bundle(&[SHOP])).contains("0123"));
}

#[test]
fn a_file_as_people_save_it_deploys_like_a_clean_one() {
    let saved = format!("\u{feff}# A shop\n---{SHOP}---\n# No overlay\n").replace('\n', "\r\n");
    assert_eq!(
        deploy(&World::new(), &[&saved]),
        deploy(&World::new(), &[SHOP])
    );
}

#[test]
fn overlays_remove_add_replace_and_merge() {
    let world = World::new();
    let second = "---\napplications: {web: null, db: {options: {password: null, tls: yes}}}";
    let third = "
series: jammy
machines: {5: }
applications:
  db: {num_units: 2, to: [5]}
  shop: {charm: shop}
relations: [[shop, db]]";
    deploy(&world, &[&format!("{SHOP}{second}"), third]);
    let view = world.view();
    assert_eq!(
        texts(view.applications().map(|it| it.name())),
        ["db", "log", "shop"]
    );
    assert_eq!(
        texts(view.relations().map(|it| &**it))[1..],
        ["log:juju-info db:juju-info", "shop:data db:server"]
    );
    assert_eq!(options(&world), json!({"port": 6432, "tls": true}));
    assert_eq!(texts(view.machines().map(|it| it.base())), ["jammy"; 2]);

    let world = World::new();
    deploy(&world, &[SHOP, "applications: {db: {options: null}}"]);
    assert_eq!(options(&world), json!({"port": 5432, "tls": false}));
}

#[test]
fn deploying_again_refreshes_configures_and_grows_but_removes_nothing() {
    let world = World::new();
    deploy(&world, &[SHOP]);
    world.ok(|tx| tx.set_options(&id("db"), [("tls", true)]));
    let next = "
applications:
  db: {charm: db, revision: 8, num_units: 2, options: {port: 1, password: null}, constraints: cores=2}
  web: {charm: web, num_units: 1}";
    let changes = [
        "refresh db",
        r#"set the options ["password", "port"] of db"#,
        r#"constrain db to "cores=2""#,
        "add machine 3",
        "add unit db/1 on machine 3",
    ];
    assert_eq!(deploy(&world, &[next]), changes);
    assert_eq!(options(&world), json!({"port": 1, "tls": true}));
    assert_eq!(
        world
            .view()
            .application(&id("web"))
            .unwrap()
            .constraints()
            .mem(),
        Some(1024)
    );
    assert_eq!(world.units().len(), 4);
}

#[test]
fn each_refusal_names_the_file_the_application_and_the_cause_and_changes_nothing() {
    for (application, overlay, cause) in [
        (
            "db",
            "{to: [new, new]}",
            r#"2 entries in "to", but only 1 units"#,
        ),
        ("db", "{to: [3]}", r#"it names the machine "3""#),
        ("db", "{to: [cache]}", r#"it names the application "cache""#),
        ("db", "{to: [web/2]}", r#"it names the unit "web/2""#),
        ("db", "{to: ['jail:0']}", "cannot read the placement"),
        ("db", "{to: [db]}", "leads back to itself"),
        ("db", "{revision: 12x}", "must be a whole number"),
        ("db", "{num_units: -1}", "must be a whole number"),
        ("db", "{num_units: 10001}", "past the limit of 10000 units"),
        (
            "db",
            "{num_units: 99999999999999999999999}",
            "past the limit of 10000 units",
        ),
        ("db", "{options: {colour: red}}", "no such option"),
        ("db", "{options: {port: hunter2}}", "must be a whole number"),
        ("db", "{options: {password: [hunter2]}}", "must be a string"),
        (
            "db",
            "{options: {password: yes}}",
            "quote a word such as yes",
        ),
        ("db", "{constraints: ram=1}", "cannot read the constraint"),
        ("log", "{num_units: 1}", "it is subordinate"),
        ("cache", "{num_units: 1}", r#"it has no "charm""#),
        (
            "cache-2",
            "{charm: cache}",
            "cannot read the application name",
        ),
        (
            "db",
            "{}\nrelations: [[db, cache]]",
            r#"it names the application "cache""#,
        ),
        (
            "db",
            "{}\nrelations: [[db, 'db:ring']]",
            "related to itself",
        ),
        (
            "db",
            "{}\nrelations: [['db:server', 'web:data']]",
            "listed twice",
        ),
        (
            "db",
            "{}\nrelations: [['db:admin', web]]",
            "db:admin: it is not declared",
        ),
    ] {
        let message = refusal(
            &State::new(),
            &[SHOP, &format!("applications:\n  {application}: {overlay}")],
        );
        let start =
            format!("cannot use the bundle in overlay-1.yaml: application {application:?}: ");
        assert!(message.starts_with(&start), "{message}");
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
    }
    for (text, cause) in [
        ("", "it has no applications"),
        ("- a", "it is not a map of keys and values"),
        ("a: [", "line "),
        (
            "machines: {3: {constraints: ram=1}}",
            "machine 3: cannot read the constraint",
        ),
        ("machines: {one: }", "must be numbered"),
        ("relations: [[a]]", r#""relations[0]" must be a pair"#),
        (
            "applications: {db: {charm: db}}\nmachines: {0: }",
            r#"machine 0 is in no application's "to""#,
        ),
    ] {
        let message = refusal(&State::new(), &[text]);
        assert!(
            message.starts_with("cannot use the bundle in bundle.yaml: ")
                && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_cycle_is_blamed_on_an_application_that_is_in_it() {
    let placed = |name, with| format!("  {name}: {{charm: web, num_units: 1, to: [{with}]}}\n");
    let text = format!(
        "applications:\n{}{}{}",
        placed("a", "b"),
        placed("b", "c/0"),
        placed("c", "'lxd:b'")
    );
    assert!(!refusal(&State::new(), &[&text]).contains(r#""a""#));
}

#[test]
fn a_bundle_is_refused_without_its_charms_or_over_what_is_dying() {
    let world = World::new();
    let unfetched = Bundle::from_yaml("bundle.yaml", SHOP).unwrap();
    assert!(
        world
            .view()
            .preview_bundle(&unfetched)
            .unwrap_err()
            .to_string()
            .ends_with("has not been fetched")
    );
    deploy(&world, &[SHOP]);
    world
        .view()
        .machines()
        .for_each(|it| world.provision(it.id()));
    world.settle();
    world.ok(|tx| tx.destroy_relation(&id("1")));
    assert!(refusal(&world.state, &[SHOP]).contains("still dying"));
    world.ok(|tx| tx.destroy_application(&id("web")));
    assert!(refusal(&world.state, &[SHOP]).ends_with("application web: it is not alive"));
}

#[test]
fn a_charms_name_is_found_in_any_location() {
    for (location, found) in [
        ("mysql", "mysql None"),
        ("cs:~user/xenial/mysql-58", "mysql Some(58)"),
        ("ch:s3-integrator", "s3-integrator None"),
        ("../build/mysql_ubuntu-22.04-amd64.charm", "mysql None"),
        ("./charms/mysql-2", "mysql-2 None"),
        ("../..", "app None"),
    ] {
        let bundle = Bundle::from_yaml(
            "b",
            &format!("applications: {{app: {{charm: '{location}'}}}}"),
        )
        .unwrap();
        let asked = bundle.fetch_charms(|it| Err(format!("{} {:?}", it.name, it.revision)));
        assert_eq!(asked.unwrap_err(), found);
    }
}

#[test]
fn deploying_again_keeps_an_architecture_that_the_bundle_does_not_name() {
    let (world, with) = (World::new(), |it| {
        format!("applications: {{db: {{charm: db, constraints: {it}}}}}")
    });
    deploy(&world, &[&with("arch=arm64")]);
    assert_eq!(
        deploy(&world, &[&with("mem=1")]),
        [r#"constrain db to "arch=arm64 mem=1M""#]
    );
    assert!(refusal(&world.state, &[&with("arch=amd64")]).ends_with("than arm64"));
}

#[test]
fn a_merge_key_beats_the_keys_before_it_and_loses_to_those_after_it() {
    let world = World::new();
    let given = "{port: 1, <<: {port: 2, password: merged}, password: own}";
    deploy(
        &world,
        &[&format!(
            "applications: {{db: {{charm: db, options: {given}}}}}"
        )],
    );
    assert_eq!(options(&world)["port"], 2);
    assert_eq!(options(&world)["password"], "own");
}

#[test]
fn the_old_key_for_applications_is_named() {
    let refusal = refusal(&State::new(), &["services: {db: {charm: db}}"]);
    assert!(
        refusal.contains(r#""services" must be renamed to "applications""#),
        "{refusal}"
    );
}
