//! A bundle that would add too much is refused before it adds anything.

use orchstate::fleet::{Bundle, BundleFault, Charm};
use orchstate::{Endpoint, Error};

use super::{LOG, charm};
use crate::world::*;

/// Each charm has as many peer endpoints as its revision. `log` is subordinate, and `db` provides
/// 100 endpoints that `web` requires.
fn bundle(text: &str, overlay: &str) -> Bundle {
    let bundle = Bundle::from_yaml("bundle.yaml", text).unwrap();
    let bundle = bundle.overlay("overlay.yaml", overlay).unwrap();
    let fetched = bundle.fetch_charms(|source| {
        let hundred = |endpoint: fn(&str, &str) -> Endpoint| {
            let endpoints = (0..100).map(|n| endpoint(&format!("e{n}"), "sql"));
            endpoints.fold(Charm::new(source.name), Charm::endpoint)
        };
        let plain = match source.name {
            "log" => charm("log", LOG),
            "db" => hundred(Endpoint::provider),
            "web" => hundred(Endpoint::requirer),
            name => Charm::new(name),
        };
        let peers = 0..source.revision.unwrap_or(0);
        let peers = peers.map(|n| Endpoint::peer(&format!("p{n}"), "gossip"));
        Ok::<_, Error>(peers.fold(plain, Charm::endpoint))
    });
    fetched.unwrap()
}

fn deploy(world: &World, text: &str) {
    world.ok(|tx| tx.deploy_bundle(&bundle(text, "")));
}

fn list(count: usize, item: fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(", ")
}

/// The refusal, which the preview must share.
fn refusal(world: &World, bundle: &Bundle) -> orchstate::fleet::BundleError {
    let before = world.view();
    let result = world.ok(|tx| Ok(tx.deploy_bundle(bundle)));
    assert_eq!(world.view().revision(), before.revision());
    assert_eq!(before.preview_bundle(bundle), result);
    match result {
        Err(Error::Bundle(error)) => error,
        other => panic!("{:?}", other.map(|changes| changes.len())),
    }
}

/// The units, relations and memberships that a refused bundle would add.
fn counts(world: &World, text: &str) -> [u64; 3] {
    match *refusal(world, &bundle(text, "")).fault {
        BundleFault::TooLarge {
            units,
            relations,
            memberships,
            ..
        } => [units, relations, memberships],
        other => panic!("{other}"),
    }
}

#[test]
fn many_units_with_many_peer_endpoints_are_refused_with_the_counts() {
    let text =
        "applications: {a: {charm: a, num_units: 0}, ring: {charm: ring-255, num_units: 10000}}";
    assert_eq!(
        refusal(&World::new(), &bundle(text, "")).to_string(),
        "cannot use the bundle in bundle.yaml: application \"ring\": the bundle would add 2560257 \
         records, past the limit of 250000: 10000 units including subordinates, 255 relations, and \
         2550000 places of a unit in a relation"
    );
}

#[test]
fn an_overlay_that_makes_a_bundle_too_large_is_blamed() {
    let text = "applications: {ring: {charm: ring-255, num_units: 1}}";
    let overlay = "applications: {ring: {num_units: 1000}}";
    let error = refusal(&World::new(), &bundle(text, overlay));
    assert_eq!(error.file, "overlay.yaml");
}

#[test]
fn many_relations_between_large_applications_are_refused() {
    let text = format!(
        "applications: {{db: {{charm: db, num_units: 4000}}, web: {{charm: web, num_units: 6000}}}}
relations: [{}]",
        list(30, |n| format!("['db:e{n}', 'web:e{n}']"))
    );
    assert_eq!(counts(&World::new(), &text), [10_000, 30, 300_000]);
}

#[test]
fn the_subordinates_that_would_follow_count_with_their_relations() {
    let text = format!(
        "applications: {{a: {{charm: a, num_units: 10000}}, {}}}\nrelations: [{}]",
        list(8, |n| format!("log{n}: {{charm: log}}")),
        list(8, |n| format!("[a, log{n}]")),
    );
    assert_eq!(counts(&World::new(), &text), [90_000, 8, 160_000]);
    let text = "
applications: {a: {charm: a, num_units: 600}, b: {charm: b, num_units: 400}, log: {charm: log-255}}
relations: [[a, log], [b, log]]";
    assert_eq!(counts(&World::new(), text), [2000, 257, 257_000]);
}

#[test]
fn peer_relations_count_without_any_unit() {
    let applications = list(1000, |n| format!("a{n}: {{charm: ring-255}}"));
    let text = format!("applications: {{{applications}}}");
    assert_eq!(counts(&World::new(), &text), [0, 255_000, 0]);
}

#[test]
fn a_long_base_counts_for_each_machine() {
    let base = "x".repeat(100_000);
    let text = format!("series: {base}\napplications: {{a: {{charm: a, num_units: 10000}}}}");
    assert_eq!(counts(&World::new(), &text), [10_000, 0, 0]);
}

#[test]
fn new_units_count_in_the_relations_and_subordinates_that_the_bundle_does_not_name() {
    let world = World::new();
    deploy(
        &world,
        "applications: {a: {charm: a-5, num_units: 1}, log: {charm: log-100}}\nrelations: [[a, log]]",
    );
    let grown = "applications: {a: {charm: a-5, num_units: 3001}}";
    assert_eq!(counts(&world, grown), [6000, 0, 3000 * (6 + 101)]);
}

#[test]
fn existing_units_count_in_new_relations_but_not_in_those_that_they_have() {
    let world = World::new();
    deploy(
        &world,
        "applications: {a: {charm: a-1, num_units: 1000}, log: {charm: log}}\nrelations: [[a, log]]",
    );
    let refreshed = "applications: {a: {charm: a-255}}";
    assert_eq!(counts(&world, refreshed), [0, 254, 254_000]);
    let refreshed = "applications: {a: {charm: a-1}, log: {charm: log-255}}\nrelations: [[a, log]]";
    assert_eq!(counts(&world, refreshed), [0, 255, 255_000]);
}

#[test]
fn relations_that_a_refresh_ends_do_not_count_for_new_units() {
    let world = World::new();
    deploy(&world, "applications: {a: {charm: a-255}}");
    deploy(&world, "applications: {a: {charm: a-1, num_units: 1000}}");
    assert_eq!(world.view().units().count(), 1000);
}

#[test]
fn an_unfit_relation_is_refused_for_its_own_reason_however_often_it_is_listed() {
    let text = format!(
        "applications: {{db: {{charm: db, num_units: 100}}, web: {{charm: web}}}}\nrelations: [{}]",
        list(3000, |_| "['db:e0', 'web:e0']".into())
    );
    let error = refusal(&World::new(), &bundle(&text, ""));
    assert!(matches!(*error.fault, BundleFault::RepeatedRelation { .. }));
}
