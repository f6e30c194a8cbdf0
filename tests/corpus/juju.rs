//! Real charms and bundles give the results that are recorded beside them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use orchstate::fleet::{Bundle, BundleChange, Charm, OptionValue};
use orchstate::{ApplicationName, MachineId, State, View};
use serde_json::{Value, json};

use crate::host::Host;
use crate::{charm_files, corpus, read_json};

pub fn check_all() {
    let charms = folders("charms");
    charms.iter().for_each(|folder| check_charm(folder));
    let bundles = folders("bundles");
    bundles.iter().for_each(|folder| check_bundle(folder));
    println!("{} charms, {} bundles", charms.len(), bundles.len());
}

fn folders(kind: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(corpus().join("juju").join(kind)).unwrap();
    let mut folders = Vec::from_iter(
        entries
            .map(|it| it.unwrap().path())
            .filter(|it| it.is_dir()),
    );
    assert!(!folders.is_empty());
    folders.sort();
    folders
}

fn charm(folder: &str) -> Charm {
    charm_files::charm(&corpus().join("juju/charms").join(folder)).unwrap()
}

/// Every number as a float, since a float's default may be written as an integer.
fn normal(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(normal).collect(),
        Value::Object(map) => (map.iter().map(|(key, it)| (key.clone(), normal(it)))).collect(),
        other => other.clone(),
    }
}

#[track_caller]
fn assert_agrees(found: &Value, folder: &Path) {
    let expected = read_json(&folder.join("expected.json"));
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(
            normal(&found[key]),
            normal(value),
            "{key} of {}",
            folder.display()
        );
    }
}

fn check_charm(folder: &Path) {
    let charm = charm_files::charm(folder).unwrap();
    let endpoints = charm.endpoints().iter().map(|it| {
        json!({
            "name": it.name(), "role": it.role(), "interface": it.interface(), "scope": it.scope(),
            "limit": it.limit(), "optional": it.is_optional(),
        })
    });
    let options = (charm.options().iter())
        .map(|(name, it)| json!({"name": name, "type": it.kind(), "default": it.default()}));
    let found = json!({
        "name": charm.name(), "subordinate": charm.is_subordinate(),
        "endpoints": Vec::from_iter(endpoints), "options": Vec::from_iter(options),
    });
    assert_agrees(&found, folder);

    let units = if charm.is_subordinate() { 0 } else { 2 };
    let alone = format!("applications: {{it: {{charm: it, num_units: {units}}}}}");
    let bundle = Bundle::from_yaml("alone", &alone).unwrap();
    let bundle = bundle.fetch_charms(|_| Ok::<_, ()>(charm.clone())).unwrap();
    finish(deployed(&bundle).0, &bundle);
}

fn deployed(bundle: &Bundle) -> (Host, Vec<BundleChange>) {
    let mut host = Host::default();
    let preview = host.state.snapshot().preview_bundle(bundle).unwrap();
    let changes = host.state.transact(|tx| tx.deploy_bundle(bundle)).unwrap();
    assert_eq!(changes, preview);
    host.settle().unwrap();
    (host, changes)
}

fn check_bundle(folder: &Path) {
    let expected = read_json(&folder.join("expected.json"));
    let text = |name: &str| crate::text_file::text(&folder.join(name)).unwrap();
    let mut bundle = Bundle::from_yaml("bundle.yaml", &text("bundle.yaml")).unwrap();
    for overlay in expected["overlays"].as_array().unwrap() {
        let name = overlay.as_str().unwrap();
        bundle = bundle.overlay(name, &text(name)).unwrap();
    }
    let folder_of = |application: &str| {
        expected["applications"][application]["charm"]
            .as_str()
            .unwrap()
    };
    let bundle = (bundle.fetch_charms(|it| Ok::<_, ()>(charm(folder_of(it.application))))).unwrap();

    let (host, changes) = deployed(&bundle);
    let view = host.state.snapshot();
    let applications = view.applications().map(|it| {
        let name = it.name();
        let described = json!({
            "charm": folder_of(name.as_str()), "subordinate": it.is_subordinate(),
            "units": it.alive_units(), "options": changed_options(&view, name),
        });
        assert_eq!(
            view.charm(name).unwrap(),
            Some(&charm(folder_of(name.as_str())))
        );
        (name.to_string(), described)
    });
    let (peers, mut relations): (Vec<_>, Vec<_>) =
        (view.model_status().relations.into_iter()).partition(|it| it.provider == it.requirer);
    relations.sort_by_key(|it| (it.requirer.to_string(), it.provider.to_string()));
    let relations = relations.iter().map(|it| {
        json!({"requirer": it.requirer, "provider": it.provider, "interface": it.interface, "scope": it.scope})
    });
    let mut peers = Vec::from_iter(peers.iter().map(|it| it.provider.to_string()));
    peers.sort();
    let containers = view
        .machines()
        .filter(|it| it.id().parent().is_some())
        .count();
    let found = json!({
        "overlays": expected["overlays"],
        "machines": view.machines().count() - containers,
        "containers": containers,
        "applications": BTreeMap::from_iter(applications),
        "placements": placements(&changes),
        "relations": Vec::from_iter(relations),
        "peer_relations": peers,
    });
    assert_agrees(&found, folder);
    finish(host, &bundle);
}

