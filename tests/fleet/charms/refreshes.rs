//! Moving an application to another charm.

use orchstate::fleet::{Charm, RefreshFault, RefreshSpec};
use orchstate::{ApplicationSpec, FleetError};
use serde_json::json;

use super::{DB, charm};
use crate::world::*;

const UPGRADE: [&str; 2] = ["upgrade-charm", "config-changed"];

fn with_db(units: usize) -> World {
    let world = World::new();
    world.deploy(ApplicationSpec::new("db").charm(db(0)), units);
    world.settle();
    world
}

fn db(revision: u64) -> Charm {
    charm("db", DB).with_revision(revision)
}

fn edited(from: &str, to: &str) -> Charm {
    assert!(DB.contains(from));
    charm("db", &DB.replace(from, to))
}

fn refresh(world: &World, spec: impl Into<RefreshSpec>) -> Vec<String> {
    world.ok(|tx| tx.refresh_application(&id("db"), spec))
}

fn fault(world: &World, charm: Charm) -> RefreshFault {
    match world.refused(|tx| tx.refresh_application(&id("db"), charm)) {
        FleetError::RefreshRefused { fault, .. } => *fault,
        other => panic!("{other}"),
    }
}

fn revision_of(world: &World, unit: &str) -> u64 {
    world
        .view()
        .unit_charm(&id(unit))
        .unwrap()
        .unwrap()
        .revision()
}

#[test]
fn refreshes_coalesce_and_one_to_the_same_charm_or_back_causes_no_hook() {
    let world = with_db(1);
    world.no_op(|tx| tx.refresh_application(&id("db"), db(0)).map(drop));
    refresh(&world, db(1));
    refresh(&world, db(0));
    assert!(world.settle().is_empty());
    refresh(&world, db(1));
    refresh(&world, db(2));
    world.add_unit("db");
    assert_eq!(
        [revision_of(&world, "db/0"), revision_of(&world, "db/1")],
        [0, 2]
    );
    assert_eq!(world.run("db/0"), UPGRADE);
    assert!(!world.run("db/1").contains(&"upgrade-charm".into()));
    assert_eq!(revision_of(&world, "db/0"), 2);
    assert_eq!(world.state.stats().rows["orchstate.charms"], 1);
}

#[test]
fn a_unit_reads_the_options_of_its_own_charm_until_it_claims_the_upgrade() {
    let world = with_db(1);
    world.ok(|tx| tx.set_options(&id("db"), [("password", "p"), ("port", "5432")]));
    let new = charm(
        "db",
        "config: {options: {port: {type: float, default: 1}, mode: {default: fast}}}",
    );
    assert_eq!(refresh(&world, new), ["key", "password", "ratio", "tls"]);
    let read = || json!(world.view().unit_options(&id("db/0")).unwrap());
    assert_eq!(read(), json!({"password": "p", "port": 5432, "tls": false}));
    world.claim("db/0", "upgrade-charm");
    assert_eq!(read(), json!({"port": 5432.0, "mode": "fast"}));
}

#[test]
fn a_value_that_no_longer_fits_refuses_the_refresh_unless_it_is_replaced_or_reset() {
    let new = || edited("password: {}", "password: {type: int}");
    for (spec, left) in [
        (RefreshSpec::new(new()).reset("password"), None),
        (RefreshSpec::new(new()).option("password", "7"), Some(7)),
    ] {
        let world = with_db(0);
        world.ok(|tx| tx.set_options(&id("db"), [("password", "hunter2")]));
        assert!(
            matches!(fault(&world, new()), RefreshFault::UnfitValue { option, .. } if option == "password")
        );
        let unknown = RefreshSpec::new(db(1)).option("colour", 1);
        assert_error!(
            world.refused(|tx| tx.refresh_application(&id("db"), unknown)),
            UnknownOption
        );
        refresh(&world, spec);
        let options = world.view().options(&id("db")).unwrap();
        assert_eq!(options.get("password").map(|it| it.as_int().unwrap()), left);
    }
}

