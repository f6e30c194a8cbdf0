//! Adding relations, their scopes, and the subordinates that they make.

use orchstate::{ApplicationSpec, Endpoint, Life, Scope};

use crate::world::*;

fn joined(world: &World, unit: &str, relation: &str) -> Vec<String> {
    texts(world.view().joined_units(&id(unit), &id(relation)))
}

#[test]
fn a_relation_is_the_same_whichever_way_it_is_named() {
    let (world, relation) = World::with_web_and_db();
    let row = world.view().relation(&relation).unwrap();
    assert_eq!(texts(row.endpoints()), ["web:client", "db:server"]);
    assert_eq!((row.interface(), row.scope()), ("sql", Scope::Global));
    assert_eq!(row.endpoint_of(&id("db")).unwrap().name(), "server");
    for (one, other) in [
        ("web", "db"),
        ("db:server", "web"),
        ("web:client", "db:server"),
    ] {
        assert_error!(
            world.refused(|tx| tx.add_relation(one, other)),
            RelationExists,
            r#"cannot add the relation "web:client db:server": it exists already, as relation 0"#,
        );
    }
}

#[test]
fn endpoints_must_exist_and_match() {
    let world = World::new();
    world.deploy(
        with_peers(provider("db")).endpoint(Endpoint::requirer("upstream", "sql")),
        0,
    );
    world.deploy(with_peers(provider("cache")), 0);
    world.deploy(
        ApplicationSpec::new("proxy").endpoint(Endpoint::requirer("site", "http")),
        0,
    );
    let add = |one, other| world.refused(|tx| tx.add_relation(one, other));

    assert_error!(add("db", ""), Empty);
    assert_error!(add("db:", "cache"), Empty);
    assert_error!(add("db/0", "cache"), Malformed);
    assert_error!(
        add("db", "nothing:x"),
        NotFound,
        "cannot find application nothing"
    );
    assert_error!(add("db:admin", "cache"), UnknownEndpoint);
    assert_error!(add("db", "proxy"), NoMatchingEndpoints);
    assert_error!(add("db:server", "cache:server"), NoMatchingEndpoints);
    assert_error!(add("db:server", "db:upstream"), NoMatchingEndpoints);
    assert_error!(add("db:ring", "cache:ring"), NoMatchingEndpoints);
}

#[test]
fn an_ambiguous_relation_lists_its_candidates() {
    let world = World::new();
    world.deploy(
        provider("db").endpoint(Endpoint::provider("admin", "sql")),
        0,
    );
    world.deploy(requirer("web"), 0);
    assert_error!(
        world.refused(|tx| tx.add_relation("db", "web")),
        AmbiguousRelation,
        r#"cannot tell which relation to add: it could be "web:client db:server" or "web:client db:admin""#,
    );
    world.relate("db:admin", "web");
}