fn changed_options(view: &View, name: &ApplicationName) -> BTreeMap<String, OptionValue> {
    let (options, charm) = (
        view.options(name).unwrap(),
        view.charm(name).unwrap().unwrap(),
    );
    let changed = options
        .iter()
        .filter(|(name, it)| charm.options()[*name].default() != Some(it));
    changed
        .map(|(name, it)| (name.into(), it.clone()))
        .collect()
}

fn placements(changes: &[BundleChange]) -> BTreeMap<String, Value> {
    let (mut names, mut placements) = (BTreeMap::<MachineId, String>::new(), BTreeMap::new());
    for change in changes {
        match change {
            BundleChange::AddMachine {
                machine,
                key: Some(key),
            } => _ = names.insert(machine.clone(), key.to_string()),
            BundleChange::AddUnit { unit, machine } => {
                let host = machine.parent().unwrap_or(machine.clone());
                let name = names
                    .entry(host)
                    .or_insert_with(|| format!("new-for-{unit}"));
                let container = machine.container_type();
                placements.insert(
                    unit.to_string(),
                    json!({"machine": name, "container": container}),
                );
            }
            _ => {}
        }
    }
    placements
}

/// Deploys it again, refreshes any PostgreSQL, and destroys everything.
fn finish(mut host: Host, bundle: &Bundle) {
    let before = host.state.snapshot();
    assert_eq!(
        host.state.transact(|tx| tx.deploy_bundle(bundle)).unwrap(),
        []
    );
    assert_eq!(host.state.snapshot().revision(), before.revision());

    let has_next = corpus().join("juju/charms/postgresql-v16").is_dir();
    let is_old = |name| has_next && before.charm(name).unwrap().unwrap().name() == "postgresql";
    for name in before
        .applications()
        .map(|it| it.name())
        .filter(|name| is_old(name))
    {
        refresh(&mut host, name, &charm("postgresql-v16"));
    }

    host.destroy_everything().unwrap();
    assert_nothing_left(&host.state);
    assert!(host.instances.is_empty());
}

fn refresh(host: &mut Host, name: &ApplicationName, new: &Charm) {
    let before = host.state.snapshot();
    let old = before.charm(name).unwrap().unwrap();
    let is_declared = |endpoint: &str| {
        endpoint == "juju-info" || new.endpoints().iter().any(|it| it.name() == endpoint)
    };
    let in_the_way = (before.relations_of(name))
        .filter(|it| !it.is_peer() && !is_declared(it.endpoint_of(name).unwrap().name()));
    for relation in in_the_way {
        assert!(
            host.state
                .transact(|tx| tx.refresh_application(name, new.clone()))
                .is_err()
        );
        host.state
            .transact(|tx| tx.destroy_relation(relation.id()))
            .unwrap();
        host.settle().unwrap();
    }
    let gone = host
        .state
        .transact(|tx| tx.refresh_application(name, new.clone()))
        .unwrap();
    assert!(
        gone.iter().eq(old
            .options()
            .keys()
            .filter(|it| !new.options().contains_key(*it)))
    );

    let (ran, view) = (host.settle().unwrap(), host.state.snapshot());
    let upgrades = if old == new {
        0
    } else {
        view.units_of(name).count()
    };
    assert_eq!(
        ["upgrade-charm", "config-changed"].map(|it| *ran.get(it).unwrap_or(&0)),
        [upgrades; 2]
    );
    assert!(
        view.units_of(name)
            .all(|it| view.unit_charm(it.id()).unwrap() == Some(new))
    );
    let mut peers = Vec::from_iter(
        view.relations_of(name)
            .filter(|it| it.is_peer())
            .map(|it| it.endpoint_of(name).unwrap().name()),
    );
    peers.sort_unstable();
    let declared = new
        .endpoints()
        .iter()
        .filter(|it| it.role() == orchstate::Role::Peer);
    assert!(declared.map(|it| it.name()).eq(peers));
    println!(
        "refreshed {name}: {upgrades} upgrades, {} options gone",
        gone.len()
    );
}

fn assert_nothing_left(state: &State) {
    let mut left = state.stats().rows;
    left.retain(|table, rows| *rows > 0 && *table != "counters");
    // The queue of starts keeps its one row of counts.
    assert!(left.remove("orchstate.queues") <= Some(1));
    assert!(left.is_empty(), "{left:?}");
}