#[test]
fn a_refresh_that_would_break_a_relation_is_refused() {
    let world = with_db(1);
    for name in ["web", "shop"] {
        world.deploy(requirer(name), 0);
        world.relate("db", name);
    }
    let with = |provides| edited("provides: {server: sql}", provides);
    for dropped in ["", "provides: {server: nosql}", "requires: {server: sql}"] {
        assert!(matches!(
            fault(&world, with(dropped)),
            RefreshFault::EndpointDropped { .. }
        ));
    }
    let narrowed = with("provides: {server: {interface: sql, scope: container}}");
    assert!(matches!(
        fault(&world, narrowed),
        RefreshFault::ScopeNarrowed { .. }
    ));
    assert_eq!(
        fault(&world, charm("db", super::LOG)),
        RefreshFault::Subordinate
    );
    let limited = with("provides: {server: {interface: sql, limit: 1}}");
    assert!(matches!(
        fault(&world, limited.clone()),
        RefreshFault::OverLimit {
            limit: 1,
            relations: 2,
            ..
        }
    ));
    refresh(&world, RefreshSpec::new(limited).force());
    refresh(
        &world,
        with("provides: {server: {interface: sql, limit: 2}}"),
    );
}

#[test]
fn a_dropped_peer_relation_ends_with_its_hooks_and_a_new_one_waits_for_the_upgrade() {
    let world = with_db(2);
    refresh(&world, edited("ring:", "mesh:"));
    assert_eq!(
        world.run("db/0"),
        [
            "departed db/1",
            "upgrade-charm",
            "config-changed",
            "created db"
        ]
    );
    assert_eq!(
        texts(world.view().relations().map(|it| &**it)),
        ["db:ring", "db:mesh"]
    );
    assert_eq!(
        world.run("db/1")[3..],
        ["created db", "joined db/0", "changed db/0"]
    );
    assert_eq!(texts(world.view().relations().map(|it| &**it)), ["db:mesh"]);
}

#[test]
fn a_peer_endpoint_that_comes_back_gets_a_new_relation_once_the_old_one_has_gone() {
    let world = with_db(2);
    refresh(&world, edited("gossip", "raft"));
    world.settle();
    let view = world.view();
    let relations = Vec::from_iter(
        view.relations()
            .map(|it| (it.id().to_string(), it.interface())),
    );
    assert_eq!(relations, [("1".into(), "raft")]);
    assert_eq!(texts(view.joined_units(&id("db/0"), &id("1"))), ["db/1"]);
}

#[test]
fn an_upgrade_is_followed_by_config_changed_even_if_it_is_skipped_or_the_unit_is_dying() {
    let world = with_db(1);
    refresh(&world, db(1));
    let failed = world.fail("db/0", "upgrade-charm");
    refresh(&world, db(2));
    world.ok(|tx| tx.retry_hook(failed.id()));
    let failed = world.fail("db/0", "upgrade-charm");
    assert_eq!(revision_of(&world, "db/0"), 2);
    world.ok(|tx| tx.skip_hook(failed.id()));
    world.ok(|tx| tx.destroy_application(&id("db")));
    refresh(&world, db(3));
    assert_eq!(world.run("db/0"), ["config-changed", "stop", "remove"]);
    assert_eq!(world.state.stats().rows["orchstate.charms"], 0);
}

#[test]
fn an_application_without_a_charm_can_be_given_one() {
    let (world, _) = World::with_web_and_db();
    refresh(&world, db(1));
    assert_eq!(world.view().unit_charm(&id("db/0")), Ok(None));
    assert_eq!(
        world.run("db/0"),
        ["upgrade-charm", "config-changed", "created db"]
    );
}

#[test]
fn a_refresh_mends_a_unit_whose_charm_cannot_start() {
    let world = World::new();
    world.deploy(ApplicationSpec::new("db").charm(db(0)), 1);
    ["install", "created db"]
        .iter()
        .for_each(|it| world.step("db/0", it));
    for revision in 1..=2 {
        let failed = world.fail("db/0", "config-changed");
        world.ok(|tx| tx.retry_hook(failed.id()));
        refresh(&world, db(revision));
        world.step("db/0", "upgrade-charm");
    }
    assert_eq!(world.run("db/0"), ["config-changed", "start"]);
}

#[test]
fn the_order_of_endpoints_in_json_makes_no_other_charm() {
    use orchstate::{Endpoint, fleet::Charm};

    let charm = Charm::new("db")
        .endpoint(Endpoint::peer("a", "x"))
        .endpoint(Endpoint::peer("b", "x"));
    let mut json = serde_json::to_value(&charm).unwrap();
    json["endpoints"].as_array_mut().unwrap().reverse();
    assert_eq!(serde_json::from_value::<Charm>(json).unwrap(), charm);
}