#[test]
fn a_very_ambiguous_relation_names_only_its_first_candidates() {
    let world = World::new();
    let endpoints = (1..100).map(|n| Endpoint::provider(&format!("e{n}"), "sql"));
    world.deploy(
        endpoints.fold(provider("db"), |spec, e| spec.endpoint(e)),
        0,
    );
    world.deploy(requirer("web"), 0);
    let message = world.refused(|tx| tx.add_relation("db", "web")).to_string();
    assert!(
        message.ends_with(r#""web:client db:e9" or 90 more"#),
        "{message}"
    );
}

#[test]
fn container_scope_needs_a_subordinate_and_inference_knows_it() {
    let world = World::new();
    let socket = Endpoint::provider("socket", "sql").container_scoped();
    world.deploy(provider("db").endpoint(socket), 0);
    world.deploy(requirer("web"), 0);
    assert_error!(
        world.refused(|tx| tx.add_relation("db:socket", "web")),
        NoSubordinate
    );
    let relation = world.relate("db", "web");
    assert_eq!(
        world.view().relation(&relation).unwrap().to_string(),
        "web:client db:server"
    );

    world.deploy(requirer("agent").subordinate(), 0);
    let relation = world.relate("db:socket", "agent");
    assert_eq!(
        world.view().relation(&relation).unwrap().scope(),
        Scope::Container
    );
}

#[test]
fn a_limit_counts_dying_relations() {
    let world = World::new();
    let limited = Endpoint::provider("server", "sql").with_limit(2);
    world.deploy(ApplicationSpec::new("db").endpoint(limited), 1);
    for name in ["a", "b", "c"] {
        world.deploy(requirer(name), 0);
    }
    let first = world.relate("db", "a");
    world.relate("db", "b");
    world.settle();
    world.ok(|tx| tx.destroy_relation(&first));
    assert_error!(
        world.refused(|tx| tx.add_relation("db", "c")),
        EndpointFull,
        "cannot relate endpoint db:server: it is at its limit of 2",
    );
    world.settle();
    assert_eq!(world.relate("db", "c"), id("2"));
}

#[test]
fn a_dying_application_takes_no_relation() {
    let (world, _) = World::with_web_and_db();
    world.deploy(requirer("app"), 0);
    world.ok(|tx| tx.destroy_application(&id("db")));
    assert_error!(world.refused(|tx| tx.add_relation("app", "db")), NotAlive);
}

#[test]
fn peers_see_each_other_and_their_relation_cannot_be_destroyed() {
    let world = World::new();
    world.deploy(with_peers(provider("db")), 3);
    world.settle();
    assert!(
        world
            .view()
            .relations_of(&id("db"))
            .all(|row| row.is_peer())
    );
    assert_eq!(joined(&world, "db/1", "0"), ["db/0", "db/2"]);
    assert_error!(
        world.refused(|tx| tx.destroy_relation(&id("0"))),
        PeerRelation
    );
}

#[test]
fn claiming_created_makes_the_subordinate_on_its_principals_machine() {
    let (world, _) = World::with_logged_db(0);
    world.add_machine();
    world.add_unit("db");
    world.step("db/0", "install");
    assert_eq!(world.units(), ["db/0"]);
    world.claim("db/0", "created log");
    let log = world.view().unit(&id("log/0")).unwrap();
    assert_eq!(
        (log.principal(), log.machine()),
        (Some(&id("db/0")), Some(&id("1")))
    );
}

#[test]
fn a_container_is_one_principal_unit_not_its_machine() {
    let (world, _) = World::with_logged_db(1);
    world.ok(|tx| {
        tx.add_unit(&id("db"))
            .and_then(|unit| tx.assign_unit(&unit, &id("0")))
    });
    world.settle();
    assert_eq!(joined(&world, "db/0", "0"), ["log/0"]);
    assert_eq!(joined(&world, "log/1", "0"), ["db/1"]);
}

#[test]
fn two_relations_share_one_subordinate_which_lives_while_either_does() {
    let world = World::new();
    world.deploy(
        provider("db").endpoint(Endpoint::provider("admin", "sql")),
        1,
    );
    world.deploy(subordinate("log"), 0);
    let first = world.relate("db:server", "log");
    world.settle();
    let second = world.relate("db:admin", "log");
    world.ok(|tx| tx.destroy_relation(&first));
    world.settle();
    assert_eq!(world.units(), ["db/0", "log/0"]);
    world.ok(|tx| tx.destroy_relation(&second));
    world.settle();
    assert_eq!(world.units(), ["db/0"]);
}

#[test]
fn a_principal_waits_for_its_dying_subordinate_and_then_gets_a_new_one() {
    let (world, old) = World::with_logged_db(1);
    world.ok(|tx| tx.destroy_relation(&old));
    world.run("db/0");
    world.step("log/0", "departed db/0");
    world.step("log/0", "broken db");
    world.relate("db", "log");
    assert_eq!(world.run("db/0"), [""; 0]);

    assert_eq!(world.run("log/0"), ["stop", "remove"]);
    assert_eq!(world.run("db/0"), ["created log"]);
    assert_eq!(world.units(), ["db/0", "log/1"]);
}

#[test]
fn subordinates_meet_in_their_container_and_do_not_keep_each_other_alive() {
    let (world, with_log) = World::with_logged_db(2);
    let feed = Endpoint::provider("feed", "sql");
    world.deploy(subordinate("audit").endpoint(feed), 0);
    world.relate("db", "audit");
    world.relate("audit:feed", "log");
    world.settle();
    assert_eq!(joined(&world, "log/1", "2"), ["audit/1"]);

    world.ok(|tx| tx.destroy_relation(&with_log));
    assert_eq!(world.view().unit(&id("log/1")).unwrap().life(), Life::Dying);
    world.settle();
    assert_eq!(world.units(), ["audit/0", "audit/1", "db/0", "db/1"]);
}

#[test]
fn a_global_relation_applies_to_every_subordinate_and_makes_none() {
    let world = World::new();
    world.deploy(provider("db"), 2);
    world.deploy(provider("store"), 1);
    world.deploy(
        subordinate("log").endpoint(Endpoint::requirer("sink", "sql")),
        0,
    );
    world.relate("store", "log:sink");
    world.relate("db", "log:host");
    world.settle();
    assert_eq!(joined(&world, "store/0", "0"), ["log/0", "log/1"]);
    assert_eq!(world.view().subordinates(&id("store/0")).count(), 0);
}

#[test]
fn a_missing_or_dying_application_is_reported_before_an_unknown_endpoint() {
    let (world, _) = World::with_web_and_db();
    let add = |one, other| world.refused(|tx| tx.add_relation(one, other));
    assert_error!(add("db:typo", "nothing"), NotFound);
    assert_error!(add("db:typo", "web"), UnknownEndpoint);
    world.ok(|tx| tx.destroy_application(&id("web")));
    assert_error!(add("db:typo", "web"), NotAlive);
    assert_error!(add("db", "web:typo"), NotAlive);
}
